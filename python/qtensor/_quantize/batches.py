"""Reads and checks the calibration data."""

import inspect
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from torch import nn

from .._batch import Batch, check_values, refuse_lone_batch
from .._capture.exporter import name_positions
from .._capture.guards import FailedGuard
from .._capture.places import summarize
from .labels import find_inputs


def read_batches(model: nn.Module, batches: Iterable[Any]) -> tuple[Batch, Iterator[Batch]]:
    """Returns the first batch, and an iterator over all of them that checks each."""
    refuse_lone_batch(batches)
    rest = iter(batches)
    if not (head := list(itertools.islice(rest, 1))):
        raise ValueError("there is no calibration data: batches is empty")
    select = find_inputs(model, *head)
    checked = _check_each(Batch.read(model, select(own)) for own in itertools.chain(head, rest))
    # An export takes what it was given by position in either way, but a keyword only as that.
    parameters = name_positions(inspect.signature(model.forward))
    ordered = (batch.by_position(parameters) for batch in checked)
    first = next(ordered)
    return first, itertools.chain([first], ordered)


def _check_each(batches: Iterable[Batch]) -> Iterator[Batch]:
    expected = None
    for index, batch in enumerate(batches):
        check_values(batch.tensors, f"calibration batch {index}")
        form = {label: f"{x.dim()}-D {x.dtype}" for label, x in batch.tensors.items()}
        expected = expected or form
        if form != expected:
            raise TypeError(f"calibration batch {index} has {form}, but batch 0 has {expected}")
        yield batch


def run_batch(model: nn.Module, batch: Batch, index: int) -> Any:
    name = f"calibration batch {index}"
    try:
        return batch.run(model)
    except TypeError as error:
        hint = "a batch holds the model's arguments, in order or by name, and then any labels"
        raise TypeError(f"{name} does not suit the model: {summarize(error)}; {hint}") from error
    except FailedGuard as error:
        raise ValueError(
            f"{name} does not fit the export of batch 0, which needs {error.condition}"
        ) from None
    except (AssertionError, IndexError, RuntimeError) as error:
        raise ValueError(f"the model fails on {name}: {summarize(error)}") from error
