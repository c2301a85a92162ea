"""Starts a command, finds its processes that take steps, and lets the controller step them."""
