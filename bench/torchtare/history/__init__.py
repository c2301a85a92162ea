"""The static site of the history: pages of our own, with asv's beside them."""
