"""Records: writing, reading, summing up and reporting a run's journal."""
