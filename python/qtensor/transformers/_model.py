"""The stand-in for a `transformers` model that generates."""

import contextlib
import copy
import functools
import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig
from transformers.cache_utils import Cache
from transformers.modeling_outputs import CausalLMOutputWithPast, Seq2SeqLMOutput
from transformers.utils import GENERATION_CONFIG_NAME, ModelOutput

from .._errors import LoadError
from .._model import CompiledModel, PathLike, load
from ._arguments import (
    make_output,
    read_kept,
    refuse_others,
    refuse_packed,
    to_array,
    to_cpu,
    to_ids,
    to_mask,
)
from ._cache import find_context, make_cache
from ._context import Context
from ._encoder import encode, remembering_encodings
from ._generation import LeanGeneration, one_torch_thread
from ._layout import Layout
from ._losses import cross_entropy, shift_labels
from ._stand_in import PROGRAM_FILE, StandIn, make_forward, make_skeleton, require_files

# Every stand-in takes this, so `generate` may hand it to one that assists.
_LOGITS_TO_KEEP = inspect.Parameter("logits_to_keep", inspect.Parameter.KEYWORD_ONLY, default=0)


class _Generator(StandIn):
    """Its program has the entry `decode`, and for an encoder-decoder `encode` and `attend`."""

    _layout: Layout

    def __reduce__(self: Any) -> tuple[Any, ...]:
        configs = self.config, self.generation_config
        return make_stand_in, (self._model_class, *configs, self.compiled, self._layout)

    def save_pretrained(
        self: Any, save_directory: PathLike, safe_serialization: bool = True
    ) -> None:
        super().save_pretrained(save_directory)
        self.generation_config.save_pretrained(save_directory)

    def generate(self: Any, *arguments: Any, **keywords: Any) -> Any:
        """Is the model's own. If it fails, a cache that was passed in loses what it has added."""
        refuse_others({"inputs_embeds": keywords.get("inputs_embeds")})
        # A pipeline moves the inputs to a GPU, if there is one.
        arguments = tuple(map(to_cpu, arguments))
        keywords = {name: to_cpu(x) for name, x in keywords.items()}
        cache = keywords.get("cache", keywords.get("past_key_values"))
        is_assistant = getattr(keywords.get("generation_config"), "is_assistant", False)
        if is_assistant and cache is None:
            cache = keywords["cache"] = make_cache(self.config.is_encoder_decoder)
        with one_torch_thread(), remembering_encodings(), contextlib.ExitStack() as stack:
            if cache is not None:
                stack.enter_context(self._find_context(cache).undoing_on_error())
            result = super().generate(*arguments, **keywords)  # type: ignore[misc]
        if is_assistant:
            # The next draft goes on from it, but Whisper's `generate` returns a copy in tensors.
            result["cache"] = cache
        return result

    def _find_context(self, cache: Cache) -> Context:
        return find_context(cache, self.compiled, self._layout)

    def _open_cache(
        self: Any, cache: Cache | None, use_cache: bool | None
    ) -> tuple[Cache | None, Context]:
        """Returns the cache that a call gives back, if any, and the context that it runs in."""
        if cache is None:
            if not (getattr(self.config, "use_cache", True) if use_cache is None else use_cache):
                return None, Context(self.compiled, self._layout)
            cache = make_cache(self.config.is_encoder_decoder)
        return cache, self._find_context(cache)

    def _find_loss(self, logits: Tensor, labels: Tensor | None) -> Tensor | None:
        if labels is None:
            return None
        if self._layout.label_shift is None:
            raise ValueError("this model has a loss of its own; compute that from the logits")
        return cross_entropy(logits, labels, self._layout.label_shift)

    def _decode(
        self,
        context: Context,
        prefix: str,
        inputs: tuple[Any, Any, Any],
        logits_to_keep: int | Tensor | None,
        labels: Tensor | None,
    ) -> dict[str, Tensor | None]:
        """Returns the loss and the logits. `inputs` are the ids, their mask and their positions."""
        ids, mask, positions = inputs
        ids = to_ids(ids, prefix + "input_ids")
        mask = to_mask(mask, prefix + "attention_mask")
        positions = None if positions is None else to_ids(positions, prefix + "position_ids")
        kept, order = read_kept(0 if logits_to_keep is None else logits_to_keep, ids.shape[1])
        with context.undoing_on_error():
            logits = torch.from_numpy(context.decode(ids, mask, positions, kept))
            logits = logits if order is None else logits[order]
            return {"loss": self._find_loss(logits, labels), "logits": logits}


