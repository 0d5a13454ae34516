"""Fetches a language model, runs it with llama.cpp, and has it propose or write plans."""
