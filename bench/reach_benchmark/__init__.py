"""Measures how much a gate saves by following the change, and whether it ever skips a row wrongly."""
