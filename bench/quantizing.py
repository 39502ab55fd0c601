"""Takes pretrained models from float to compiled with qt.quantize and qt.compile alone."""

import argparse
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from rich.table import Column, Table
from torch import Tensor, nn

import qtensor as qt
from bench import BenchError, networks, parts, recipes
from bench.encoders import ENCODERS, IMAGE_SIZE
from bench.recipes import Batch
from utils import pypi

_LEAST_COSINE = 0.99
_BATCH = 8
_CALIBRATION_CROPS, _TEST_CROPS = 32, 64
_TIMED_TOKENS = 128


@dataclass(frozen=True)
class Case:
    model: nn.Module
    calibration: Sequence[Batch]
    tests: Sequence[Batch]
    timed: Batch
    bounds: Mapping[str, int]
    classifies: bool

    def outputs(self, model: Callable[..., Tensor]) -> Tensor:
        """The logits of each crop, or the embedding of each sentence."""
        rows = []
        for batch in self.tests:
            result = model(**batch)
            if not self.classifies:
                mask = batch["attention_mask"].unsqueeze(-1)
                result = (result * mask).sum(1) / mask.sum(1)
            rows.append(result)
        return torch.cat(rows)


def _classifier(model: nn.Module, keyword: str, *normalization: Sequence[float]) -> Case:
    """Half of the photos calibrate, and the others test."""

    def crops(half: int, count: int) -> list[Batch]:
        drawn: list[Tensor] = []
        while len(drawn) < count:
            drawn += networks.random_crops(IMAGE_SIZE, *normalization)[half::2]
        return [{keyword: x} for x in torch.stack(drawn).split(_BATCH)]

    torch.manual_seed(0)
    calibration, tests = crops(0, _CALIBRATION_CROPS), crops(1, _TEST_CROPS)
    timed = {keyword: tests[0][keyword][:1]}
    return Case(model, calibration, tests, timed, {"batch": 64}, classifies=True)


def _minilm() -> Case:
    encoder = ENCODERS["minilm"]
    timed = encoder.filled(1, _TIMED_TOKENS)[1][0]
    bounds = {"batch": 64, "length": 512}
    return Case(encoder.load(), *encoder.padded(_BATCH), timed, bounds, classifies=False)


_MODELS: dict[str, Callable[[], Case]] = {
    "resnet50": cache(lambda: _classifier(networks.load("resnet50", pretrained=True).model, "x")),
    "minilm": cache(_minilm),
    # ViT takes pixels from -1 to 1.
    "vit_base": cache(
        lambda: _classifier(ENCODERS["vit_base"].load(), "pixel_values", (0.5,) * 3, (0.5,) * 3)
    ),
}
_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "resnet50": [{"ranges": "percentile"}, {"ranges": "mse"}, {"weight_bits": 7}],
    "minilm": [{"activations": "static"}, {"weight_bits": 7}],
    "vit_base": [{"activations": "static"}, {"weight_bits": 7}],
}


@dataclass(frozen=True)
class Bench(parts.Timer):
    models: list[str] | None
    misses: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return self.models or (["minilm"] if self.quick else list(_MODELS))


def _make_table() -> Table:
    titles = "Model", "Options", "Error", "Cosine", "Top 1", "Top 5", "Quantize", "Float", "Int8"
    table = Table(
        *(Column(title, overflow="fold") for title in titles), box=None, padding=(0, 1, 0, 0)
    )
    table.caption = "The least cosine with float, seconds to quantize, and ms for one input"
    return table


def _measure(bench: Bench, name: str, options: dict[str, Any]) -> list[str]:
    case = _MODELS[name]()
    start = time.perf_counter()
    int8 = qt.quantize(case.model, case.calibration, **options)
    seconds = time.perf_counter() - start
    names = recipes.axis_names(case.timed)
    fast = qt.compile(
        int8, case.tests[0], names=names, dynamic=case.bounds, threads=bench.threads, strict=True
    )

    actual, expected = case.outputs(fast), case.outputs(case.model)
    cosine = torch.cosine_similarity(actual, expected).min()
    if not options and not cosine >= _LEAST_COSINE:
        bench.misses.append(f"{name}: a cosine with float is below {_LEAST_COSINE}")
    is_floats_choice = actual.topk(5).indices == expected.argmax(1, keepdim=True)
    hits = [f"{is_floats_choice[:, :top].sum()} of {len(actual)}" for top in (1, 5)]
    times = bench.time([partial(model, **case.timed) for model in (case.model, fast)])
    return [
        name,
        ", ".join(f"{key}={value!r}" for key, value in options.items()) or "none",
        f"{(actual - expected).norm() / expected.norm():.1%}",
        f"{cosine:.4f}",
        *(hits if case.classifies else ("", "")),
        f"{seconds:.0f}",
        *(f"{1e3 * own:.1f}" for own in times),
    ]


def _defaults(bench: Bench) -> Table:
    table = _make_table()
    for name in bench.names:
        table.add_row(*_measure(bench, name, {}))
    return table


def _options(bench: Bench) -> Table:
    table = _make_table()
    for name in bench.names:
        for options in _OPTIONS[name]:
            table.add_row(*_measure(bench, name, options))
    return table


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev quantizing", description=__doc__)
    text = f"of {', '.join(_MODELS)} (default: all)"
    parser.add_argument("--models", nargs="+", choices=_MODELS, metavar="NAME", help=text)
    recipes.activate()
    misses = parts.run(parser, Bench, {"defaults": _defaults, "options": _options}).misses
    for miss in misses:
        print(miss, file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, pypi.InstallError) as error:
        sys.exit(f"quantizing: {error}")
