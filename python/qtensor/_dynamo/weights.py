"""Notices every change to a weight, without reading all the weights on every call.

PyTorch's version counter misses writes through `.data` or NumPy, and to inference tensors. So a
weight is compared with a copy of its bytes, unless it is still sealed. To seal a storage is to mark
it copy-on-write. PyTorch clears that mark whenever it hands out a pointer that can be written
through, and copies nothing as long as no other storage shares the memory.
"""

import contextlib
import ctypes
import itertools
from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils.weak import WeakTensorKeyDictionary

from .._capture.constants import is_wrapper
from .layouts import Layout, address_of

# A smaller weight is quick to compare.
_MIN_SEALED_BYTES = 2**14

_revisions = itertools.count()


class Watch:
    """Follows the contents of one tensor, of which it holds no reference."""

    def __init__(self) -> None:
        self._place: Hashable = None
        self._memory: Any = b""
        self._copy = bytearray()
        self._revision = next(_revisions)

    def get_revision(self, x: torch.Tensor) -> Hashable:
        """Returns a value that stays the same only as long as the elements of `x` do."""
        if is_wrapper(x):
            parts = (getattr(x, name) for name in x.__tensor_flatten__()[0])  # type: ignore[attr-defined]
            return tuple(get_watch(part).get_revision(part) for part in parts)
        place = (address_of(x), x.shape, x.stride(), x.dtype)
        if place != self._place:
            self._place, self._revision = place, next(_revisions)
            size = Layout.of(x).span * x.itemsize
            self._memory = (ctypes.c_char * size).from_address(place[0])
        elif self._is_sealed(x):
            return self._revision
        if self._copy != self._memory:
            self._copy, self._revision = bytearray(self._memory), next(_revisions)
        self._seal(x)
        return self._revision

    def _is_sealed(self, x: torch.Tensor) -> bool:
        return (
            len(self._copy) >= _MIN_SEALED_BYTES
            and torch._C._is_cow_tensor(x)  # type: ignore[attr-defined]
            and _sealed_revisions.get(x.untyped_storage()) == self._revision
        )

    def _seal(self, x: torch.Tensor) -> None:
        # Any other tensor may yet be resized, which breaks a copy-on-write one in PyTorch 2.13.
        if len(self._copy) < _MIN_SEALED_BYTES or not isinstance(x, torch.nn.Parameter):
            return
        storage = x.untyped_storage()
        # Any other holder may be a NumPy array or a DLPack capsule, which has its pointer already.
        holders = x._use_count()  # type: ignore[attr-defined]
        if holders > 1 or torch._C._storage_Use_Count(storage._cdata) > 2:
            return
        # This fails for memory that PyTorch does not own, such as an array's or a mapped file's.
        with contextlib.suppress(RuntimeError):
            torch._lazy_clone(x.detach())
            _sealed_revisions[storage] = self._revision


_sealed_revisions: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()
_watches = WeakTensorKeyDictionary()


def get_watch(x: torch.Tensor) -> Watch:
    """Returns the watch that all graphs share for `x`."""
    watch: Watch = _watches.get(x) or _watches.setdefault(x, Watch())
    return watch
