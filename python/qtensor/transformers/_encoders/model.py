"""The stand-in for an encoder."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from ..._errors import LoadError
from ..._model import CompiledModel, load
from .._arguments import make_output, refuse_others
from .._stand_in import PROGRAM_FILE, StandIn, find_class, make_forward, make_skeleton
from .layout import MASK, EncoderLayout, Input

# Keywords that ask for more results. A program has those that its configuration asked for.
_EXTRA_RESULTS = "output_hidden_states", "output_attentions"


def _convert(x: Any, wanted: Input) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"{wanted.name} must be a torch tensor, but is a {type(x).__name__}")
    if x.dim() != len(wanted.shape):
        shape = ", ".join(map(str, wanted.shape))
        raise ValueError(f"{wanted.name} must have the shape ({shape}), but has {tuple(x.shape)}")
    converted = x.detach().to("cpu", getattr(torch, wanted.dtype))
    if x.is_floating_point() and not converted.is_floating_point() and not converted.equal(x.cpu()):
        raise ValueError(f"{wanted.name} must hold whole numbers")
    return converted


def complete_inputs(layout: EncoderLayout, keywords: Mapping[str, Any]) -> dict[str, Tensor]:
    """Returns the program's inputs for a call of the model."""
    others = {name: x for name, x in keywords.items() if name not in layout.ignored}
    given = {own.name: others.pop(own.name, None) for own in layout.inputs}
    if isinstance(mask := others.pop(MASK, None), Tensor) and not mask.all():
        raise ValueError(f"the model was compiled without {MASK}; for padding, put it in batches")
    refuse_others(others)

    inputs: dict[str, Tensor] = {}
    sizes: dict[int | str, int] = {}
    for own in layout.inputs:
        if given[own.name] is not None:
            inputs[own.name] = _convert(given[own.name], own)
            sizes = dict(zip(own.shape, inputs[own.name].shape, strict=True)) | sizes
        elif own.default is None:
            raise TypeError(f"the model needs {own.name}")
        else:
            shape = [sizes[axis] if isinstance(axis, str) else axis for axis in own.shape]
            inputs[own.name] = torch.full(shape, own.default, dtype=getattr(torch, own.dtype))
    if len({len(x) for x in inputs.values()}) > 1:
        rows = ", ".join(f"{name} has {len(x)}" for name, x in inputs.items())
        raise ValueError(f"the inputs must have the same number of rows, but {rows}")
    return inputs


def _join(parts: Sequence[Any]) -> Any:
    """Concatenates the results of consecutive rows."""
    first = parts[0]
    if isinstance(first, Tensor):
        return torch.cat(list(parts))
    if isinstance(first, dict):
        return type(first)({key: _join([own[key] for own in parts]) for key in first})
    if isinstance(first, tuple | list):
        return type(first)(map(_join, zip(*parts, strict=True)))
    return first


class _Encoder(StandIn):
    _layout: EncoderLayout
    _result_class: Any

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return make_encoder, (self._model_class, self.config, self.compiled, self._layout)

    def _run(self: Any, return_dict: bool | None = None, **keywords: Any) -> Any:
        asked = {name: keywords.pop(name, None) for name in _EXTRA_RESULTS}
        inputs, size = complete_inputs(self._layout, keywords), self.max_batch
        rows = len(next(iter(inputs.values())))
        parts = [
            self.compiled(**{name: x[start : start + size] for name, x in inputs.items()})
            for start in range(0, max(rows, 1), size)
        ]
        fields = dict(parts[0] if len(parts) == 1 else _join(parts))
        for name, is_asked in asked.items():
            found = [key for key in fields if key.endswith(name.removeprefix("output_"))]
            if is_asked and not found:
                raise ValueError(f"for {name}, set it in the model's config before compiling")
            if is_asked is False:
                fields |= dict.fromkeys(found)
        as_tuple = not (self.config.return_dict if return_dict is None else return_dict)
        return make_output(self._result_class, as_tuple, **fields)


@functools.cache
def _derive_class(kind: Any) -> type:
    members = {"forward": make_forward(kind.forward), "_model_class": kind}
    return type(kind.__name__, (_Encoder, kind), members | {"__module__": __name__})


def make_encoder(
    kind: Any, config: PreTrainedConfig, program: CompiledModel, layout: EncoderLayout
) -> Any:
    model = make_skeleton(kind, config)
    model.__class__ = _derive_class(kind)
    model.config.dtype = torch.float32
    model.compiled, model._layout = program, layout
    model._result_class = find_class(layout.result_class)
    return model


def load_encoder(folder: Path, kind: Any, layout: EncoderLayout, threads: int | None) -> Any:
    program = load(folder / PROGRAM_FILE, threads=threads)
    if "decode" in program.entries:
        raise LoadError(f"{folder / PROGRAM_FILE} is not the program of a {kind.__name__}")
    return make_encoder(kind, kind.config_class.from_pretrained(folder), program, layout)
