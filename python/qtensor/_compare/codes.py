"""Gives a model that takes and gives codes the floats of its source model."""

from collections.abc import Iterable, Iterator

from .. import array as qa
from .._batch import Batch
from .._model import CompiledModel


def to_codes(fast: CompiledModel, batch: Batch) -> Batch:
    """Quantizes the float tensors of `batch`."""
    # In a copy, a tensor that is passed twice is two, which may have different codings.
    batch = batch.copy()
    codings = dict(zip(map(id, fast._entry.flatten(*batch).values()), fast.inputs, strict=True))
    return batch.map(lambda x: codings[id(x)].quantize(x) if x.is_floating_point() else x)


def to_values(
    fast: CompiledModel, results: Iterable[qa.Tensor], expected: Iterable[qa.Tensor]
) -> Iterator[qa.Tensor]:
    """Dequantizes each of `results` whose counterpart is a float."""
    kinds = (x.data.dtype.kind for x in expected)
    for codes, coding in zip(results, fast.outputs, strict=True):
        yield qa.Tensor(coding.dequantize(codes.data)) if next(kinds, "") == "f" else codes
