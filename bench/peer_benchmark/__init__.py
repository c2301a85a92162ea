"""Runs torchtare and its peers on the same known changes. `nox -s peers` starts it, and no wheel carries it."""
