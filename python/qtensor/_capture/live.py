"""Captures a live module or function, and holds the result against the model.

It is traced if it can be, and otherwise exported. The tracer is faster, and takes much that the
exporter does not: packed weights, branches on tensors, and the Python of quantization libraries.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from .._errors import CompileError
from .._interface.signature import Examples, Signature
from .._labels import LabelError
from .archives import serialize
from .eager import EagerModel
from .places import describe_error
from .programs import Program
from .recapture import BakedSize, Sizes, check_trace
from .tracing import LiveModel, Trace, Untraceable, as_list, hides_sizes
from .verification import Mismatch, verify, verify_least_sizes


class CannotRun(CompileError):
    """PyTorch fails on the model with these examples."""


class Captured(NamedTuple):
    # A TorchScript archive or a program, whose results are flat, and the tree of those.
    graph: bytes | Program
    result_tree: str | None
    # Why it must not be compiled. The importer's own errors are more exact, so they come first.
    objection: str | None = None


@contextlib.contextmanager
def _failing_as(message: str) -> Iterator[None]:
    """Turns an error of the model's or of PyTorch's into one on the user's line."""
    try:
        yield
    except (CompileError, LabelError):
        raise
    except Exception as error:
        raise CannotRun(describe_error(error, f"{message}: {error}")) from error


def _trace_example(live: LiveModel) -> Trace:
    is_dynamic = bool(live.signature.dynamic)

    def trace() -> Trace:
        return live.trace(live.make_inputs({}), None if is_dynamic else {})

    # A model may do with a number what it cannot do with the tensor that stands in for it.
    with contextlib.suppress(Exception):
        traced = trace()
        if not is_dynamic or not traced.watch.len_scopes:
            return traced
        live.len_scopes = list(traced.watch.len_scopes.values())
        return trace()
    live.stands_in = False
    return trace()


def _trace(live: LiveModel, eager: EagerModel) -> Captured:
    with _failing_as("PyTorch cannot trace the model"):
        traced = _trace_example(live)
    if live.signature.dynamic:
        allowed, objection = check_trace(live, traced)
        if objection:
            return Captured(serialize(traced.graph), traced.result_tree, str(objection))
        if any(values is not None for values in allowed.values()):
            traced = live.trace(live.make_inputs({}), allowed)
    captured = Captured(serialize(traced.graph), traced.result_tree)
    try:
        verify(live, eager, traced.run, traced.may_loop)
    except Mismatch as error:
        return captured._replace(objection=str(error))
    return captured


def _export(live: LiveModel, eager: EagerModel, suspects: Sequence[Sizes] = ()) -> Captured:
    with _failing_as("PyTorch cannot export the model"):
        exported = live.export()
    program = Program.of(exported.program)
    program.check(live.signature, suspects)

    def run(inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return as_list(program.run(live.signature, inputs))

    try:
        verify_least_sizes(live, eager, run, program.may_loop, suspects)
        verify(live, eager, run, program.may_loop)
    except Mismatch as error:
        return Captured(program, exported.result_tree, str(error))
    return Captured(program, exported.result_tree)


def capture_live(model: Any, examples: Examples, signature: Signature) -> Captured:
    live = LiveModel(model, examples, signature)
    with _failing_as("PyTorch cannot run the model"):
        eager = live.run_eagerly()
    if signature.dynamic and hides_sizes(model):
        return _export(live, eager)
    try:
        return _trace(live, eager)
    except Untraceable as error:
        raise CompileError(str(error)) from None
    except BakedSize as error:
        if error.may_export:
            with contextlib.suppress(Exception):
                if not (exported := _export(live, eager, [error.sizes])).objection:
                    return exported
        raise CompileError(str(error)) from None
    except CompileError:
        with contextlib.suppress(CannotRun):
            return _export(live, eager)
        raise
