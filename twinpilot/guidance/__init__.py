"""The shipped sources of guidance."""
