"""The errors in the use of dims."""

from .._labels import LabelError


class DimensionBindError(LabelError):
    """A dim, or a list of dims, does not fit the axes that it is bound to."""


class DimError(LabelError, ValueError):
    """A dim is absent, repeated or without a size, or cannot be used in this way."""
