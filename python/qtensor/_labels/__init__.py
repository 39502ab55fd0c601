"""What named tensors and first-class dims share: tensors whose axes carry labels.

A label is any hashable value that compares plainly. Importing this package defines the marker ops.
"""

from .axes import Label, LabelError, Labels, infer_sizes, joint_sizes, regrouped, union, wrap_axis
from .capture import is_capturing, static_shape, static_size
from .markers import align, dot, name, regroup
from .product import Product, snapshot

__all__ = [
    "Label",
    "LabelError",
    "Labels",
    "Product",
    "align",
    "dot",
    "infer_sizes",
    "is_capturing",
    "joint_sizes",
    "name",
    "regroup",
    "regrouped",
    "snapshot",
    "static_shape",
    "static_size",
    "union",
    "wrap_axis",
]
