"""The command `bisect`: its search, its comparisons, its journal and its reports."""
