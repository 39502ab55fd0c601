"""Making dims and lists of dims, which take their names from the assignment that they are in."""

import dis
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType
from typing import Any

import torch

from .._labels.capture import Size
from .errors import DimensionBindError, DimError
from .tensor import Dim

_NAMED_STORES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")


class DimList:
    """A run of dims, whose length is set once: by indexing, `bind_len` or `bind`."""

    def __init__(
        self, len_or_dims: int | Iterable[Dim | Size | None] | None = None, name: str | None = None
    ) -> None:
        """Takes the length, or for each dim the Dim itself, its name, its size or None."""
        if isinstance(len_or_dims, str):
            raise TypeError(f"DimList() takes a length or dims first; write name={len_or_dims!r}")
        self.name = name or "dim"
        self._dims: tuple[Dim, ...] | None = None
        if isinstance(len_or_dims, Iterable) and not isinstance(len_or_dims, torch.Tensor):
            self._dims = tuple(itertools.starmap(self._to_dim, enumerate(len_or_dims)))
        elif len_or_dims is not None:
            self.bind_len(operator.index(len_or_dims))

    def _to_dim(self, position: int, item: Dim | Size | None) -> Dim:
        if isinstance(item, Dim):
            return item
        return Dim(item) if isinstance(item, str) else Dim(f"{self.name}{position}", item)

    @property
    def is_bound(self) -> bool:
        """Whether the length is set."""
        return self._dims is not None

    def bind_len(self, length: int) -> None:
        """Sets or checks the length."""
        if length < 0:
            raise DimError(f"dim list '{self.name}' cannot have the negative length {length}")
        if self._dims is None:
            self._dims = tuple(Dim(f"{self.name}{n}") for n in range(length))
        elif len(self._dims) != length:
            raise DimensionBindError(
                f"dim list '{self.name}' has length {len(self._dims)}, and cannot be bound to "
                f"length {length}"
            )

    def bind(self, sizes: Sequence[Size | None]) -> None:
        """Sets or checks the length, and each size that is not None."""
        self.bind_len(len(sizes))
        for dim, size in zip(self, sizes, strict=True):
            if size is not None:
                dim.size = size

    def _bound_dims(self) -> tuple[Dim, ...]:
        if self._dims is None:
            raise DimError(f"dim list '{self.name}' has no length yet; index with it or bind it")
        return self._dims

    def __len__(self) -> int:
        return len(self._bound_dims())

    size = __len__

    def __iter__(self) -> Iterator[Dim]:
        return iter(self._bound_dims())

    def __getitem__(self, index: int | slice) -> Any:
        return self._bound_dims()[index]

    def __repr__(self) -> str:
        return f"*{self.name}" if self._dims is None else repr(self._dims)


def spliced(items: Sequence[Any]) -> list[Any]:
    """`items`, with each DimList replaced by its dims."""
    return [dim for item in items for dim in (item if isinstance(item, DimList) else (item,))]


@functools.lru_cache(maxsize=1024)
def _read_targets(code: CodeType, call: int) -> tuple[tuple[str | None, ...], bool]:
    """The names that the result of a call is assigned to, and whether it is unpacked."""
    steps = [
        step
        for step in dis.get_instructions(code)
        if step.offset > call and step.opname != "EXTENDED_ARG"
    ]
    is_unpacked = steps[0].opname == "UNPACK_SEQUENCE"
    count = steps.pop(0).argval if is_unpacked else 1
    names: list[str | None] = []
    is_attribute = False
    for step in steps:
        if step.opname.startswith("LOAD_"):
            is_attribute = True
        elif step.opname.startswith("STORE_ATTR" if is_attribute else _NAMED_STORES):
            # Python 3.13 joins a store with the instruction after it.
            joined = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            names += joined[: step.opname.count("STORE")]
            is_attribute = False
        else:
            break
    if is_unpacked:
        names += [None] * count
    return tuple(names[:count]), is_unpacked


def _create(
    what: str, make: Callable[[str, Any], Any], n: int | None, sizes: Sequence[Any] | None
) -> Any:
    caller = sys._getframe(2)
    names, is_unpacked = _read_targets(caller.f_code, caller.f_lasti)
    if n is None:
        if sizes is None and not names:
            raise SyntaxError(f"{what}() needs a count, sizes, or variables to be assigned to")
        n = len(names if sizes is None else sizes)
    if n < 0:
        raise DimError(f"{what}() cannot make {n} of them")
    if sizes is not None and len(sizes) != n:
        raise DimError(f"{what}() expected {n} sizes, but got {len(sizes)}")
    made = tuple(
        make((len(names) == n and names[k]) or f"d{k}", None if sizes is None else sizes[k])
        for k in range(n)
    )
    return made[0] if n == 1 and not is_unpacked else made


def dims(n: int | None = None, sizes: Sequence[Size | None] | None = None) -> Any:
    """New dims: one bare, or several as a tuple. `i, j = dims()` finds their count and names."""
    return _create("dims", Dim, n, sizes)


def dimlists(
    n: int | None = None, sizes: Sequence[int | Sequence[Size | None] | None] | None = None
) -> Any:
    """New lists of dims, made as by `dims`. An item of `sizes` is a length or a list of sizes."""
    return _create("dimlists", lambda name, size: DimList(size, name), n, sizes)
