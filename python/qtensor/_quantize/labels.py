"""Tells a model's inputs from the labels, and whatever else a DataLoader yields beside them."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from .._batch import Batch
from .._capture.copying import copy_for_eval
from .._capture.examples import takes
from .._capture.lock import exclusive_capture

# Gives the part of a batch that holds the model's inputs.
Selection = Callable[[Any], Any]

_LABEL_KEYS = {"label", "labels", "target", "targets", "y", "start_positions", "end_positions"}


class _Choice(NamedTuple):
    select: Selection
    # Whether what it leaves out is named as labels are.
    drops_labels: bool = False


def _holds_arrays(value: object) -> bool:
    return any(isinstance(x, torch.Tensor | np.ndarray) for x in pytree.tree_leaves(value))


def _omit(keys: set[str], batch: Any) -> Any:
    return (
        {k: v for k, v in batch.items() if k not in keys} if isinstance(batch, Mapping) else batch
    )


def _drop_last(count: int, batch: Any) -> Any:
    return batch[:-count] if count and isinstance(batch, tuple | list) else batch


def _choose_keys(signature: inspect.Signature, batch: Mapping[str, Any]) -> Iterator[_Choice]:
    parameters = signature.parameters
    if any(own.kind is own.VAR_KEYWORD for own in parameters.values()):
        # A column of texts or of file names would be compiled in.
        others = {k for k, v in batch.items() if isinstance(v, list) and not _holds_arrays(v)}
    else:
        others = set(batch)
    others -= parameters.keys()
    labels = _LABEL_KEYS & batch.keys()
    if others == batch.keys():
        # The model takes either the whole mapping, or its only tensor that is no label.
        yield _Choice(lambda own: own)
        if len(keys := [k for k in batch if k not in labels and _holds_arrays(batch[k])]) == 1:
            yield _Choice(lambda own: (own[keys[0]],))
        return
    yield _Choice(partial(_omit, others))
    if labels - others:
        yield _Choice(partial(_omit, others | labels), drops_labels=True)


def _list_choices(signature: inspect.Signature, batch: Any) -> Iterator[_Choice]:
    """Yields what may be the inputs, the most first."""
    if isinstance(batch, Mapping):
        yield from _choose_keys(signature, batch)
    elif isinstance(batch, tuple | list) and batch:
        for count in range(len(batch), 0, -1):
            if takes(signature, *batch[:count]):
                yield _Choice(partial(_drop_last, len(batch) - count))
        if isinstance(batch[0], Mapping):
            for inner, drops_labels in _choose_keys(signature, batch[0]):
                yield _Choice(partial(lambda inner, own: inner(own[0]), inner), drops_labels)


def _lacks_only_a_loss(bare: list[torch.Tensor], full: list[torch.Tensor], is_named: bool) -> bool:
    lacking = [x for x in full if not any(map(x.equal, bare))]
    if any(x.dim() for x in lacking):
        return False
    # An input such as a mask of ones may make no difference on this batch, and yet on others.
    return is_named or (bool(lacking) and any(x.dim() for x in bare))


def find_inputs(model: nn.Module, batch: Any) -> Selection:
    """Selects the most that the model runs on, less what it needs only for a loss."""
    choices = list(_list_choices(inspect.signature(model.forward), batch))
    if len(choices) < 2:
        return choices[0].select if choices else lambda own: own
    twin = copy_for_eval(model)
    chosen, full = choices[0], None
    for choice in choices:
        results = None
        with contextlib.suppress(Exception), exclusive_capture(), torch.no_grad():
            leaves = pytree.tree_leaves(Batch.read(model, choice.select(batch)).run(twin))
            results = [x for x in leaves if isinstance(x, torch.Tensor)]
        if full is not None and not (
            results is not None and _lacks_only_a_loss(results, full, choice.drops_labels)
        ):
            break
        if results is not None:
            chosen, full = choice, results
    return chosen.select
