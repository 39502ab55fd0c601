"""Cheaper forms of the hooks that `generate` calls, since a token may take only a millisecond."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from transformers import GenerationMixin
from transformers.generation import GenerationMode

from ._cache import make_cache
from ._one_row import continue_row
from ._processors import QuickProcessors

# What the library's loop calls for each token, and a model may override.
_STEP_METHODS = "prepare_inputs_for_generation", "_update_model_kwargs_for_generation"


class _OneTorchThread:
    """After each op on the logits, PyTorch's threads would spin on the cores that the model needs.

    The setting is each thread's own, but a new thread starts from the last one that was made. So
    those that overlap all go back to what the first has found.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._usual = threading.Lock(), 0, 1
        self._own = threading.local()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        # An assistant generates within another model's call.
        depth = getattr(self._own, "depth", 0)
        with self._lock:
            if not self._users:
                self._usual = torch.get_num_threads()
            self._users, self._own.depth = self._users + 1, depth + 1
            torch.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._users, self._own.depth = self._users - 1, depth
                if not depth:
                    torch.set_num_threads(self._usual)


one_torch_thread = _OneTorchThread()


def _has_forward_hooks(model: nn.Module) -> bool:
    everywhere = (
        nn.modules.module._global_forward_hooks,
        nn.modules.module._global_forward_pre_hooks,
    )
    return any((model._forward_hooks, model._forward_pre_hooks, *everywhere))


class LeanGeneration(GenerationMixin):
    def _supports_logits_to_keep(self) -> bool:
        return True

    def _supports_mm_encoder_outputs(self) -> bool:
        return False

    def init_continuous_batching(self, *_: Any, **__: Any) -> NoReturn:
        """Its thread would only log the model's error, and leave each prompt with no answer."""
        raise ValueError(
            "a compiled model does not support continuous batching or a paged cache; call "
            "generate with a batch that has left padding"
        )

    def _get_logits_processor(self, *arguments: Any, **keywords: Any) -> QuickProcessors:
        return QuickProcessors(super()._get_logits_processor(*arguments, **keywords))

    def _prepare_cache_for_generation(
        self, config: Any, model_kwargs: dict[str, Any], mode: GenerationMode, *_: Any
    ) -> None:
        """A compiled model has one kind of cache, and cuts a prompt into chunks by itself."""
        config.prefill_chunk_size, cache = None, model_kwargs.get("cache")
        if cache is None:
            if config.use_cache:
                model_kwargs["cache"] = make_cache(self.config.is_encoder_decoder)
        elif not config.use_cache:
            raise ValueError("a cache needs use_cache=True, or each step would fill it again")
        elif mode is GenerationMode.ASSISTED_GENERATION and cache.get_seq_length():
            raise ValueError(
                "assisted generation needs an empty cache, since it runs the whole prompt"
            )

    def _prepare_position_ids_for_generation(
        self, inputs_tensor: Tensor, model_kwargs: dict[str, Any]
    ) -> Any:
        """Without padding, the positions are those that the model takes by itself."""
        mask = model_kwargs.get("attention_mask")
        if mask is None or mask.all():
            return None
        return super()._prepare_position_ids_for_generation(inputs_tensor, model_kwargs)

    def _runs_plainly(self, config: Any, model_kwargs: dict[str, Any]) -> bool:
        """Whether a step takes nothing but the last token, and nobody looks at its results."""
        prefix = "decoder_" if self.config.is_encoder_decoder else ""
        return (
            not (config.return_dict_in_generate or _has_forward_hooks(self))
            and bool(model_kwargs["use_cache"])
            and all(
                model_kwargs.get(prefix + x) is None for x in ("attention_mask", "position_ids")
            )
            and all(getattr(type(self), x) is getattr(LeanGeneration, x) for x in _STEP_METHODS)
            and vars(self).keys().isdisjoint(["forward", *_STEP_METHODS])
        )

    def _sample(
        self,
        input_ids: Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        synced_gpus: bool = False,
        streamer: Any = None,
        **model_kwargs: Any,
    ) -> Any:
        config, rules = generation_config, (logits_processor, stopping_criteria)
        if len(input_ids) > 1 or synced_gpus or not self._runs_plainly(config, model_kwargs):
            return super()._sample(input_ids, *rules, config, synced_gpus, streamer, **model_kwargs)
        first = self._prefill(input_ids, config, model_kwargs)
        context, logits = self._find_context(first.cache), first.logits[:, -1].numpy()
        return continue_row(context, input_ids, logits, *rules, config.do_sample, streamer)

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, next_sequence_length: int | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        """Cuts the ids and their positions to the new ones, which need no copy."""
        if next_sequence_length is not None:
            if next_sequence_length < 1:
                raise ValueError("the prompt must be longer than the cache, which holds its start")
            input_ids = input_ids[:, -next_sequence_length:]
        prefix = "decoder_" if self.config.is_encoder_decoder else ""
        kwargs[prefix + "input_ids"] = input_ids
        if (positions := kwargs.get(prefix + "position_ids")) is not None:
            kwargs[prefix + "position_ids"] = positions[..., -input_ids.shape[1] :]
        for name in ("is_first_iteration", "labels"):
            kwargs.pop(name, None)
        return kwargs
