"""Run records and asv results."""
