"""Holds an exported model against the eager one, since the exporter drops what it cannot follow."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import fx, nn
from torch.overrides import BaseTorchFunctionMode
from torch.utils import _pytree as pytree

from .._batch import Batch
from .._capture.copying import copy_for_eval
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


def _agree(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> bool:
    return len(actual) == len(expected) and all(map(_is_close, actual, expected))


def _vary(x: torch.Tensor) -> torch.Tensor:
    """Returns other values of the same kind. A mask keeps its pattern."""
    if x.dim() and len(x.unique()) > 2:
        x = x.roll(1, -1)
    return x * 0.75 if x.is_floating_point() else x


class Reference:
    """A copy of a model in eval mode, with its results. Making one refuses a model with state."""

    def __init__(self, model: nn.Module, batch: Batch) -> None:
        self.model = copy_for_eval(model)

        def call(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            given = iter(tensors)
            return _run(self.model, batch.map(lambda _: next(given)))

        eager = EagerModel(self.model, call, list(batch.tensors.values()))
        self.refuse_data_sizes = eager.refuse_data_sizes
        # As by filling a cache, which may suit only these sizes.
        self.has_changed = bool(eager.changed)
        self.has_switched = eager.has_switched
        self._batch = batch
        self._trials = {"calibration batch 0": (batch, eager.result)}
        varied = batch.map(_vary)
        # The model may not take these values.
        with contextlib.suppress(Exception):
            self._trials["other values than those of batch 0"] = varied, _run(self.model, varied)

    def check(self, exported: nn.Module) -> None:
        for name, (batch, expected) in self._trials.items():
            if not _agree(_run(exported, batch), expected):
                raise CompileError(
                    f"{place_of_function(self.model.forward).prefix}error: what PyTorch exports of "
                    f"the model does not agree with the model on {name}; it may compute outside of "
                    "PyTorch, share memory through .data, or act otherwise when it is exported"
                )

    def find_wrong_ones(self, exported: fx.GraphModule) -> list[tuple[int, int]]:
        """Returns each input and open axis for whose size of 1 the export is wrong.

        The exporter takes an open axis to be at least 2, and keeps no guard for that.
        """
        leaves, spec = pytree.tree_flatten(tuple(self._batch))
        # The axes that have the same place and size are taken for one, such as the length.
        groups: dict[tuple[int, int], list[int]] = defaultdict(list)
        for number, node in enumerate(exported.graph.find_nodes(op="placeholder")):
            for axis, size in enumerate(getattr(node.meta["val"], "shape", ())):
                if isinstance(size, torch.SymInt) and size.node.expr.free_symbols:
                    groups[axis, leaves[number].shape[axis]].append(number)
        wrong = []
        for (axis, _), numbers in groups.items():
            cut = [x.narrow(axis, 0, 1) if i in numbers else x for i, x in enumerate(leaves)]
            if self._is_wrong(exported, Batch(*pytree.tree_unflatten(cut, spec))):
                wrong += [(number, axis) for number in numbers]
        return wrong

    def _is_wrong(self, exported: nn.Module, batch: Batch) -> bool:
        actual = None
        with contextlib.suppress(Exception):
            actual = _run(exported, batch)
            return not _agree(actual, _run(self.model, batch))
        # It is right to refuse what the model takes, but not the other way around.
        return actual is not None
