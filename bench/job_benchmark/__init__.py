"""Measures how the cost of agreeing on a turn grows with the size of a job."""
