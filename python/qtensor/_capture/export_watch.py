"""Watches a model under PyTorch's exporter, and makes up for what that misses or refuses.

The exporter has no values, so it stops where one reaches Python. An eager run records those values,
and the export is given them in turn, each with a check that the compiled model makes at every call.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any
from unittest import mock

import torch
from torch import fx, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.overrides import TorchFunctionMode

from .escapes import KEEPS_ONE_SIDE, KEEPS_ONE_VALUE, READS_FLOAT, Key
from .memory import MemoryWatch, memory_of
from .places import Place, find_user_frame, place_of

_Tensor = torch.Tensor
_DATA: Any = _Tensor.data
_EXPORT_FILE = torch.export.__file__
_TRUTHS = (_Tensor.__bool__, _Tensor.is_nonzero, torch.is_nonzero)
_EQUALS = (_Tensor.equal, torch.equal)
_ALL_CLOSE = (_Tensor.allclose, torch.allclose)
_NUMBERS = (_Tensor.__float__, _Tensor.__index__, _Tensor.item, _Tensor.tolist)
_READS = {*_TRUTHS, *_EQUALS, *_ALL_CLOSE, *_NUMBERS, _Tensor.__int__, _Tensor.__contains__}


class FollowData(TorchFunctionMode):
    """Spells `.data` and assertions in ops that the exporter keeps. It drops others in silence."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # An assignment to a weight has taken effect in the run before the export.
        if func == _DATA.__set__ and not isinstance(args[0], nn.Parameter):
            args[0].copy_(args[1])
            return None
        if func == _DATA.__get__ and not isinstance(args[0], nn.Parameter):
            return args[0].detach()
        if func is torch._assert and isinstance(args[0], _Tensor):
            func = torch._assert_async
        elif func is torch._assert_async and len(args) == 1 and not kwargs:
            args = *args, "an assertion has failed"
        return func(*args, **(kwargs or {}))


def run_and_list_nodes(run: Callable[[], Any]) -> tuple[Any, list[fx.Node]]:
    """Returns the result of `run`, and the calls that it has added to any export under way."""
    if (mode := get_proxy_mode()) is None:
        return run(), []
    nodes = mode.tracer.graph.nodes
    last = next(iter(reversed(nodes)), None)
    result = run()
    made = takewhile(lambda node: node is not last, reversed(nodes))
    return result, [node for node in made if node.op == "call_function"]


class SettledWeights(TorchFunctionMode):
    """Drops writes to the `data` of weights, which an eager run has shown to change no more."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (_DATA.__get__, _DATA.__set__) and isinstance(args[0], nn.Parameter):
            return None if func == _DATA.__set__ else args[0].detach().clone()
        return func(*args, **(kwargs or {}))


class UserLines(TorchFunctionMode):
    """Gives each node the user's innermost line. The exporter keeps only those of a `forward`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **(kwargs or {}))
        result, made = run_and_list_nodes(lambda: func(*args, **(kwargs or {})))
        if made and (frame := find_user_frame(within=_EXPORT_FILE)):
            for node in made:
                node.stack_trace = f'File "{frame.f_code.co_filename}", line {frame.f_lineno}'
        return result


def _find_read(func: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Returns the tensor whose elements settle what `func`, one of `_READS`, answers."""
    if func in _TRUTHS:
        return x.bool()
    if func in _EQUALS:
        return (x == args[0]).all() if x.shape == args[0].shape else x.new_zeros((), dtype=bool)
    if func in _ALL_CLOSE:
        return torch.isclose(x, *args, **kwargs).all()
    if func is _Tensor.__contains__:
        return (x == args[0]).any()
    return x.long() if func is _Tensor.__int__ else x


class Reads(TorchFunctionMode):
    """Records the values that reach Python in an eager run, and then replays them in an export."""

    def __init__(self) -> None:
        super().__init__()
        # Each answer and the tensor behind it, or None for a float that depends on the inputs.
        self._seen: dict[tuple[Key, Any], tuple[Any, torch.Tensor] | None] = {}
        self._counts: Counter[tuple[Place, Any]] = Counter()
        self._memory: MemoryWatch | None = None

    def __bool__(self) -> bool:
        return bool(self._seen)

    def record(self, run: Any, inputs: list[torch.Tensor]) -> None:
        self._memory = MemoryWatch(inputs)
        with self._memory, self:
            run(inputs)
        self._memory = None
        self._counts.clear()

    @contextmanager
    def replayed(self) -> Iterator[None]:
        # A fake tensor has a `tolist` of its own, which no mode sees.
        with self, mock.patch.object(FakeTensor, "tolist", _Tensor.tolist):
            yield

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # A wrapper, such as Brevitas's QuantTensor, then handles the call with this mode still on.
        if any(issubclass(own, tuple) for own in types):
            return NotImplemented
        if torch.compiler.is_dynamo_compiling() or func not in _READS or not args:
            return func(*args, **kwargs)
        place = place_of(find_user_frame())
        key = (place, self._counts[place, func]), func
        self._counts[place, func] += 1
        if self._memory is not None:
            answer = func(*args, **kwargs)
            with torch._C.DisableTorchFunctionSubclass():
                read = _find_read(func, *args, **kwargs)
                is_float = read.is_floating_point() and self._memory.is_data(memory_of(read))
                self._seen[key] = None if is_float else (answer, read.detach().clone())
            return answer
        if (seen := self._seen.get(key)) is not None:
            with torch._C.DisableTorchFunctionSubclass():
                _check(_find_read(func, *args, **kwargs), *seen)
            return seen[0]
        # The exporter has a symbol for an `item()`, with which the model may compute.
        if key in self._seen and func is not _Tensor.item:
            raise TypeError(READS_FLOAT)
        return func(*args, **kwargs)


def _check(read: torch.Tensor, answer: object, expected: torch.Tensor) -> None:
    if isinstance(answer, bool):
        holds, message = read if answer else ~read, KEEPS_ONE_SIDE.format(value=answer)
    else:
        # This fixes a dynamic size, since a list of another length would be another value.
        torch._check(read.numel() == expected.numel())
        holds, message = read.flatten() == expected.flatten(), KEEPS_ONE_VALUE
    torch._assert_async(holds.all(), message)
