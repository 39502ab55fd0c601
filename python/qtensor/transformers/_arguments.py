"""Reads the arguments of a stand-in's call, and packs its results."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers.utils import ModelOutput

from ._context import Integers


def to_array(x: Any, name: str) -> NDArray[Any]:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a torch tensor, but is a {type(x).__name__}")
    wanted = torch.float32 if x.is_floating_point() else torch.int64
    return (x if x.dtype is wanted else x.to(wanted)).numpy(force=True)


def to_cpu(x: Any) -> Any:
    return x.cpu() if isinstance(x, Tensor) else x


def to_ids(x: Any, name: str) -> Integers:
    ids = to_array(x, name)
    if ids.ndim != 2 or ids.dtype != np.int64 or not ids.size:
        raise ValueError(
            f"{name} must be integers of shape (batch, length), and not empty, but is {x.dtype} of "
            f"shape {ids.shape}"
        )
    return ids


def to_mask(x: Any, name: str) -> Integers | None:
    return None if x is None else (to_array(x, name) != 0).astype(np.int64)


def refuse_others(keywords: Mapping[str, Any]) -> None:
    """`keywords` are those that no entry takes. They may only be turned off."""
    for name, value in keywords.items():
        if value is not None and value is not False:
            raise ValueError(f"a compiled model does not support {name}")


def refuse_packed(positions: Tensor | None) -> None:
    """With no mask and no cache, the library starts another sequence wherever positions jump."""
    if positions is not None and (np.diff(to_ids(positions, "position_ids")) != 1).any():
        raise ValueError(
            "a compiled model does not support packed sequences; give each a row, or for one "
            "sequence with these position_ids, pass its attention_mask"
        )


def read_kept(wanted: int | Tensor, length: int) -> tuple[Integers, Any]:
    """Returns the positions that `logits_to_keep` asks for, and an index that orders their logits.

    The positions ascend, and the index is None if they need none.
    """
    if isinstance(wanted, int):
        return np.arange(*slice(-wanted, None).indices(length)), None
    if isinstance(wanted, Tensor) and wanted.dtype == torch.bool and wanted.dim() == 2:
        columns = wanted.any(0)
        return columns.nonzero()[:, 0].numpy(), wanted[:, columns]
    kept, order = torch.arange(length)[wanted].unique(return_inverse=True)
    rows = torch.arange(len(order))[:, None] if order.dim() == 2 else slice(None)
    return kept.numpy(), (rows, order)


def make_output(kind: type[ModelOutput], as_tuple: bool, **fields: Any) -> Any:
    """Skips the constructor, which takes longer than all else that Python does for a token."""
    given = {name: value for name, value in fields.items() if value is not None}
    if as_tuple:
        return tuple(given.values())
    output = OrderedDict.__new__(kind)
    vars(output).update(given)
    for name, value in given.items():
        OrderedDict.__setitem__(output, name, value)
    return output
