"""The adapter that reads instructions, and the sentences that it learns from."""
