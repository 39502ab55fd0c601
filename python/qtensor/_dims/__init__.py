"""First-class dims. Importing this package defines their marker ops."""

from . import markers, methods  # noqa: F401
from .arguments import takes_dims
from .creation import DimList, dimlists, dims
from .errors import DimensionBindError
from .joining import cat, split, stack
from .tensor import Dim, DimTensor

__all__ = [
    "Dim",
    "DimList",
    "DimTensor",
    "DimensionBindError",
    "cat",
    "dimlists",
    "dims",
    "split",
    "stack",
    "takes_dims",
]
