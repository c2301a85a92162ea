"""Measure what PyTorch instrumentation costs. Only the names in `__all__` are public."""

from torchtare.feature import Feature, Skip

__all__ = ["Feature", "Skip"]
