"""From an operator's words to a mission."""
