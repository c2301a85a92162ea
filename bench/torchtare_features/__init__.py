"""The built-in features. Suites use them by name; nothing here is for import.

They stand apart from the harness so that a gate of torchtare itself can load each side's own.
"""
