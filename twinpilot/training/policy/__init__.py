"""Trains a policy by PPO, with aids that combine. `learner.py` puts the parts together."""
