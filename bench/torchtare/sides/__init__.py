"""Refs, directories and the working tree, turned into something that a worker can import from."""
