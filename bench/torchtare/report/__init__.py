"""Formats runs, calibrations and traces for people and programs. Nothing here decides a verdict."""
