"""Measures the time and the memory of `torchtare report` on long histories."""
