"""Decompositions of our own, where PyTorch has none, or one that is inexact or reads strides."""

# Importing a module registers its rules. Those for complex tensors come first, since the others
# do not ask for the dtype.
from . import (  # noqa: F401
    complex_numbers,
    elementwise,
    fourier,
    integers,
    layers,
    linear_algebra,
    losses,
    sampling,
    searching,
    statistics,
    views,
)
from .table import find_rules

__all__ = ["find_rules"]
