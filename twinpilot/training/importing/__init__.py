"""Turns a policy from elsewhere into a policy file. Only the sources that need torch import it."""
