"""The tensors that PyTorch computes while a graph is read, and how they reach the importer."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch.utils.weak import WeakTensorKeyDictionary

from .._compiler import Constant, Importer, Symbolic
from .places import Place

_ROUNDINGS = ("aten::round", "aten::floor", "aten::ceil", "aten::trunc")
# The dtypes that reach the importer as they are. Doubles hold the rest.
_STORED_DTYPES = (
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
)


def is_wrapper(value: object) -> bool:
    """Whether `value` is a tensor subclass that wraps others, as weights of torchao do."""
    return isinstance(value, torch.Tensor) and hasattr(value, "__tensor_flatten__")


def scalar_type(dtype: torch.dtype) -> int:
    return int(torch.ops.prim.dtype(torch.empty(0, dtype=dtype)))


def _as_vector(factor: object) -> torch.Tensor | None:
    """Returns the magnitudes of a number, a vector, or a tensor with a number for each group."""
    if not isinstance(factor, int | float | torch.Tensor):
        return None
    values = torch.as_tensor(factor, dtype=torch.float64)
    is_vector = values.numel() == max(values.shape, default=1)
    return values.abs().flatten() if is_vector or values.shape[-1] == 1 else None


class Steps:
    """Guesses the eps of weights that are quantized in plain arithmetic.

    A guess is a vector, which the importer checks against the values before it relies on it.
    """

    def __init__(self) -> None:
        self._guesses = WeakTensorKeyDictionary()

    def of(self, value: object) -> torch.Tensor | None:
        if not isinstance(value, torch.Tensor) or value.dtype == torch.bool:
            return None
        if not value.is_floating_point():
            return torch.ones(1, dtype=torch.float64)
        guess: torch.Tensor | None = self._guesses.get(value)
        return guess

    def record(self, op: str, arguments: Sequence[Any], result: torch.Tensor) -> None:
        self._guesses[result] = self._guess(op.removesuffix("_"), arguments, result)

    def _guess(
        self, op: str, arguments: Sequence[Any], result: torch.Tensor
    ) -> torch.Tensor | None:
        if op in _ROUNDINGS:
            return torch.ones(1, dtype=torch.float64)
        if op in ("aten::mul", "aten::div"):
            pairs = [arguments[:2]] if op == "aten::div" else [arguments[:2], arguments[1::-1]]
            pairs = [pair for pair in pairs if isinstance(pair[0], torch.Tensor)]
            for operand, factor in sorted(pairs, key=lambda pair: -pair[0].numel()):
                steps, scales = self.of(operand), _as_vector(factor)
                if steps is None or scales is None or len({len(steps), len(scales)} - {1}) > 1:
                    continue
                return steps / scales if op == "aten::div" else steps * scales
        for argument in arguments:
            if (steps := self.of(argument)) is not None and argument.numel() == result.numel():
                return steps
        return None


class Constants:
    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self.steps = Steps()
        self._state: WeakSet[torch.UntypedStorage] = WeakSet()
        # Memory that the importer has taken over, because an imported op writes to it.
        self._surrendered: dict[torch.UntypedStorage, Symbolic] = {}

    def add_state(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns a copy of a parameter or buffer: some ops write without declaring it."""
        copy = tensor.detach().as_subclass(torch.Tensor).to("cpu", copy=True)
        self._state.add(copy.untyped_storage())
        return copy

    def is_state(self, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.untyped_storage() in self._state

    def is_plain(self, value: object) -> bool:
        """Whether `value` is a tensor that may be written to, and has no eps to lose by that."""
        if not isinstance(value, torch.Tensor) or self.is_state(value):
            return False
        return not value.is_floating_point() or self.steps.of(value) is None

    def is_known(self, value: object) -> bool:
        """Whether PyTorch can compute with `value`."""
        if isinstance(value, torch.Tensor):
            return value.untyped_storage() not in self._surrendered
        if isinstance(value, list | tuple):
            return all(map(self.is_known, value))
        return not isinstance(value, Symbolic | Constant)

    def surrender(self, tensor: torch.Tensor, place: Place) -> None:
        """Makes the memory of `tensor` the importer's, for all of its views from now on."""
        memory = tensor.untyped_storage()
        if memory not in self._surrendered:
            reals = tensor.new_empty(0, dtype=tensor.dtype.to_real())
            flat = self.to_importer(reals.set_(memory), place)
            self._surrendered[memory] = self._importer.add_variable(flat, place)

    def to_importer(self, value: Any, place: Place) -> Any:
        if isinstance(value, list | tuple):
            return [self.to_importer(item, place) for item in value]
        if isinstance(value, torch.dtype):
            return scalar_type(value)
        if not isinstance(value, torch.Tensor):
            return value
        if (value.is_conj() or value.is_neg()) and not self.is_known(value):
            return self._importer.error(
                "this reads a conjugate view after a write to its base", place
            )
        if value.is_complex():
            pairs = self.to_importer(torch.view_as_real(value.resolve_conj()), place)
            return self._importer.convert("aten::view_as_complex", [pairs], place)
        if (flat := self._surrendered.get(value.untyped_storage())) is not None:
            view = [list(value.shape), list(value.stride()), value.storage_offset()]
            return self._importer.convert("aten::as_strided", [flat, *view], place)
        steps = self.steps.of(value)
        stored = value if value.dtype in _STORED_DTYPES else value.to(torch.float64)
        return self._importer.constant(
            # Unlike `numpy()`, DLPack leaves the tensor resizable, as an observer needs.
            stored.detach().as_subclass(torch.Tensor).resolve_neg().contiguous(),
            scalar_type(value.dtype),
            [] if steps is None else steps.tolist(),
        )
