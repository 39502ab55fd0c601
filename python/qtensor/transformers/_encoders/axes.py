"""Finds which axes of an encoder's inputs are dynamic, and their bounds."""

from torch import nn
from transformers import PreTrainedModel

from .._preparing import choose_max_length, freeze_rotaries
from .batches import Tensors, reads_text
from .layout import BATCH, LENGTH, MASK

Shape = list[int | str]

# That is a minute at 16 kHz.
_MOST_SAMPLES = 960_000
# Any other axis may be this many times as long as in calibration.
_HEADROOM = 2


def _list_sizes(batches: list[Tensors], name: str) -> list[list[int]]:
    """Returns the sizes of each axis, in all of the batches."""
    return [list(sizes) for sizes in zip(*(own[name].shape for own in batches), strict=True)]


def _shape_main_input(model: PreTrainedModel, batches: list[Tensors]) -> Shape:
    _, *axes = _list_sizes(batches, model.main_input_name)
    shape: Shape = [sizes[0] for sizes in axes]
    varying = [axis for axis, sizes in enumerate(axes) if len(set(sizes)) > 1]
    if reads_text(model) or len(axes) == 1:
        varying = sorted({*varying, len(axes) - 1})
    elif len(axes) == 2 and not varying and MASK in batches[0]:
        varying = [axis for axis in (0, 1) if axes[axis] == _list_sizes(batches, MASK)[-1]][:1]
    elif len(axes) > 2 and varying and varying[-1] >= len(axes) - 2:
        # Images that differ in one side will differ in the other too.
        shape[-2:] = "height", "width"
        varying = [axis for axis in varying if axis < len(axes) - 2]
    for axis in varying:
        shape[axis] = LENGTH if axis == varying[-1] else f"axis_{axis + 1}"
    return [BATCH, *shape]


def find_shapes(model: PreTrainedModel, batches: list[Tensors]) -> dict[str, Shape]:
    """An axis of another input is that of the main input whose sizes it has in every batch."""
    main, *others = batches[0]
    shapes = {main: _shape_main_input(model, batches)}
    for name in others:
        free = list(zip(shapes[main], _list_sizes(batches, main), strict=True))[1:]
        shape: Shape = []
        for axis, sizes in reversed(list(enumerate(_list_sizes(batches, name)))[1:]):
            if match := next((own for own in reversed(free) if own[1] == sizes), None):
                free.remove(match)
                shape.insert(0, match[0])
            else:
                shape.insert(0, f"{name}_{axis}" if len(set(sizes)) > 1 else sizes[0])
        shapes[name] = [BATCH, *shape]
    return shapes


def count_positions(model: PreTrainedModel) -> int | None:
    """Returns the most tokens that a table of positions has room for, if the model has one."""
    count = getattr(model.config, "max_position_embeddings", None)
    for name, table in model.named_modules():
        if isinstance(table, nn.Embedding) and table.num_embeddings == count and "pos" in name:
            # A table with a row for padding counts its positions from the next row.
            return table.num_embeddings - (
                0 if table.padding_idx is None else table.padding_idx + 1
            )
    return None


def _bound_text(model: PreTrainedModel, wanted: int | None) -> int:
    length, limit = choose_max_length(model, wanted, freeze_rotaries(model)), count_positions(model)
    return min(length, limit or length)


def find_bounds(
    model: PreTrainedModel,
    batches: list[Tensors] | None,
    shapes: dict[str, Shape],
    max_length: int | None,
) -> dict[str, int]:
    """Returns those of all dynamic axes but the batch."""
    largest: dict[str, int] = {LENGTH: 0} if batches is None else {}
    for name, shape in shapes.items() if batches else ():
        for axis, sizes in zip(shape[1:], _list_sizes(batches or [], name)[1:], strict=True):
            if isinstance(axis, str):
                largest[axis] = max(sizes)
    side = max(largest.get("height", 0), largest.get("width", 0))
    is_waveform = len(shapes[model.main_input_name]) == 2
    bounds = {}
    for axis, size in largest.items():
        if axis == LENGTH and reads_text(model):
            bounds[axis] = _bound_text(model, max_length)
        elif axis == LENGTH and is_waveform:
            bounds[axis] = max_length or max(size, _MOST_SAMPLES)
        else:
            bounds[axis] = max_length or _HEADROOM * (side if axis in ("height", "width") else size)
        if size > bounds[axis]:
            raise ValueError(
                f"a calibration batch has a {axis} of {size}, but the most is {bounds[axis]}; "
                "truncate it, or raise max_length if the model takes more"
            )
    return bounds
