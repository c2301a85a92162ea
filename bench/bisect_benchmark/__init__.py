"""Measures how often `torchtare bisect` names a planted commit, and how long it takes beside one gate."""
