"""Captures a live module or function, and holds the result against the model.

It is traced if it can be, and otherwise exported. The tracer is faster, and takes much that the
exporter does not: packed weights, branches on tensors, and the Python of quantization libraries.
With a PyTorch whose traces cannot be read, every model is exported.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from .._eps.carrier import as_plain
from .._errors import CompileError
from .._interface.signature import Examples, Signature
from .._labels import LabelError
from .._pytorch import can_read_torchscript, explain_torchscript
from .._state.pure import unwrap_pure
from .archives import serialize
from .eager import EagerModel
from .escapes import READS_FLOAT
from .exporter import explain_failure
from .places import describe_error
from .programs import Program, as_list
from .recapture import BakedSize, Sizes, check_trace, find_other_ways
from .snapshots import Snapshot
from .tracing import Export, LiveModel, Trace, Untraceable, hides_sizes
from .verification import Mismatch, verify, verify_least_sizes

_MAX_LOOKED_UP_SIZES = 64
_CURE_FOR_FIXED_SIZE = (
    "the model fixes that size, as int(), len(), range() and a loop over the axis do"
)


class CannotRun(CompileError):
    """PyTorch fails on the model with these examples."""


class Captured(NamedTuple):
    # A TorchScript archive or a program, whose results are flat, and the tree of those.
    graph: bytes | Program
    result_tree: str | None
    # Why it must not be compiled. The importer's own errors are more exact, so they come first.
    objection: CompileError | None = None
    # Whether it computes with an `item()`, and could hold the example's value instead.
    has_stand_ins: bool = False


@contextlib.contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Turns an error of the model's or of PyTorch's into one on the user's line."""
    try:
        yield
    except (CompileError, LabelError):
        raise
    except Exception as error:
        raise CannotRun(describe_error(error, f"{message}: {explain_failure(error)}")) from error


def _trace_example(live: LiveModel) -> Trace:
    is_dynamic = bool(live.signature.dynamic)

    def trace() -> Trace:
        return live.trace(live.make_inputs({}), None if is_dynamic else {})

    if not live.stands_in:
        return trace()
    # A model may do with a number what it cannot do with the tensor that stands in for it.
    with contextlib.suppress(Exception):
        traced = trace()
        if not is_dynamic or not traced.watch.len_scopes:
            return traced
        live.len_scopes = list(traced.watch.len_scopes.values())
        return trace()
    live.stands_in = False
    return trace()


def _find_looked_up_sizes(live: LiveModel, traced: Trace) -> Sequence[Sizes]:
    """Returns the sizes that may be keys of a table in which the model looks for a size."""
    if not (lookups := traced.watch.numbers.size_lookups):
        return []
    literals = [constant for code in lookups for constant in code.co_consts]
    literals += [item for own in literals if isinstance(own, tuple | frozenset) for item in own]
    keys = sorted(
        {n for n in literals if type(n) is int} | Snapshot(live.model).find_integer_keys()
    )
    bounds = live.signature.dynamic
    suspects = [{axis: n} for n in keys for axis, bound in bounds.items() if 0 < n <= bound]
    return suspects[:_MAX_LOOKED_UP_SIZES]


def _trace(live: LiveModel, eager: EagerModel) -> Captured:
    with failing_as("PyTorch cannot trace the model"):
        traced = _trace_example(live)
    if live.signature.dynamic:
        allowed, objection = check_trace(live, traced)
        if objection:
            return Captured(serialize(traced.graph), traced.result_tree, objection)
        if any(values is not None for values in allowed.values()):
            traced = live.trace(live.make_inputs({}), allowed)
    captured = Captured(
        serialize(traced.graph), traced.result_tree, has_stand_ins=traced.watch.has_given_stand_in
    )
    suspects = _find_looked_up_sizes(live, traced)
    try:
        verify(live, eager, traced.run, traced.may_loop, suspects)
    except Mismatch as error:
        return _try_export(live, eager, suspects) or captured._replace(objection=error)
    return captured


def _export_example(live: LiveModel) -> Export:
    """Where no trace can be read, an export too may keep the example's side of a branch."""
    if can_read_torchscript():
        return live.export()
    if not live.stands_in:
        return live.export(live.record_reads())
    try:
        return live.export()
    except Exception:
        reads = None
        with contextlib.suppress(Exception):
            reads = live.record_reads()
        if not reads:
            raise
    return live.export(reads)


