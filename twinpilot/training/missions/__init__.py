"""This package generates the sentences from which the mission adapter learns."""
