"""What stands in for real vehicles, at the far end of their links."""