def _export(live: LiveModel, eager: EagerModel | None, suspects: Sequence[Sizes] = ()) -> Captured:
    with failing_as("PyTorch cannot export the model"):
        exported = _export_example(live)
    program = Program.of(exported.program)
    vars(program.module)["cure_for_fixed_size"] = _CURE_FOR_FIXED_SIZE
    signature = program.with_least_sizes(live.signature)
    program.check(signature, suspects)
    if eager is None:
        return Captured(program, exported.result_tree)

    checks = program.find_checks(signature)

    def run(inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        sizes = signature.sizes_of([x.shape for x in inputs])
        if any(sizes[axis] < least for axis, least in signature.least.items()) or not all(
            check.condition.holds(sizes) for check in checks
        ):
            raise ValueError("the export does not hold for these sizes")
        with as_plain():
            return as_list(program.run(live.signature, inputs))

    try:
        verify_least_sizes(live, eager, run, program.may_loop, suspects)
        verify(live, eager, run, program.may_loop)
    except Mismatch as error:
        return Captured(program, exported.result_tree, error)
    has_items = not can_read_torchscript() and program.has_items
    return Captured(program, exported.result_tree, has_stand_ins=has_items)


def _try_export(
    live: LiveModel, eager: EagerModel, suspects: Sequence[Sizes] = ()
) -> Captured | None:
    with contextlib.suppress(Exception):
        if not (exported := _export(live, eager, suspects)).objection:
            return exported
    return None


def _try_export_for_ones(live: LiveModel, eager: EagerModel) -> Captured | None:
    """Libraries have quicker ways for one row or one token, which give the same results."""
    with contextlib.suppress(Exception):
        return _try_export(live, eager, find_other_ways(live, _trace_example(live)))
    return None


def _trace_or_export(live: LiveModel, eager: EagerModel) -> Captured:
    try:
        return _trace(live, eager)
    except Untraceable as error:
        # The exporter follows a float into `torch._check`.
        if READS_FLOAT in str(error) and (exported := _try_export(live, eager)):
            return exported
        raise CompileError(str(error)) from None
    except BakedSize as error:
        if exported := (
            _try_export_for_ones(live, eager)
            if error.singles_out_one
            else _try_export(live, eager, [error.sizes])
        ):
            return exported
        raise CompileError(str(error)) from None
    except CompileError:
        with contextlib.suppress(CannotRun):
            return _export(live, eager)
        raise


def _run_eagerly(live: LiveModel) -> EagerModel | None:
    """Returns None for a model that runs only when it is exported."""
    try:
        with failing_as("PyTorch cannot run the model"):
            return live.run_eagerly()
    except CannotRun as error:
        # Eagerly, `torch.cond` goes through Dynamo, which takes no QTensor.
        if type(error.__cause__).__name__ == "UncapturedHigherOrderOpError":
            return None
        raise


def refuse_data_sizes(model: Any, examples: Examples, signature: Signature) -> None:
    """Raises CompileError if the model has a size that depends on the data."""
    live = LiveModel(model, examples, signature, stands_in=False)
    try:
        if eager := _run_eagerly(live):
            eager.refuse_data_sizes()
    finally:
        live.restore()


def _has_packed_weights(model: Any) -> bool:
    modules = unwrap_pure(model).modules() if isinstance(model, torch.nn.Module) else []
    return any(
        isinstance(value, torch.ScriptObject) and "classes.quantized." in str(value._type())
        for module in modules
        for value in vars(module).values()
    )


def capture_live(
    model: Any, examples: Examples, signature: Signature, stands_in: bool = True
) -> Captured:
    """With `stands_in`, the model may be given tensors where it asks for numbers."""
    may_trace = can_read_torchscript()
    if not may_trace and _has_packed_weights(model):
        raise CompileError(
            "error: the packed weights of a converted torch.ao model can only be traced, and "
            f"{explain_torchscript()}; compile the QAT model from before convert, or the "
            "result of convert_to_reference_fx"
        )
    live = LiveModel(model, examples, signature, stands_in)
    try:
        eager = _run_eagerly(live)
        if eager is None or not may_trace or (signature.dynamic and hides_sizes(model)):
            return _export(live, eager)
        return _trace_or_export(live, eager)
    finally:
        live.restore()
