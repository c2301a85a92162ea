"""Turns a pytest-benchmark test or an asv benchmark into a step."""
