"""The inputs with which a step is exported, checked and calibrated."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedModel

from .._batch import check_values, refuse_lone_batch, widen_halves
from ._losses import shift_labels
from ._step import Inputs, takes

# The rows and the tokens of the text that a model writes for its own calibration. A little shows
# which channels are large, while weights in groups are rounded against a covariance.
_SAMPLE_SHAPE, _SAMPLE_SHAPE_FOR_GROUPS = (8, 128), (16, 256)
# Writing and calibrating take too long for a model with more weights than this.
_MOST_SAMPLING_WEIGHTS = 400_000_000
# The most tokens that a decoder writes for a batch that has none.
_ANSWER_LENGTH = 64
# The size of the trial. No two axes are equal, or the export could take one for the other.
_TRIAL_LENGTH, _TRIAL_PADDING, _TRIAL_SOURCE = 7, 2, 9


@contextlib.contextmanager
def _seeded() -> Iterator[None]:
    """Leaves the caller's random numbers alone. `torch.manual_seed` would seed each GPU too."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def _draw_ids(model: PreTrainedModel, *shape: int) -> Tensor:
    """Leaves out the first ids, which tend to have meanings of their own."""
    size = model.config.get_text_config(decoder=True).vocab_size
    return torch.randint(size // 8, size // 2, shape)


def _make_source_mask(model: PreTrainedModel, source: Tensor) -> Tensor | None:
    """That of a sound runs along its frames, which is its longest axis."""
    if not takes(model, "attention_mask"):
        return None
    return torch.ones(len(source), max(source.shape[1:]), dtype=torch.int64)


def _find_feature_shape(model: PreTrainedModel) -> tuple[int, ...]:
    """Returns that of a spectrogram which fills the encoder's positions."""
    bins, positions = (
        getattr(model.config, name, None) for name in ("num_mel_bins", "max_source_positions")
    )
    if model.main_input_name != "input_features" or not bins or not positions:
        raise ValueError(f"pass batches, which show the shape of {model.main_input_name}")
    strides = [x.stride[0] for x in model.get_encoder().modules() if isinstance(x, nn.Conv1d)]
    return bins, positions * math.prod(strides)


def _make_source(model: PreTrainedModel, batches: list[Inputs] | None) -> list[Tensor | None]:
    if not model.config.is_encoder_decoder:
        return []
    if model.main_input_name == "input_ids":
        source = _draw_ids(model, 2, _TRIAL_SOURCE)
        if (mask := _make_source_mask(model, source)) is not None:
            mask[1, -_TRIAL_PADDING:] = 0
        return [source, mask]
    if batches:
        return [x if x is None else x[[0, -1]] for x in (batches[0].source, batches[0].source_mask)]
    source = torch.randn(2, *_find_feature_shape(model))
    return [source, _make_source_mask(model, source)]


def make_trial(model: PreTrainedModel, batches: list[Inputs] | None) -> Inputs:
    """Returns a first step of two short rows, of which the first has left padding."""
    with _seeded():
        ids = _draw_ids(model, 2, _TRIAL_LENGTH)
        mask = torch.ones_like(ids)
        mask[0, :_TRIAL_PADDING] = 0
        return Inputs.of(ids, mask, *_make_source(model, batches))


def make_example(trial: Inputs) -> Inputs:
    """Returns a later step of `trial`, whose axes all have different sizes."""
    return trial._replace(
        input_ids=trial.input_ids[:, 3:],
        position_ids=trial.position_ids[:, 3:],
        logits_to_keep=torch.ones(2, 5, dtype=torch.int64),
        past=trial.input_ids[:, :3],
    )


def _find_decoder_ids(model: PreTrainedModel, batch: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
    """Returns the ids and their mask."""
    if "decoder_input_ids" in batch:
        ids = batch["decoder_input_ids"]
        return ids, batch.get("decoder_attention_mask", torch.ones_like(ids))
    if "labels" in batch:
        return shift_labels(model, batch["labels"]), batch["labels"] >= 0
    given = {x: batch[x] for x in (model.main_input_name, "attention_mask") if x in batch}
    with _seeded():
        ids, *_ = model.generate(
            **given, max_new_tokens=_ANSWER_LENGTH, return_dict_in_generate=True
        ).values()
    return ids, torch.ones_like(ids)


def _read_batch(model: PreTrainedModel, batch: Any, name: str) -> Inputs:
    main = model.main_input_name
    given = batch if isinstance(batch, Mapping) else {main: batch}
    tensors = {key: widen_halves(x) for key, x in given.items() if isinstance(x, Tensor)}
    if main not in tensors or tensors[main].dim() < 2:
        raise TypeError(
            f"{name} must be a torch tensor of {main} with a batch axis, or a mapping that has one"
        )
    check_values(tensors, name)
    first, mask = tensors[main], tensors.get("attention_mask")
    if not model.config.is_encoder_decoder:
        return Inputs.of(first.long(), (torch.ones_like(first) if mask is None else mask).long())
    ones = _make_source_mask(model, first)
    source = first if first.is_floating_point() else first.long()
    ids, decoder_mask = _find_decoder_ids(model, tensors)
    mask = ones if ones is None or mask is None else mask.long()
    return Inputs.of(ids.long(), decoder_mask.long(), source, mask)


def read_batches(model: PreTrainedModel, batches: Iterable[Any]) -> list[Inputs]:
    refuse_lone_batch(batches)
    read = [_read_batch(model, x, f"calibration batch {index}") for index, x in enumerate(batches)]
    if not read:
        raise ValueError("there is no calibration data: batches is empty")
    return read


def sample_batches(
    model: PreTrainedModel, max_length: int, has_groups: bool
) -> list[Inputs] | None:
    """Returns text that a small decoder writes itself, with each row from a random token."""
    if model.config.is_encoder_decoder or model.num_parameters() > _MOST_SAMPLING_WEIGHTS:
        return None
    count, length = _SAMPLE_SHAPE_FOR_GROUPS if has_groups else _SAMPLE_SHAPE
    # An export takes the cache to hold two tokens, which may count against the model's limit.
    length = min(length, max(max_length - 2, 2))
    # The model's own settings may narrow the choice of tokens, or stop early.
    model.generation_config = GenerationConfig(do_sample=True, top_k=0, max_length=length)
    with _seeded():
        first = _draw_ids(model, count, 1)
        ids = model.generate(first, attention_mask=torch.ones_like(first), use_cache=True)
    return [Inputs.of(rows, torch.ones_like(rows)) for rows in ids.split(2)]