class _Decoder(_Generator):
    def _run(
        self: Any,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        past_key_values: Cache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        return_dict: bool | None = None,
        **others: Any,
    ) -> Any:
        refuse_others(others)
        cache, context = self._open_cache(past_key_values if cache is None else cache, use_cache)
        if cache is None and attention_mask is None:
            refuse_packed(position_ids)
        inputs = input_ids, attention_mask, position_ids
        return make_output(
            CausalLMOutputWithPast,
            return_dict is False,
            **self._decode(context, "", inputs, logits_to_keep, labels),
            cache=cache,
        )


class _EncoderDecoder(_Generator):
    def _run(
        self: Any,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        decoder_position_ids: Tensor | None = None,
        encoder_outputs: Any = None,
        cache: Cache | None = None,
        past_key_values: Cache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        return_dict: bool | None = None,
        **others: Any,
    ) -> Any:
        source = others.pop(self.main_input_name, None)
        refuse_others(others)
        if encoder_outputs is None:
            encoder_outputs = self.get_encoder()(source, attention_mask)
        is_named = isinstance(encoder_outputs, ModelOutput)
        encoded = encoder_outputs.last_hidden_state if is_named else encoder_outputs[0]
        if decoder_input_ids is None and labels is not None:
            decoder_input_ids = shift_labels(self, labels)
        cache, context = self._open_cache(past_key_values if cache is None else cache, use_cache)
        if not context.length:
            context.reset()
            mask = to_mask(attention_mask, "attention_mask")
            context.attend(to_array(encoded, "the encoder's result"), mask)
        inputs = decoder_input_ids, decoder_attention_mask, decoder_position_ids
        return make_output(
            Seq2SeqLMOutput,
            return_dict is False,
            **self._decode(context, "decoder_", inputs, logits_to_keep, labels),
            cache=cache,
            encoder_last_hidden_state=encoded,
        )


@functools.cache
def _derive_class(kind: Any, has_encoder: bool) -> type:
    # What `kind` overrides of generation comes first, and reaches `LeanGeneration` by `super()`.
    bases = _EncoderDecoder if has_encoder else _Decoder, kind, LeanGeneration
    members = {"forward": make_forward(kind.forward, _LOGITS_TO_KEEP), "_model_class": kind}
    return type(kind.__name__, bases, members | {"__module__": __name__})


def make_stand_in(
    kind: Any,
    config: PreTrainedConfig,
    generation_config: GenerationConfig,
    program: CompiledModel,
    layout: Layout,
) -> Any:
    model = make_skeleton(kind, config)
    model.__class__ = _derive_class(kind, config.is_encoder_decoder)
    model.generation_config = copy.deepcopy(generation_config)
    model.compiled, model._layout = program, layout
    if config.is_encoder_decoder:
        forward = functools.partial(encode, program, layout, model.main_input_name)
        vars(model.get_encoder())["forward"] = forward
    return model


def load_generator(folder: Path, kind: Any, layout: Layout, threads: int | None) -> Any:
    require_files(folder, GENERATION_CONFIG_NAME)
    config, generation_config = (
        own.from_pretrained(folder) for own in (kind.config_class, kind.generation_config_class)
    )
    program = load(folder / PROGRAM_FILE, threads=threads)
    if "decode" not in program.entries:
        raise LoadError(f"{folder / PROGRAM_FILE} is not from qtensor.transformers.compile")
    return make_stand_in(kind, config, generation_config, program, layout)
