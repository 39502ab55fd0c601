"""Telling capture from eager execution, and keeping sizes symbolic in a trace."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

# An int, a SymInt in an export, or the 0-d tensor that stands for a size in a trace.
type Size = Any

_is_tracing = torch._C._is_tracing
_FAKE_MODE = torch._C._TorchDispatchModeKey.FAKE


def is_exporting() -> bool:
    """Whether this thread runs `torch.export`. PyTorch's own flag is one for the whole process."""
    return torch.compiler.is_exporting() and (
        torch.compiler.is_dynamo_compiling() or torch._C._get_dispatch_mode(_FAKE_MODE) is not None
    )


def is_capturing() -> bool:
    """Whether `torch.jit.trace` or `torch.export` is recording this thread."""
    return is_exporting() or _is_tracing()


@contextmanager
def untraced() -> Iterator[None]:
    """Hides its block from the TorchScript tracer."""
    if not _is_tracing():
        yield
        return
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


@contextmanager
def unrecorded() -> Iterator[None]:
    """Hides its block from the exporter too."""
    with untraced(), disable_proxy_modes_tracing():
        yield


def static_shape(x: torch.Tensor) -> torch.Size:
    """The shape of `x` in numbers, for checks that a trace should not record or warn of."""
    if not _is_tracing():
        return x.shape
    with untraced():
        return x.shape


def static_size(size: Size) -> int:
    """The number that a size stands for, likewise."""
    if not isinstance(size, torch.Tensor):
        return size  # type: ignore[no-any-return]
    with untraced():
        return int(size)


def retrace_sizes(result: torch.Tensor, sizes: Size | Sequence[Size]) -> None:
    """Makes `sizes` the last input of the traced op that gave `result`.

    The tracer follows sizes into ATen ops, but records those of any other op as constants.
    """
    if not _is_tracing():
        return
    value_of = torch._C._get_value_trace  # type: ignore[attr-defined]
    node = value_of(result).node()
    graph: Any = torch._C._get_tracing_state().graph()

    def insert(kind: str, inputs: list[Any], result_type: Any) -> Any:
        made = graph.create(kind, inputs)
        made.insertBefore(node)
        return made.output().setType(result_type)

    def to_value(size: Size) -> Any:
        if isinstance(size, torch.Tensor):
            source = value_of(size)
            if node.isBefore(source.node()):
                # The tracer has only now made a constant of a tensor that it had not met.
                source.node().moveBefore(node)
            return insert("aten::Int", [source], torch._C.IntType.get())
        constant = graph.insertConstant(size)
        constant.node().moveBefore(node)
        return constant

    if isinstance(sizes, list | tuple):
        items = [to_value(size) for size in sizes]
        value = insert("prim::ListConstruct", items, torch._C.ListType.ofInts())
    else:
        value = to_value(sizes)
    node.replaceInput(node.inputsSize() - 1, value)
