"""Writes Llama models as llama.cpp's files. They hold no tokenizer, since prompts are token ids."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

from bench.case import Array, Cache
from bench.generation import LANGUAGE_MODEL, llama
from utils import pypi

FORMATS = {4: "Q4_0", 8: "Q8_0"}
_Q4_0_BLOCK = np.dtype([("step", np.float16), ("nibbles", np.uint8, 16)])


def pretrained(bits: int) -> Path:
    """The language model, quantized by llama.cpp with its defaults for that format."""

    def write(path: Path) -> None:
        source = path.with_name("float.gguf")
        write_float(AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL), source)
        llama.quantize(source, path, FORMATS[bits])
        source.unlink()

    return _open_cache(LANGUAGE_MODEL).get(f"{FORMATS[bits]}.gguf", write)


def seeded(config: LlamaConfig) -> Path:
    """A model of these sizes, in which every matrix is random blocks of Q4_0."""
    return _open_cache(config.to_json_string()).get("Q4_0.gguf", partial(_write_seeded, config))


def write_float(model: LlamaForCausalLM, path: Path) -> None:
    writer = _start(model.config, path)
    for name, weight in _name_weights(model):
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            # transformers rotates channel i of a head with channel i + size / 2, and llama.cpp
            # rotates neighbours.
            halves = weight.unflatten(0, (-1, 2, model.config.head_dim // 2))
            weight = halves.transpose(1, 2).flatten(0, 2)
        writer.add_tensor(name, weight.float().numpy())
    _finish(writer)


def _write_seeded(config: LlamaConfig, path: Path) -> None:
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    writer, random = _start(config, path), np.random.default_rng(0)
    for name, weight in _name_weights(model):
        if weight.ndim == 1:
            writer.add_tensor(name, np.ones(weight.shape, np.float32))
        else:
            blocks = _draw_blocks(random, *weight.shape)
            writer.add_tensor(name, blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    _finish(writer)


def _draw_blocks(random: np.random.Generator, rows: int, columns: int) -> Array:
    blocks = np.empty((rows, columns // 32), _Q4_0_BLOCK)
    blocks["step"] = random.uniform(-0.008, 0.008, blocks.shape)
    blocks["nibbles"] = random.integers(0, 256, (*blocks.shape, 16), np.uint8)
    return blocks.view(np.uint8)


def _name_weights(model: LlamaForCausalLM) -> Iterator[tuple[str, torch.Tensor]]:
    """The parameters by llama.cpp's names. A tied head is left out, as llama.cpp expects."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    for name, weight in model.named_parameters():
        yield names.get_name(name, try_suffixes=[".weight"]), weight.detach()


def _start(config: Any, path: Path) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    return writer


def _finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _open_cache(model: str) -> Cache:
    return Cache("gguf", [], [Path(__file__), pypi.LLAMA_CPP], model)
