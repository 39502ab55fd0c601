"""First-class dims. Importing this package defines their marker ops."""

from . import markers, methods  # noqa: F401
from .arguments import dot, softmax, takes_dims
from .creation import DimList, dimlists, dims
from .errors import DimensionBindError
from .indexing import index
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
    "dot",
    "index",
    "softmax",
    "split",
    "stack",
    "takes_dims",
]
