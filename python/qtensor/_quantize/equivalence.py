"""Holds an exported model against the eager one, since the exporter drops what it cannot follow."""

import contextlib
from collections.abc import Sequence

import torch
from torch import nn
from torch.overrides import BaseTorchFunctionMode
from torch.utils import _pytree as pytree

from .._batch import Batch
from .._capture.copying import copy_model
from .._capture.eager import EagerModel
from .._capture.places import place_of_function
from .._errors import CompileError
from .batches import run_batch

# The two run the same ops, and so differ by far less than this share of a result's largest value.
_TOLERANCE = 1e-4


def _run(model: nn.Module, batch: Batch) -> list[torch.Tensor]:
    # Any function mode turns off fused attention, which gives other values for padding.
    with torch.random.fork_rng(devices=[]), BaseTorchFunctionMode():
        leaves = pytree.tree_leaves(run_batch(model, batch, 0))
    return [x.clone() for x in leaves if isinstance(x, torch.Tensor)]


def _is_close(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if not expected.is_floating_point() or not expected.numel():
        return torch.equal(actual, expected)
    limit = _TOLERANCE * float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(actual, expected, rtol=0, atol=limit, equal_nan=True)


def _vary(x: torch.Tensor) -> torch.Tensor:
    """Returns other values of the same kind. A mask keeps its pattern."""
    if x.dim() and len(x.unique()) > 2:
        x = x.roll(1, -1)
    return x * 0.75 if x.is_floating_point() else x


class Reference:
    """A copy of a model in eval mode, with its results. Making one refuses a model with state."""

    def __init__(self, model: nn.Module, batch: Batch) -> None:
        self.model = copy_model(model)
        self.model.eval()  # A model that overrides `train` may return nothing.

        def call(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            given = iter(tensors)
            return _run(self.model, batch.map(lambda _: next(given)))

        eager = EagerModel(self.model, call, list(batch.tensors.values()))
        # As by filling a cache, which may suit only these sizes.
        self.has_changed = bool(eager.changed)
        self._trials = {"calibration batch 0": (batch, eager.result)}
        varied = batch.map(_vary)
        # The model may not take these values.
        with contextlib.suppress(Exception):
            self._trials["other values than those of batch 0"] = varied, _run(self.model, varied)

    def check(self, exported: nn.Module) -> None:
        for name, (batch, expected) in self._trials.items():
            actual = _run(exported, batch)
            if len(actual) != len(expected) or not all(map(_is_close, actual, expected)):
                raise CompileError(
                    f"{place_of_function(self.model.forward).prefix}error: what PyTorch exports of "
                    f"the model does not agree with the model on {name}; it may compute outside of "
                    "PyTorch, share memory through .data, or act otherwise when it is exported"
                )
