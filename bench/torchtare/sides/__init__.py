"""Turns a git ref, a directory or the working tree into code that a worker can import."""
