"""Inspects the programs of each group, and runs trials of them until every row is decided."""
