"""Holds qtensor to PyTorch on the samples of PyTorch's own database of operators.

A sample's tensors become a model's inputs. The compiled model is called on them, on their elements
in another order, and on extreme values. It may refuse. But a result must be PyTorch's, and where
PyTorch raises an error there must be none.
"""

import copy
import itertools
import math
import random
import re
import warnings

import torch
from torch.utils import _pytree as pytree

import qtensor as qt
from support.dim_programs import Function
from support.running import assert_same_bits
from utils import pypi

DTYPES = (torch.float32, torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool)
ROUTES = ("traced", "exported", "decomposed")

# Their results are random or uninitialized, or they need a GPU or a sparse tensor.
_UNCHECKABLE = re.compile(
    r"rand|normal|uniform|cauchy|exponential|geometric|multinomial|bernoulli|lowrank|dropout|rrelu"
    r"|fractional_max|empty|resize_|jiterator|sparse|triton"
)
# Which of several equal elements an index points to is left open.
_OPEN_TIES = {"sort", "argsort", "topk", "kthvalue", "median", "nanmedian", "mode"}
# So is how far an infinity or NaN spreads through a padded or masked sum, a norm, a running mean,
# a Fourier transform or an elimination.
_OPEN_SPREAD = re.compile(
    r"conv|attention|(batch|group|instance|layer)_norm|(var|std)_mean|softmax_backward|fft|stft"
    r"|inv|solve|det$|cholesky|matrix_power"
)
_MAX_SAMPLES = 300
_MAX_ELEMENTS = 1 << 16


def load_operators(names=None):
    """The database's ops, or those that are called `names`. Importing it takes seconds."""
    pypi.activate(pypi.OPERATORS)
    from torch.testing._internal.common_methods_invocations import op_db

    checkable = (op for op in op_db if not _UNCHECKABLE.search(op.full_name))
    return [op for op in checkable if not names or op.name in names]


class Call:
    """One sample of an op, as a function of the sample's tensors."""

    def __init__(self, op, sample):
        self.op, self.function = op, None
        self._leaves, self._tree = pytree.tree_flatten(
            ((sample.input, *sample.args), sample.kwargs), lambda x: isinstance(x, torch.Size)
        )
        self.inputs = [
            x.detach().clone(memory_format=torch.contiguous_format)
            for x in self._leaves
            if isinstance(x, torch.Tensor)
        ]

    def bind(self, tensors):
        tensors = iter(tensors)
        leaves = [next(tensors) if isinstance(x, torch.Tensor) else x for x in self._leaves]
        return pytree.tree_unflatten(leaves, self._tree)

    def __call__(self, *tensors):
        if self.function:
            return self.function(*tensors)
        arguments, keywords = self.bind(tensors)
        return tuple(pytree.tree_leaves(self.op(*arguments, **keywords)))

    def run_eagerly(self, tensors):
        """PyTorch's results, or None if it raises an error."""
        try:
            return self(*(x.clone() for x in tensors))
        except Exception:
            return None

    def __str__(self):
        shapes = [f"{x.dtype}{list(x.shape)}".removeprefix("torch.") for x in self.inputs]
        arguments, keywords = self.bind(shapes)
        return f"{self.op.full_name}{arguments} {keywords or ''}"


def _is_usable(call):
    """Whether `call` maps tensors to tensors, none of them empty or large."""
    results = call.inputs and call.run_eagerly(call.inputs)
    return bool(results) and all(
        isinstance(x, torch.Tensor) and 0 < x.numel() <= _MAX_ELEMENTS
        for x in (*call.inputs, *results)
    )


def draw_calls(op, dtype, count, rng):
    """Up to `count` of the op's samples, which include its edge cases."""
    if dtype not in op.supported_dtypes("cpu"):
        return []
    torch.manual_seed(rng.getrandbits(32))
    random.seed(rng.getrandbits(32))
    source = rng.choice([op.sample_inputs, op.reference_inputs])
    samples = list(itertools.islice(source("cpu", dtype, set_seed=False), _MAX_SAMPLES))
    rng.shuffle(samples)
    calls = (Call(op, sample) for sample in samples if not sample.kwargs.get("dropout_p"))
    return list(itertools.islice(filter(_is_usable, calls), count))


def _shuffle(x):
    return x.flatten()[torch.randperm(x.numel())].view(x.shape)


def _add_finite_extremes(x):
    extreme = _add_extremes(x)
    return extreme.where(extreme.isfinite(), x)


