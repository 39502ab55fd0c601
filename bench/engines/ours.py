"""qtensor, compiled from the very model that PyTorch int8 runs, and from other recipes."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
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

    start, cost = _compiled(build, lambda fast: lambda inputs: fast(*inputs.values()))
    yield Variant(cost().target, start, cost)


def encoder_variants(case: EncoderCase) -> Iterator[Variant]:
    def build(recipe: str, output: Path) -> compile_cost.CompileCost:
        example, options = to_tensors(case.inputs[0]), case.options(recipe, dynamic=False)
        return compile_cost.measure(case.source(recipe), output, example, **options)

    for recipe in case.recipes:
        start, cost = _compiled(partial(build, recipe), lambda fast: lambda inputs: fast(**inputs))
        yield Variant(RECIPES[recipe].settings, start, cost, partial(case.run_source, recipe))


def _compiled(
    build: Callable[[Path], compile_cost.CompileCost], bind: Callable[[Any], Run]
) -> tuple[Callable[[int], Run], Callable[[], compile_cost.CompileCost]]:
    """A variant's `start` and `compile_cost`. The first call of either one compiles."""
    # Never kept between runs, since the compiler is what changes.
    scratch = tempfile.TemporaryDirectory()

    @cache
    def cost() -> compile_cost.CompileCost:
        return build(Path(scratch.name, "model.qtm"))

    def start(threads: int) -> Run:
        cost()
        return bind(qt.load(Path(scratch.name, "model.qtm"), threads=threads))

    return start, cost
