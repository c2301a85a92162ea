"""The functions `run` and `gate` for Python callers. This package imports no third-party library."""
