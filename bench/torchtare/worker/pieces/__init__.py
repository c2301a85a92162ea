"""Finds a program's instrumentation, and takes pieces of it out."""
