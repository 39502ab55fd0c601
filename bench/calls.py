"""Times a call from Python beside the same run through the C API."""

import argparse
import ctypes
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from rich.table import Table
from torch import Tensor, nn
from torch.utils import _pytree as pytree

import qtensor as qt
from bench import BenchError, parts
from bench.parts import Call
from examples.attention import Projection, Rounding
from utils import pypi

_LIMIT_SECONDS = 20e-6

# As in qtensor-c/Runtime.h.
_MAX_RANK = 12
_DTYPES = ("float32", "uint8", "int8", "int16", "int32", "int64", "bool")


class _CTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * _MAX_RANK),
    )


def _c_tensors(arrays: Sequence[NDArray[Any]]) -> tuple[Any, ctypes.c_size_t]:
    tensors = [
        _CTensor(x.ctypes.data, _DTYPES.index(x.dtype.name), x.ndim, x.shape) for x in arrays
    ]
    return (_CTensor * len(tensors))(*tensors), ctypes.c_size_t(len(tensors))


@contextmanager
def _c_call(
    fast: qt.CompiledModel,
    threads: int,
    inputs: Sequence[NDArray[Any]],
    outputs: Sequence[NDArray[Any]],
) -> Iterator[Call]:
    """Gives one bare `qt_context_run`, with every argument made beforehand."""
    api = ctypes.CDLL("libqtensor_runtime.so")
    api.qt_last_error.restype = ctypes.c_char_p
    with ExitStack() as stack:

        def create(function: Any, destroy: Any, *arguments: Any) -> ctypes.c_void_p:
            handle = ctypes.c_void_p()
            if function(*arguments, ctypes.byref(handle)):
                raise BenchError(api.qt_last_error().decode())
            stack.callback(destroy, handle)
            return handle

        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model.qtm")
        fast.save(path)
        model = create(api.qt_model_load, api.qt_model_destroy, bytes(path))
        pool = create(api.qt_pool_create, api.qt_pool_destroy, threads)
        context = create(api.qt_context_create, api.qt_context_destroy, model, pool)
        yield partial(api.qt_context_run, context, *_c_tensors(inputs), *_c_tensors(outputs))


@dataclass
class _Encoding:
    last_hidden_state: Tensor
    pooler_output: Tensor
    attentions: None = None


def _encoder(input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> _Encoding:
    states = ((input_ids + token_type_ids) * attention_mask).float()
    return _Encoding(states, states.sum(1))


def _nested(frames: list[Tensor], extras: dict[str, Tensor]) -> dict[str, Any]:
    return {"sum": frames[0] + frames[1], "pair": (extras["gain"] * 2, frames[0].relu())}


def _perceptron() -> nn.Module:
    layers = [Rounding(True, 1 / 32, 128), Projection(True, 512, 512), nn.ReLU()]
    return nn.Sequential(*layers, Rounding(True, 1 / 32, 128), Projection(True, 512, 10)).eval()


@dataclass(frozen=True)
class _Case:
    model: Any
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Tensor] = field(default_factory=dict)


def _cases() -> dict[str, _Case]:
    tokens = ("input_ids", "attention_mask", "token_type_ids")
    first, second, gain = torch.randn(3, 1, 8)
    return {
        "One tensor": _Case(lambda x: x.relu(), (first,)),
        "A pixel of a 6 MB frame": _Case(
            lambda x: x[0, 0].float(), (torch.randint(256, (1080, 1920, 3), dtype=torch.uint8),)
        ),
        "An int8 perceptron": _Case(_perceptron(), (torch.randn(8, 512),)),
        "Three keywords, a ModelOutput": _Case(
            _encoder, keywords={name: torch.randint(9, (1, 16)) for name in tokens}
        ),
        "Three in and out, nested": _Case(_nested, ([first, second], {"gain": gain})),
    }


def _libraries() -> dict[str, Callable[[Tensor], Any]]:
    pypi.activate(pypi.ARRAY_BACKENDS)
    import tensorflow as tf

    return {
        "NumPy": Tensor.numpy,
        "torch": Tensor.clone,
        "TensorFlow": lambda x: tf.constant(x.numpy()),
    }


def _arrays_in(value: Any) -> list[NDArray[Any]]:
    contents = value.to_tuple() if isinstance(value, qt.ModelOutput) else value
    return [np.asarray(x) for x in pytree.tree_leaves(contents)]


@dataclass(frozen=True)
class Bench(parts.Timer):
    overheads: list[float] = field(default_factory=list)


def _overhead(bench: Bench) -> Table:
    libraries = _libraries()
    table = Table("Call", "C API", *libraries)
    table.caption = "Microseconds in the C API, and how many more a call from Python takes"
    for name, case in _cases().items():
        fast = qt.compile(
            case.model, case.arguments, example_keywords=case.keywords, threads=bench.threads
        )
        calls = []
        for convert in libraries.values():
            arguments, keywords = pytree.tree_map(convert, (case.arguments, case.keywords))
            calls.append(partial(fast, *arguments, **keywords))
        inputs = _arrays_in((case.arguments, case.keywords))
        outputs = [np.zeros_like(x) for x in _arrays_in(calls[0]())]
        with _c_call(fast, bench.threads, inputs, outputs) as c_call:
            if c_call() or not all(
                all(map(np.array_equal, _arrays_in(call()), outputs)) for call in calls
            ):
                raise BenchError(f"Python and the C API disagree on '{name}'")
            baseline, *seconds = bench.time([c_call, *calls])
        overheads = [own - baseline for own in seconds]
        bench.overheads.extend(overheads)
        table.add_row(name, f"{1e6 * baseline:.1f}", *(f"{1e6 * own:+.1f}" for own in overheads))
    return table


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench calls", description=__doc__)
    bench = parts.run(parser, Bench, {"overhead": _overhead})
    if not bench.quick and (worst := max(bench.overheads)) >= _LIMIT_SECONDS:
        raise BenchError(
            f"a call adds {1e6 * worst:.1f} µs, over the {1e6 * _LIMIT_SECONDS:.0f} allowed"
        )
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(f"calls: {error}")
