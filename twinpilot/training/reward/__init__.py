"""Refines the weights of a reward: diagnose, propose, screen, train, and promote."""
