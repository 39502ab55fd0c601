"""qtensor, compiled from the very model that PyTorch int8 runs, and from other recipes."""

import tempfile
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

import qtensor as qt
from bench import compile_cost
from bench.case import ConvolutionalCase, Run, to_tensors
from bench.encoder_case import RECIPES, EncoderCase
from bench.engines import Variant


def version() -> str:
    return str(getattr(qt, "__version__", "unknown"))


def variants(case: ConvolutionalCase) -> Iterator[Variant]:
    def build(output: Path) -> compile_cost.CompileCost:
        source = output.with_suffix(".pt")
        torch.jit.trace(case.converted(), case.example).save(source)
        return compile_cost.measure(source, output, case.example, target=case.target, strict=True)

    model = _Model(build, lambda fast: lambda inputs: fast(*inputs.values()))
    yield model.as_variant(model.cost.target)


def encoder_variants(case: EncoderCase) -> Iterator[Variant]:
    def build(recipe: str, output: Path) -> compile_cost.CompileCost:
        example, options = to_tensors(case.inputs[0]), case.options(recipe, dynamic=False)
        return compile_cost.measure(case.source(recipe), output, example, **options)

    for recipe in case.recipes:
        model = _Model(partial(build, recipe), lambda fast: lambda inputs: fast(**inputs))
        yield model.as_variant(RECIPES[recipe].settings, partial(case.run_source, recipe))


class _Model:
    def __init__(
        self, build: Callable[[Path], compile_cost.CompileCost], bind: Callable[[Any], Run]
    ) -> None:
        # Never kept between runs, since the compiler is what changes.
        self._scratch = tempfile.TemporaryDirectory()
        self._file = Path(self._scratch.name, "model.qtm")
        self._bind = bind
        self._loaded: weakref.ref[qt.CompiledModel]
        self.cost = build(self._file)

    def as_variant(self, settings: str, source: Callable[[], Run] | None = None) -> Variant:
        return Variant(settings, self._start, self.cost, source, self._find_peak_seconds)

    def _start(self, threads: int) -> Run:
        fast = qt.load(self._file, threads=threads)
        # Freeing it during the next start would hide the memory that one takes.
        self._loaded = weakref.ref(fast)
        return self._bind(fast)

    def _find_peak_seconds(self) -> float:
        fast = self._loaded()
        assert fast, "the model is no longer running"
        return sum(compute for _, compute, _ in fast.limits())
