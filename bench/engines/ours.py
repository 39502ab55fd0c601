"""qtensor, by the README's two calls, or on equal bit widths from the peers' kind of model."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

import qtensor as qt
from bench import compile_cost
from bench.case import Case, ConvolutionalCase, Run, as_run, to_tensors
from bench.encoder_case import RECIPES, EncoderCase
from bench.engines import Variant

WITH_PADDING = "dynamic, with padding="
"""The settings of a variant that is shown, but counts in no ratio, since it takes an option."""


def version() -> str:
    return str(getattr(qt, "__version__", "unknown"))


def variants(case: ConvolutionalCase) -> Iterable[Variant]:
    return _from_pytorch_int8(case) if case.equal_bits else _with_no_option(case)


def encoder_variants(case: EncoderCase) -> Iterable[Variant]:
    return _from_recipes(case) if case.equal_bits else _with_no_option(case)


# The latest network, which is quantized once for all its cases.
_latest: dict[str, tuple[torch.nn.Module, "_Model"]] = {}


def _with_no_option(case: Case) -> Iterator[Variant]:
    batches, dynamic = case.user_batches(), case.dynamic_options
    int8, model = _latest.pop(case.name, (None, None))
    _latest.clear()
    if int8 is None:
        int8 = qt.quantize(case.model, batches, progress=False)

    def build(output: Path, padding: int | None = None) -> None:
        example = batches[0] if dynamic else case.example
        qt.compile(int8, example, target=case.target, padding=padding, **dynamic).save(output)

    if model is None or not dynamic:
        model = _Model(build, _by_position)
    _latest[case.name] = int8, model
    source = partial(as_run, int8)
    yield model.as_variant("defaults, dynamic" if dynamic else "defaults", source)
    for index, (name, x) in enumerate(case.inputs[0].items()):
        if name == "attention_mask" and not x.all():
            trimming = _Model(partial(build, padding=index), _by_position)
            yield trimming.as_variant(WITH_PADDING, source)


def _by_position(fast: Any) -> Run:
    return lambda inputs: fast(*inputs.values())


def _from_pytorch_int8(case: ConvolutionalCase) -> Iterator[Variant]:
    def build(output: Path) -> compile_cost.CompileCost:
        source = output.with_suffix(".pt")
        torch.jit.trace(case.converted(), case.example).save(source)
        return compile_cost.measure(source, output, case.example, target=case.target, strict=True)

    yield _Model(build, _by_position).as_variant("PyTorch's model")


def _from_recipes(case: EncoderCase) -> Iterator[Variant]:
    def build(recipe: str, output: Path) -> compile_cost.CompileCost:
        example, options = to_tensors(case.inputs[0]), case.options(recipe, dynamic=False)
        return compile_cost.measure(case.source(recipe), output, example, **options)

    for recipe in case.recipes:
        model = _Model(partial(build, recipe), lambda fast: lambda inputs: fast(**inputs))
        yield model.as_variant(RECIPES[recipe].settings, partial(case.run_source, recipe))


class _Model:
    def __init__(
        self, build: Callable[[Path], compile_cost.CompileCost | None], bind: Callable[[Any], Run]
    ) -> None:
        # Never kept between runs, since the compiler is what changes.
        self._scratch = tempfile.TemporaryDirectory()
        self._file = Path(self._scratch.name, "model.qtm")
        self._bind = bind
        self._loaded: weakref.ref[qt.CompiledModel]
        self._cost = build(self._file)

    def as_variant(self, settings: str, source: Callable[[], Run] | None = None) -> Variant:
        return Variant(settings, self._start, self._cost, source, self._find_peak_seconds)

    def _start(self, threads: int) -> Run:
        fast = qt.load(self._file, threads=threads)
        # Freeing it during the next start would hide the memory that one takes.
        self._loaded = weakref.ref(fast)
        return self._bind(fast)

    def _find_peak_seconds(self) -> float:
        fast = self._loaded()
        assert fast, "the model is no longer running"
        return sum(compute for _, compute, _ in fast.limits())
