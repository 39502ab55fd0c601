"""A pretrained encoder at one size, and its quantized forms, which are kept between runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench import SOURCE, compile_cost, recipes
from bench.case import Cache, Case, Run, to_tensors
from bench.encoders import ENCODERS
from bench.recipes import Batch
from utils.pypi import FRONT_ENDS

TOKENS = 128


@dataclass(frozen=True)
class Text:
    title: str
    tokens: int | None
    """In every row. With none, each row is one sentence, padded to the longest."""
    suits_batch: Callable[[int], bool]


TEXTS = {
    "passage": Text(f"{TOKENS} tokens", TOKENS, lambda _: True),
    "query": Text("12 tokens", 12, lambda batch: batch == 1),
    "sentences": Text("sentences", None, lambda batch: batch > 1),
}


@dataclass(frozen=True)
class Recipe:
    settings: str
    """With the bits of the activations x those of the weights."""
    static: dict[str, Any] | None = None
    """The options of `recipes.static`, if it is that."""


RECIPES = {
    "static7": Recipe("static 7x8", {"bits": 7}),
    "attention7": Recipe("static 7x8, attention too", {"bits": 7, "attention": True}),
    "static8": Recipe("static 8x8", {"bits": 8}),
    "attention8": Recipe("static 8x8, attention too", {"attention": True}),
    "weights7": Recipe("static 8x7", {"weight_bits": 7}),
    "attention_weights7": Recipe(
        "static 8x7, attention too", {"weight_bits": 7, "attention": True}
    ),
    "tensor7": Recipe("per tensor 7x8"),
    "token8": Recipe("per token 8x8"),
}
# By the width of the weights, those that match what the peers run.
_LIKE_PEERS = {7: ("weights7", "attention_weights7"), 8: ("static8", "attention8")}


class EncoderCase(Case):
    def __init__(
        self,
        name: str,
        batch: int = 1,
        target: str = "cpu",
        bits: int = 8,
        equal_bits: bool = True,
        chosen: Sequence[str] = (),
        text: str = "passage",
    ) -> None:
        self.encoder = ENCODERS[name]
        self.name, self.weights, self.model = name, self.encoder.checkpoint, self.encoder.load()
        self.target, self.bits, self.recipes = target, bits, chosen or _LIKE_PEERS[bits]
        self.equal_bits, tokens = equal_bits, TEXTS[text].tokens
        split = self.encoder.filled(batch, tokens) if tokens else self.encoder.ragged(batch)
        self.calibration, self.inputs = (
            [{key: x.numpy() for key, x in batch.items()} for batch in batches] for batches in split
        )
        self.bounds = {"batch": 64, "length": 512} if self.encoder.reads_text else {"batch": 64}

    @property
    def open_example(self) -> Batch:
        """A batch with no size of 1, which a capture would take for a constant."""
        return self._batches[0]

    @property
    def dynamic_options(self) -> dict[str, Any]:
        return self._open_axes() if self.encoder.reads_text else {}

    def user_batches(self) -> list[tuple[Tensor, ...]]:
        return [tuple(batch.values()) for batch in self._batches]

    def reference(self) -> Run:
        return self.run_source(_LIKE_PEERS[self.bits][0])

    def source(self, recipe: str) -> Path:
        """The quantized model. It takes keywords, of any sizes within `bounds`."""
        if recipe == "tensor7":
            # torch.export rejects torch.ao's modules, so qtensor gets the live model.
            return self._sources.get(
                f"{recipe}.pickle", lambda path: torch.save(recipes.per_tensor(self.model), path)
            )
        return self._sources.get(
            f"{recipe}.pt2", lambda path: torch.export.save(self._export(recipe), path)
        )

    def call_source(self, recipe: str) -> Callable[..., Tensor]:
        model = compile_cost.load(self.source(recipe))
        call: Callable[..., Tensor] = (
            model.module() if isinstance(model, torch.export.ExportedProgram) else model
        )
        return call

    def run_source(self, recipe: str) -> Run:
        call = self.call_source(recipe)
        return lambda inputs: call(**to_tensors(inputs)).numpy()

    def options(self, recipe: str, *, dynamic: bool) -> dict[str, Any]:
        """Those of `qt.compile`."""
        # The dynamic recipes leave the convolution that cuts an image into patches in float.
        strict = self.encoder.reads_text or RECIPES[recipe].static is not None
        options: dict[str, Any] = {"target": self.target, "strict": strict}
        return options | self._open_axes() if dynamic else options

    def _open_axes(self) -> dict[str, Any]:
        return {"names": recipes.axis_names(self.open_example), "dynamic": self.bounds}

    def _export(self, recipe: str) -> torch.export.ExportedProgram:
        example = self.open_example
        if (options := RECIPES[recipe].static) is None:
            program: torch.export.ExportedProgram = recipes.export(
                recipes.per_token(self.model), example, self.bounds
            )
            # With an empty table, this only spells out the ops of torchao's tensor subclass.
            program = program.run_decompositions({})
            return program
        model = self.encoder.load("eager") if options.get("attention") else self.model
        converted = recipes.static(model, self._batches, self.bounds, **options)
        return recipes.export(converted, example, self.bounds)

    @cached_property
    def _batches(self) -> list[Batch]:
        """What the static recipes calibrate on, whatever this case's size."""
        batches, _ = self.encoder.padded()
        return batches + (self.encoder.filled(8, TOKENS)[0] if self.encoder.reads_text else [])

    @cached_property
    def _sources(self) -> Cache:
        files = [SOURCE / name for name in ("encoder_case.py", "encoders.py", "recipes.py")]
        tensors = [x for batch in self._batches for x in batch.values()]
        tensors += self.model.state_dict().values()
        return Cache(f"{self.name}-sources", tensors, [FRONT_ENDS, *files])
