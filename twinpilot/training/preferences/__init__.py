"""Holds the sentences from which the adapter that reads preferences learns."""
