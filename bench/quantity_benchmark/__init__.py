"""Measures how often a gate finds a worse p99, peak memory or start-up, and how often it raises a false alarm."""
