"""Samples to intervals to verdicts, in pure functions."""
