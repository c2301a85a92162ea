"""Compares torchtare's figures with plain whole programs. `nox -s fidelity` starts it, and no wheel carries it."""
