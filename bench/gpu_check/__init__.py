"""Checks the whole GPU path on a real card, with no network. offline.py is where to start."""
