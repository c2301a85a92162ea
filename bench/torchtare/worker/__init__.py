"""Runs inside the measured processes, on the standard library and torch alone."""
