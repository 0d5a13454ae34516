"""The slow side: proposers, search and verification, and the process that they run in."""
