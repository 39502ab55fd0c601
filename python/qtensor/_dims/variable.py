"""The label behind a Dim: its size, and the token that stands for it in a captured graph."""

import operator
import weakref
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from .._labels import is_capturing, static_size
from .._labels.capture import Size, retrace_sizes
from .errors import DimensionBindError, DimError

type Variables = tuple[Variable, ...]


def to_number(size: Size) -> int:
    """The value that a size has now. It leaves no guard in an export."""
    if isinstance(size, torch.SymInt):
        return int(size if size.node.hint is None else size.node.hint)
    return operator.index(static_size(size))


def _exporter() -> Any:
    mode: Any = get_proxy_mode()
    return mode.tracer


class Variable:
    """A loop variable. Unlike its Dim, whose `==` builds a tensor, it compares by identity."""

    _size: int | None = None
    # Whether the size was given as a number, and so holds for inputs of any shape.
    _is_fixed = False
    # Whether it was worked out from the sizes of other dims, when an axis was split among them.
    is_inferred = False
    # Whether it belongs to a graph with markers that is being traced, and not run.
    is_being_traced = False
    # Its Dim, which holds it. A strong reference would make a cycle.
    dim: "weakref.ref[Any] | None" = None
    _token: torch.Tensor | None = None
    _traced_size: Size = None

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"dim": None, "_token": None, "_traced_size": None}

    @property
    def is_bound(self) -> bool:
        return self._size is not None

    @property
    def number(self) -> int:
        """The size, as a number."""
        if self._size is None:
            raise DimError(f"dim '{self.name}' has no size yet; bind it to an axis or set its size")
        return self._size

    @property
    def size(self) -> Size:
        """The size, which under capture follows the shapes of the inputs."""
        return self._traced_size if self._is_recorded() else self.number

    def _awaits_size(self) -> bool:
        """Whether the graph being captured, if any, has yet to learn where the size comes from."""
        return is_capturing() and not self._is_fixed and not self._is_recorded()

    def assign(self, size: Size) -> None:
        """Sets or checks the size, as the user gives it."""
        if to_number(size) < 0:
            raise DimError(f"dim '{self.name}' cannot have the negative size {to_number(size)}")
        is_fixed = not (is_capturing() and isinstance(size, torch.Tensor | torch.SymInt))
        self.fit(to_number(size) if is_fixed else size)
        self._is_fixed |= is_fixed

    def fit(self, size: Size) -> None:
        """Sets or checks the size, as an axis gives it."""
        number = size if type(size) is int else to_number(size)
        if self._size is None:
            self._size = number
        elif self._size != number:
            raise DimensionBindError(
                f"dim '{self.name}' has size {self._size}, and cannot be bound to size {number}"
            )
        if type(size) is not int and self._awaits_size():
            self._record(size)

    def token(self) -> torch.Tensor:
        """The result of this variable's one `qtensor::dim` in the graph being captured."""
        if self._token is None or not self._is_recorded():
            return self._record(self.number)
        return self._token

    def _is_recorded(self) -> bool:
        # A Dim can outlive a capture, so ask the current one whether it knows the token.
        if self._token is None or not is_capturing():
            return False
        if not torch._C._is_tracing():
            return self._token in _exporter().tensor_tracker
        value_of = torch._C._get_value_trace  # type: ignore[attr-defined]
        is_real = type(self._token) is torch.Tensor
        return is_real and value_of(self._token).node().kind() == "qtensor::dim"

    def _record(self, size: Size) -> torch.Tensor:
        marker = torch.ops.qtensor.dim.default
        if torch._C._is_tracing():
            graph: Any = torch._C._get_tracing_state().graph()
            earlier = graph.findAllNodes("qtensor::dim")
        else:
            earlier = _exporter().graph.find_nodes(op="call_function", target=marker)
        token: torch.Tensor = marker(self.name, len(earlier), static_size(size))
        if torch._C._is_tracing():
            vars(token)["variable"].is_being_traced = True
        retrace_sizes(token, size)
        self._token, self._traced_size = token, size
        return token


def to_infer(parts: Variables) -> Variables:
    """The parts of an axis whose sizes are to follow from the others'.

    A new capture infers again what an earlier run did, so that it records the same graph.
    """
    for part in parts:
        part.is_inferred |= not part.is_bound
    return tuple(
        part for part in parts if not part.is_bound or (part.is_inferred and part._awaits_size())
    )


def describe(labels: Variables) -> str:
    """Such as `(i, j)`, for messages."""
    return f"({', '.join(label.name for label in labels)})"
