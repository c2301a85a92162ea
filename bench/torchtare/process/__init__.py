"""Starts processes and talks to them. All of the controller that is particular to Linux is here."""