def _add_extremes(x):
    if x.dtype == torch.bool or x.is_complex():
        return x
    if x.is_floating_point():
        extremes = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 1e-30, 3e9, -(2.0**24)]
    else:
        # An int64 input may have 32 bits.
        limits = torch.iinfo(torch.int32 if x.dtype == torch.int64 else x.dtype)
        extremes = [limits.min, limits.max, limits.max // 127, 0, 1, max(limits.min, -1)]
    picks = torch.tensor(extremes, dtype=x.dtype)[torch.randint(len(extremes), x.shape)]
    return torch.where(torch.rand(x.shape) < max(0.1, 2 / (x.numel() + 2)), picks, x)


def _decompose(call):
    """PyTorch's decomposition of `call`. It is not always faithful, but is then the source."""
    program = (
        torch.export.export(Function(call.__call__), tuple(call.inputs))
        .run_decompositions()
        .module()
    )
    decomposed = copy.copy(call)
    decomposed.function = program
    return decomposed


def _compile(call, examples, route, target):
    """Returns None if PyTorch cannot capture the call, or qtensor refuses it."""
    examples = tuple(x.clone() for x in examples)

    def model(*tensors):
        return call(*tensors)

    if route != "traced":
        try:
            model = torch.export.export(Function(model), examples)
            model = model.run_decompositions() if route == "decomposed" else model
        except Exception:
            return None
    try:
        return qt.compile(model, examples, target=target, threads=1)
    except (qt.CompileError, TypeError, ValueError):
        return None


def _run(compiled, tensors):
    """Returns None if qtensor refuses these values."""
    try:
        return tuple(pytree.tree_leaves(compiled(*tensors)))
    except ValueError:
        return None


def _is_rounding(call, tensors, index, actual, expected):
    """Where `actual` is near to `expected`, or else about as near to float64's result."""
    near = torch.isclose(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True)
    # A Fourier transform takes integers as floats.
    wide = near.all() or call.run_eagerly(
        [x.double() if x.is_floating_point() or "fft" in call.op.name else x for x in tensors]
    )
    if not isinstance(wide, tuple):
        return near
    exact = wide[index].double()
    noise = (expected - exact).abs().nan_to_num(0, 0, 0).max().item()
    return near | torch.isclose(actual.double(), exact, 1e-4, 1e-5 + 4 * noise, equal_nan=True)


def _is_tie(call, tensors, actual, expected):
    """Whether two tensors of indices pick equal elements, along some axis of the input."""
    source = tensors[0]
    if call.op.name not in _OPEN_TIES or call.bind(tensors)[1].get("stable"):
        return False
    for axis in range(source.dim()):
        indices = [i if i.dim() == source.dim() else i.unsqueeze(axis) for i in (actual, expected)]
        try:
            ours, theirs = (source.gather(axis, i).double() for i in indices)
        except RuntimeError:
            continue
        if torch.allclose(ours, theirs, rtol=0, atol=0, equal_nan=True):
            return True
    return False


def _find_difference(call, tensors, results):
    expected_results = call.run_eagerly(tensors)
    if expected_results is None:
        return "PyTorch raises an error"
    if len(results) != len(expected_results):
        return f"{len(results)} results, for {len(expected_results)}"
    for index, (actual, expected) in enumerate(zip(results, expected_results, strict=True)):
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{actual.dtype}{list(actual.shape)}, for {expected.dtype}{list(expected.shape)}"
        if expected.is_floating_point():
            same = _is_rounding(call, tensors, index, actual, expected)
        else:
            same = actual == expected
            if not same.all() and expected.dtype == torch.int64 and index == len(results) - 1:
                same |= _is_tie(call, tensors, actual, expected)
        if not same.all():
            at = tuple((~same).nonzero()[0].tolist())
            operands = [x[at].item() for x in tensors if x.shape == expected.shape]
            return (
                f"result {index} has {actual[at].item()}, for {expected[at].item()}, at {at}, "
                f"where inputs have {operands}"
            )
    return None


class Tally:
    """What a series of checks has found."""

    def __init__(self):
        self.right = 0
        self.faults = []

    def check_call(self, call, route, on_cpu):
        """With `on_cpu`, the CPU must also have the interpreter's bits."""
        print(route, call, flush=True)  # In case of a crash.
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            compiled = _compile(call, call.inputs, route, "reference")
            if compiled is None:
                return
            native = _compile(call, call.inputs, route, "cpu") if on_cpu else None
            is_loose = _OPEN_SPREAD.search(call.op.name)
            for change in (
                torch.clone,
                _shuffle,
                _add_finite_extremes if is_loose else _add_extremes,
            ):
                tensors = list(map(change, call.inputs))
                results = _run(compiled, tensors)
                if on_cpu:
                    assert (_run(native, tensors) is None) == (results is None), call
                if results is None:
                    continue
                if on_cpu:
                    assert_same_bits(_run(native, tensors), results, str(call))
                difference = _find_difference(call, tensors, results)
                if difference and route == "decomposed":
                    difference = _find_difference(_decompose(call), tensors, results)
                if difference:
                    self.faults.append(f"{route} {call}, after {change.__name__}: {difference}")
                else:
                    self.right += 1

    def check_errors(self, op, route):
        """Compiles the op's bad samples, on them and on zeros, which may be good."""
        for bad in op.error_inputs("cpu") if op.error_inputs_func else ():
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                call = Call(op, bad.sample_input)
                # Copies of overlapping tensors are good ones.
                if not call.inputs or call.run_eagerly(call.inputs) is not None:
                    continue
                print(route, call, flush=True)
                for examples in (call.inputs, list(map(torch.zeros_like, call.inputs))):
                    try:
                        compiled = _compile(call, examples, route, "reference")
                    except bad.error_type:
                        continue
                    if compiled is not None and _run(compiled, call.inputs) is not None:
                        self.faults.append(f"{route} {call}: PyTorch raises {bad.error_regex!r}")
