"""Follows a case with torch's CUDA tensors, on a stream of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

import qtensor as qt
from bench.cuda.device import cases
from bench.cuda.device.timing import DEVICE


def follow(model: qt.CompiledModel, steps: Sequence[cases.Step]) -> str | None:
    with torch.cuda.stream(torch.cuda.Stream()):
        return cases.follow(model, steps, _invoke)


def _invoke(method: Callable[..., Any], step: cases.Step) -> Any:
    arguments, keywords = cases.map_leaves(_upload, (step.arguments, step.keywords))
    return cases.map_leaves(_download, method(*arguments, **keywords))


def _upload(leaf: Any) -> Any:
    return torch.from_numpy(leaf.copy()).to(DEVICE) if isinstance(leaf, np.ndarray) else leaf


def _download(leaf: Any) -> Any:
    return leaf.cpu().numpy() if isinstance(leaf, torch.Tensor) else leaf
