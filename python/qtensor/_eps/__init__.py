"""Eager tensors that carry eps. Importing this package fills the table of laws."""

from . import arithmetic, contractions, movement  # noqa: F401
from .hooks import qt_implements
from .tensor import QTensor

__all__ = ["QTensor", "qt_implements"]
