"""Spells `x[rows, columns]` with one index into the flattened matrix.

A model of sounds reads and writes its mask of frames that way. The importer would merge the two
indices itself, but cannot bound the result if the number of frames is a formula that is negative
for short inputs. It checks a single index at run time.
"""

from typing import Any

import torch
from torch import fx

from ..._quantize.editing import replace

_ATEN = torch.ops.aten


def _merge(x: Any, indices: Any) -> Any:
    sizes = [_ATEN.sym_size.int(x, axis) for axis in (0, 1)]
    # Looking an index up checks it against its own axis, and makes it count from the start.
    rows, columns = (
        _ATEN.index.Tensor(_ATEN.arange.default(size), [own])
        for size, own in zip(sizes, indices, strict=True)
    )
    return _ATEN.add.Tensor(_ATEN.mul.Tensor(rows, sizes[1]), columns)


def _read(x: Any, indices: Any) -> Any:
    return _ATEN.index.Tensor(_ATEN.reshape.default(x, [-1]), [_merge(x, indices)])


def _write(x: Any, indices: Any, *others: Any) -> Any:
    flat = _ATEN.index_put.default(_ATEN.reshape.default(x, [-1]), [_merge(x, indices)], *others)
    return _ATEN.view_as.default(flat, x)


def _needs_merging(x: Any, indices: Any, *_: Any) -> bool:
    shape = x.meta["val"].shape
    return (
        len(shape) == len(indices) == 2
        and isinstance(shape[1], torch.SymInt)
        and all(own is not None and own.meta["val"].dtype == torch.int64 for own in indices)
    )


def merge_indices(module: fx.GraphModule) -> None:
    for target, function in [(_ATEN.index.Tensor, _read), (_ATEN.index_put.default, _write)]:
        for node in module.graph.find_nodes(op="call_function", target=target):
            if _needs_merging(*node.args):
                replace(node, function, *node.args)
                module.graph.erase_node(node)
    module.recompile()
