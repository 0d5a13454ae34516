"""The language model: fetching it, running it with llama.cpp, and reading a prior off it."""
