"""Makes the copy of a model that is exported, and finds the longest context that it takes."""

import contextlib
import itertools
from collections.abc import Iterator

import torch
from torch import nn
from transformers import PreTrainedModel

from .._capture.constants import is_wrapper
from .._capture.copying import copy_for_eval
from .._errors import CompileError
from .._interface.arrays import is_half
from ._experts import check_experts

_DEFAULT_MAX_LENGTH = 4096


def check_model(model: object) -> None:
    if not isinstance(model, PreTrainedModel):
        raise TypeError(
            "the model must be one of transformers, a SentenceTransformer or a CrossEncoder, but "
            f"is a {type(model).__name__}; for any other, use qt.quantize and qt.compile"
        )
    if model._is_stateful:
        raise CompileError(
            f"error: {type(model).__name__} keeps a recurrent state, but only the keys and values "
            "of attention can be cached"
        )
    check_experts(model)
    for name, weight in model.named_parameters():
        if not weight.is_cpu or weight.dtype == torch.float64:
            raise TypeError(
                f"the model must be float32, float16 or bfloat16 on the CPU, but {name!r} is "
                f"{weight.dtype} on {weight.device}; pass model.float().cpu()"
            )


def is_quantized(model: nn.Module) -> bool:
    return any(is_wrapper(x) or not x.is_floating_point() for x in model.parameters())


def copy_modules(model: PreTrainedModel) -> PreTrainedModel:
    """Returns a copy in float32 and eval mode, which shares the weights that need no widening."""
    donor = nn.Module()
    for path, weight in model.named_parameters():
        if not is_half(weight):
            donor._parameters[path] = weight
    return copy_for_eval(model, donor)


@contextlib.contextmanager
def refusing_rebuilds(model: nn.Module) -> Iterator[None]:
    """Guards a trial run. After a short input, BigBird drops its sparse attention for good."""
    classes = {path: type(module) for path, module in model.named_modules()}
    yield
    for path, module in model.named_modules():
        if classes.get(path, type(module)) is not type(module):
            raise CompileError(
                f"error: on a short input, {type(model).__name__} turns {path} from a "
                f"{classes[path].__name__} into a {type(module).__name__}; to compile the latter "
                "for inputs of every length, run the model on a short one first"
            )


def prefer_sdpa(model: PreTrainedModel) -> None:
    if model._supports_sdpa and model._can_set_attn_implementation():
        model.set_attn_implementation("sdpa")


def _find_varying_rotaries(model: nn.Module) -> Iterator[tuple[nn.Module, str | None, int]]:
    """Yields the rotary embeddings whose frequencies change once a context passes some length.

    Each comes with the type of the layers that it serves, if it has several, and that length.
    """
    for module in model.modules():
        own = vars(module)
        kinds = own.get("rope_type") if "original_max_seq_len" in own else None
        for layers, kind in kinds.items() if isinstance(kinds, dict) else [(None, kinds)]:
            if kind == "longrope":
                parameters = own["config"].rope_parameters
                parameters = parameters[layers] if layers else parameters
                yield module, layers, parameters["original_max_position_embeddings"]
            elif kind and "dynamic" in kind:
                yield module, layers, own["original_max_seq_len"]


def freeze_rotaries(model: nn.Module) -> int | None:
    """Fixes the frequencies of a short context. Returns the length up to which those hold."""
    found = list(_find_varying_rotaries(model))
    for module, layers, _ in found:
        own, prefix = vars(module), f"{layers}_" if layers else ""
        own["rope_type"] = own["rope_type"] | {layers: "default"} if layers else "default"
        module.register_buffer(f"{prefix}inv_freq", getattr(module, f"{prefix}original_inv_freq"))
    return min((length for *_, length in found), default=None)


def choose_max_length(model: PreTrainedModel, wanted: int | None, rotary_limit: int | None) -> int:
    if wanted is None:
        config = model.config.get_text_config(decoder=True)
        names = ("max_position_embeddings", "max_target_positions", "max_seq_len")
        limits = itertools.chain((getattr(config, x, None) for x in names), [rotary_limit])
        return min([_DEFAULT_MAX_LENGTH, *(n for n in limits if n and n > 0)])
    if rotary_limit is not None and wanted > rotary_limit:
        raise CompileError(
            f"error: the model's rotary frequencies change past {rotary_limit} positions, so "
            f"max_length must be at most that, but is {wanted}"
        )
    return wanted
