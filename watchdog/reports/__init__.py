"""Answers questions from what the daemon has stored, or from a file."""
