"""Shows a run. Decides nothing."""
