"""This package trains a policy by PPO, with optional aids. `learner.py` puts the parts together."""
