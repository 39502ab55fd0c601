"""The `forward` of a stand-in's encoder."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from .._model import CompiledModel
from ._arguments import make_output, refuse_others, to_array, to_ids, to_mask
from ._context import Context
from ._layout import Layout

# Within `generate`, the last inputs and the result of each program's encoder.
_LAST: ContextVar[dict[CompiledModel, tuple[Any, Any]]] = ContextVar("last_encodings")


@contextlib.contextmanager
def remembering_encodings() -> Iterator[None]:
    """One `generate` may encode the same input again, as Whisper's does to find the language."""
    token = _LAST.set({})
    try:
        yield
    finally:
        _LAST.reset(token)


def encode(
    program: CompiledModel,
    layout: Layout,
    main_input_name: str,
    /,
    source: Tensor | None = None,
    attention_mask: Tensor | None = None,
    *,
    return_dict: bool | None = None,
    **others: Any,
) -> Any:
    source = others.pop(main_input_name, source)
    refuse_others(others)
    array = (to_ids if main_input_name == "input_ids" else to_array)(source, main_input_name)
    mask = to_mask(attention_mask, "attention_mask") if layout.takes_source_mask else None
    last = _LAST.get({})
    inputs, encoded = last.get(program, (None, None))
    given: tuple[Any, ...] = array, mask
    if inputs is None or not all(map(np.array_equal, inputs, given)):
        encoded = Context(program, layout).encode(array, mask)
        last[program] = (array.copy(), mask), encoded
    hidden = torch.from_numpy(encoded)
    return make_output(BaseModelOutput, return_dict is False, last_hidden_state=hidden)
