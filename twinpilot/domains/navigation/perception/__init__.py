"""From raw ranges to a clean scan, a memory of free space, and tracks of what moves."""
