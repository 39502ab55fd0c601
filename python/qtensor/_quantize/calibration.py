"""Reads and checks the calibration data, and shows it to the observers."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from .._batch import Batch, check_values
from .graph import module_of
from .torchao import pt2e


class _NotFinite(Exception):
    """Holds the name of the module that was about to read such a value."""


def read_batches(model: nn.Module, batches: Iterable[Any]) -> tuple[Batch, Iterator[Batch]]:
    """Returns the first batch, and an iterator over all of them that checks each."""
    if isinstance(batches, torch.Tensor | np.ndarray | Mapping):
        raise TypeError("batches must be an iterable of batches; for a single one, pass [batch]")
    checked = _check_each(Batch.read(model, batch) for batch in batches)
    first = next(checked, None)
    if first is None:
        raise ValueError("there is no calibration data: batches is empty")
    return first, itertools.chain([first], checked)


def _check_each(batches: Iterable[Batch]) -> Iterator[Batch]:
    expected = None
    for index, batch in enumerate(batches):
        check_values(batch.tensors, f"calibration batch {index}")
        form = {label: f"{x.dim()}-D {x.dtype}" for label, x in batch.tensors.items()}
        expected = expected or form
        if form != expected:
            raise TypeError(f"calibration batch {index} has {form}, but batch 0 has {expected}")
        yield batch


def _require_finite(observer: nn.Module, reader: str) -> None:
    def check(_: nn.Module, arguments: tuple[torch.Tensor]) -> None:
        if not torch.stack(arguments[0].aminmax()).isfinite().all():
            raise _NotFinite(reader)

    observer.register_forward_pre_hook(check)


def run_batch(model: nn.Module, batch: Batch, index: int) -> Any:
    name = f"calibration batch {index}"
    try:
        return batch.run(model)
    except _NotFinite as error:
        what = f"the input or the weights of module {error.args[0] or '(model)'}"
        raise ValueError(f"on {name}, {what} are not finite") from None
    except TypeError as error:
        hint = "a batch holds the model's arguments, and no labels"
        raise TypeError(f"{name} does not suit the model: {error}; {hint}") from error
    except (AssertionError, IndexError, RuntimeError) as error:
        raise ValueError(f"the model fails on {name}: {error}") from error


def calibrate(
    observed: fx.GraphModule, batches: Iterable[Batch], on_batch: Callable[[], None]
) -> None:
    for node in observed.graph.find_nodes(op="call_module"):
        if isinstance(observer := observed.get_submodule(node.target), pt2e.ObserverBase):
            _require_finite(observer, module_of(min(node.users)))
    for index, batch in enumerate(batches):
        run_batch(observed, batch, index)
        on_batch()
