"""Runs long jobs in this process, on this machine's cores, or on a Ray cluster."""
