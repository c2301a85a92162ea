"""Audits programs whose instrumentation is known, and holds each cost against a plain timing."""
