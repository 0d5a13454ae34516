"""Missions: hearing an operator's words, reading and verifying them, and carrying them out."""
