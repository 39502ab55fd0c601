"""An encoder's calibration data, and the short batch with which it is probed and exported."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..._batch import check_values, refuse_lone_batch
from ..._quantize.labels import find_inputs
from .._step import takes
from .layout import MASK, TOKEN_TYPES

Tensors = dict[str, Tensor]

_RANDOM_SHAPE, _TRIAL_PADDING = (2, 24), 5
# A trial of text has about this many tokens, if there is a choice.
_TRIAL_LENGTH = 64


def reads_text(model: PreTrainedModel) -> bool:
    return bool(model.main_input_name == "input_ids")


def _widen(x: Tensor) -> Tensor:
    if x.is_floating_point():
        return x.detach().float()
    return x if x.dtype == torch.bool else x.long()


def _add_usual_inputs(model: PreTrainedModel, batch: Tensors) -> Tensors:
    """Later calls may have a mask or pairs of texts, even if calibration has none."""
    main = batch[model.main_input_name]
    if MASK in batch:
        batch[MASK] = batch[MASK].long()
    elif main.dim() == 2 and takes(model, MASK):
        batch[MASK] = torch.ones(main.shape, dtype=torch.int64)
    has_types = getattr(model.config, "type_vocab_size", 0) > 0 and takes(model, TOKEN_TYPES)
    if reads_text(model) and has_types and TOKEN_TYPES not in batch:
        batch[TOKEN_TYPES] = torch.zeros_like(main)
    return batch


def select_tensors(model: PreTrainedModel, batch: Any) -> Tensors:
    given = batch if isinstance(batch, Mapping) else {model.main_input_name: batch}
    return {key: _widen(x) for key, x in given.items() if isinstance(x, Tensor)}


def _read_tensors(model: PreTrainedModel, batch: Any, name: str) -> Tensors:
    main, tensors = model.main_input_name, select_tensors(model, batch)
    if main not in tensors or tensors[main].dim() < 2:
        raise TypeError(
            f"{name} must be a torch tensor of {main} with a batch axis, or a mapping that has "
            "one, as a tokenizer or a processor gives for return_tensors='pt'"
        )
    return _add_usual_inputs(model, {main: tensors[main]} | tensors)


def list_batches(batches: Iterable[Any]) -> list[Any]:
    refuse_lone_batch(batches)
    return list(batches)


def read_batches(model: PreTrainedModel, batches: Iterable[Any]) -> list[Tensors]:
    """Returns batches with the same inputs, the main one first, and no labels."""
    read = [_read_tensors(model, x, f"calibration batch {i}") for i, x in enumerate(batches)]
    if not read:
        raise ValueError("there is no calibration data: batches is empty")
    read = list(map(find_inputs(model, read[0]), read))
    forms = [{key: f"{x.dim()}-D {x.dtype}" for key, x in own.items()} for own in read]
    for index, (batch, form) in enumerate(zip(read, forms, strict=True)):
        name = f"calibration batch {index}"
        check_values(batch, name)
        if form != forms[0]:
            raise TypeError(f"{name} has {form}, but batch 0 has {forms[0]}")
        if len({x.shape[:1] for x in batch.values()}) > 1:
            raise ValueError(f"the tensors of {name} must all have the same number of rows")
    return read


def draw_batch(model: PreTrainedModel) -> Tensors:
    """Returns random tokens, of which the second row ends in padding."""
    if not reads_text(model):
        raise ValueError(f"pass batches, which show the shape and range of {model.main_input_name}")
    config = model.config.get_text_config()
    rows, length = _RANDOM_SHAPE
    length = min(length, getattr(config, "max_position_embeddings", 2 * length) // 2)
    # The first ids tend to have meanings of their own.
    low, high = config.vocab_size // 8, config.vocab_size // 2
    ids = torch.randint(low, high, (rows, length), generator=torch.Generator().manual_seed(0))
    if isinstance(end := getattr(config, "eos_token_id", None), int) and end < config.vocab_size:
        # A model may read its result off this token, so each row has one ahead of the padding.
        ids[:, min(_find_padding(length), length) - 1] = end
    return _pad_last_row(model, _add_usual_inputs(model, {"input_ids": ids}))


def _find_padding(length: int) -> int:
    return max(length - _TRIAL_PADDING, 2)


def _pad_last_row(model: PreTrainedModel, batch: Tensors) -> Tensors:
    """Padding shows whether the model needs its mask, or finds one from the ids."""
    if MASK not in batch or not batch[MASK].all():
        return batch
    batch = {name: x.clone() for name, x in batch.items()}
    start = _find_padding(batch[MASK].shape[-1])
    batch[MASK][-1, ..., start:] = 0
    if reads_text(model) and (pad := getattr(model.config, "pad_token_id", None)) is not None:
        batch["input_ids"][-1, ..., start:] = pad
    return batch


def make_trial(model: PreTrainedModel, batches: list[Tensors]) -> Tensors:
    """Returns two rows of a batch. The exporter would fix an axis of size 1."""
    main = model.main_input_name
    # The shortest sound or the smallest image is the quickest, but a text must not be too short.
    least = _TRIAL_LENGTH if reads_text(model) else 0
    batch = min(batches, key=lambda own: abs(own[main][0].numel() - least))
    return _pad_last_row(model, {name: x[[0, -1]] for name, x in batch.items()})
