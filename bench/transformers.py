"""Measures dynamic sizes, padding, compiling BERT-base, float matmuls, and encoders' errors."""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from rich.table import Table
from torch import Tensor, nn

import qtensor as qt
from bench import BenchError, compile_cost, networks, parts
from bench.case import ConvolutionalCase, to_tensors
from bench.encoder_case import RECIPES, EncoderCase
from bench.encoders import ENCODERS, relative_error
from bench.families import ERROR_RATIO_LIMIT
from bench.parts import Call, ms_and_ratios
from utils import pypi

_TOKEN_SHAPES = ((1, 128), (1, 7), (1, 33), (1, 384), (8, 21), (8, 64), (32, 50))
# Two thirds of their batch are padding.
_RAGGED_LENGTHS = (120, 9, 47, 23, 61, 14, 31, 15)
_IMAGE_SHAPES = ((1, 224, 224), (1, 97, 131), (1, 320, 256), (4, 160, 160))
_IMAGE_BOUNDS = {"batch": 16, "height": 1024, "width": 1024}
# The left operand's shape, the columns of the right one, and whether that one is constant.
_MATMULS = (
    ((128, 384), 1536, True),
    ((128, 1536), 384, True),
    ((1, 768), 3072, True),
    ((197, 768), 3072, True),
    ((1024, 1024), 1024, True),
    ((1024, 1024), 1024, False),
    ((12, 128, 32), 128, False),
    ((12, 128, 128), 32, False),
    ((12, 197, 64), 197, False),
)
_MATMUL_ERROR_LIMIT = 1e-5
_DEFAULTS = "defaults"
_USUAL_RECIPES = ("static7", "tensor7")
_DYNAMIC_CAPTION = "ms when compiled for the size, and times that. It should be at most 1.15"


@dataclass(frozen=True)
class Bench(parts.Timer):
    recipes: list[str] | None
    encoders: list[str] | None
    misses: list[str] = field(default_factory=list)

    def some[T](self, cases: Sequence[T]) -> Sequence[T]:
        return cases[:1] if self.quick else cases

    def compile(self, model: Any, inputs: Any, **options: Any) -> qt.CompiledModel:
        return qt.compile(model, inputs, threads=self.threads, **options)

    def compare(self, what: str, fixed: Call, dynamic: Call) -> list[str]:
        if not dynamic().equal(fixed()):
            self.misses.append(f"{what}: the dynamic model gives other results")
        return ms_and_ratios(self.time([fixed, dynamic]))


def _by(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes))


def _tokens(bench: Bench) -> Table:
    table = Table("Recipe", "Batch x tokens", "Fixed", "Dynamic", caption=_DYNAMIC_CAPTION)
    table.title = "MiniLM"
    case = EncoderCase("minilm")
    for recipe in bench.recipes or [_DEFAULTS]:
        if recipe in RECIPES:
            source, settings = compile_cost.load(case.source(recipe)), RECIPES[recipe].settings
        else:
            source = qt.quantize(case.model, case.user_batches(), progress=False)
            settings = recipe
        dynamic = bench.compile(source, case.open_example, **case.dynamic_options)
        for shape in bench.some(_TOKEN_SHAPES):
            batch = case.encoder.filled(*shape)[1][0]
            calls = partial(bench.compile(source, batch), **batch), partial(dynamic, **batch)
            table.add_row(settings, _by(shape), *bench.compare(f"{settings}, {shape}", *calls))
    return table


def _padded_batches(case: EncoderCase) -> dict[str, tuple[Tensor, Tensor]]:
    ids, mask = case.encoder.filled(len(_RAGGED_LENGTHS), max(_RAGGED_LENGTHS))[1][0].values()
    mask = mask * (torch.arange(mask.shape[1]) < torch.tensor(_RAGGED_LENGTHS)[:, None])
    sentences = case.encoder.padded(16)[1][0]
    return {
        "Sentences": (sentences["input_ids"], sentences["attention_mask"]),
        "Passages": (ids, mask),
    }


def _time_padding(
    bench: Bench, plain: qt.CompiledModel, fast: qt.CompiledModel, ids: Tensor, mask: Tensor
) -> list[str]:
    if not fast(ids, mask).equal(plain(ids, mask).where(mask[..., None] == 1, 0)):
        bench.misses.append(f"padding= changes the results for {_by(mask.shape)} tokens")
    lengths = mask.sum(1).tolist()
    rows = [(ids[[row], :length], mask[[row], :length]) for row, length in enumerate(lengths)]
    dense = ids[:, : round(sum(lengths) / len(lengths))].contiguous()
    trimmed, alone, even, padded = bench.time(
        [
            partial(fast, ids, mask),
            lambda: [plain(*row) for row in rows],
            partial(plain, dense, torch.ones_like(dense)),
            partial(plain, ids, mask),
        ]
    )
    others = alone, even * sum(lengths) / dense.numel(), padded
    return [f"{1e3 * trimmed:.1f}", *(f"{trimmed / other:.2f}" for other in others)]


def _padding(bench: Bench) -> Table:
    baselines = "Rows alone", "Dense batch", "No padding="
    table = Table("Encoder", "Batch", "Real tokens", "ms", *baselines, title="With padding=")
    table.caption = "Its time over that of each other way. The first two should be at most 1.15"
    for name in bench.encoders or bench.some(("minilm", "bert_base")):
        case = EncoderCase(name)
        batches = case.user_batches()
        int8 = qt.quantize(case.model, batches, progress=False)
        plain, fast = (
            bench.compile(int8, batches[0], padding=padding, **case.dynamic_options)
            for padding in (None, "attention_mask")
        )
        for title, (ids, mask) in _padded_batches(case).items():
            times = _time_padding(bench, plain, fast, ids, mask)
            table.add_row(name, f"{title} {_by(mask.shape)}", str(int(mask.sum())), *times)
    return table


def _images(bench: Bench) -> Table:
    table = Table("Batch x height x width", "Fixed", "Dynamic", caption=_DYNAMIC_CAPTION)
    table.title = "ResNet-18"
    case = ConvolutionalCase(networks.load("resnet18", pretrained=False), 2, "cpu")
    model, names = case.converted(), [("batch", "channel", "height", "width")]
    dynamic = bench.compile(model, case.example, strict=True, names=names, dynamic=_IMAGE_BOUNDS)
    for batch, *sides in bench.some(_IMAGE_SHAPES):
        x = torch.randn(batch, 3, *sides)
        fixed, open_ = partial(bench.compile(model, (x,), strict=True), x), partial(dynamic, x)
        shape = _by((batch, *sides))
        table.add_row(shape, *bench.compare(f"ResNet-18, {shape}", fixed, open_))
    return table


def _compile(bench: Bench) -> Table:
    table = Table("Encoder", "Recipe", "Sizes", "Seconds", "Peak GB")
    table.caption = "In a fresh process. BERT-base should take under 60 s and 4 GB"
    for name in bench.encoders or ["minilm" if bench.quick else "bert_base"]:
        case = EncoderCase(name)
        jobs = product(bench.recipes or _USUAL_RECIPES, (True, False))
        for recipe, dynamic in bench.some([*jobs]):
            example = case.open_example if dynamic else to_tensors(case.inputs[0])
            options = case.options(recipe, dynamic=dynamic)
            with tempfile.TemporaryDirectory() as scratch:
                output = Path(scratch, "model.qtm")
                cost = compile_cost.measure(case.source(recipe), output, example, **options)
            cells = f"{cost.seconds:.1f}", f"{cost.peak_bytes / 1e9:.2f}"
            table.add_row(name, RECIPES[recipe].settings, "dynamic" if dynamic else "fixed", *cells)
    return table


def _matmuls(bench: Bench) -> Table:
    table = Table("Left", "Columns", "Right", "PyTorch", "qtensor", "qtensor's GFLOP/s")
    table.caption = "Float matmuls: ms, and times that"
    for shape, columns, is_constant in bench.some(_MATMULS):
        *heads, _, depth = shape
        model: Callable[..., Tensor] = torch.matmul
        inputs = [torch.randn(shape), torch.randn(*heads, depth, columns)]
        if is_constant:
            model, inputs = nn.Linear(depth, columns, bias=False), inputs[:1]
        calls: list[Call] = [partial(f, *inputs) for f in (model, bench.compile(model, inputs))]
        if not (calls[1]() - calls[0]()).norm() <= _MATMUL_ERROR_LIMIT * calls[0]().norm():
            bench.misses.append(f"the product of {_by(shape)} and {columns} columns is wrong")
        seconds = bench.time(calls)
        rate = f"{2e-9 * inputs[0].numel() * columns / seconds[1]:.0f}"
        right = "weights" if is_constant else "an input"
        table.add_row(_by(shape), str(columns), right, *ms_and_ratios(seconds), rate)
    return table


def _errors(bench: Bench) -> Table:
    table = Table("Encoder", "Recipe", "Source", "qtensor", "Ratio")
    table.caption = f"L2 error against float. The ratio must be at most {ERROR_RATIO_LIMIT}"
    for name in bench.encoders or bench.some(("minilm", "distilbert", "vit_base")):
        case = EncoderCase(name)
        batches = case.encoder.padded()[1]
        if case.encoder.reads_text:
            # A classifier gives two numbers for each row, and a ratio of errors needs many.
            batches += [b for length in (12, 24, 48) for b in case.encoder.filled(8, length)[1]]
        expected = [case.model(**batch) for batch in batches]
        for recipe in bench.recipes or bench.some([*RECIPES]):
            options = case.options(recipe, dynamic=True)
            fast = bench.compile(compile_cost.load(case.source(recipe)), batches[0], **options)
            theirs, ours = (
                relative_error(model, batches, expected)
                for model in (case.call_source(recipe), fast)
            )
            settings = RECIPES[recipe].settings
            table.add_row(name, settings, f"{theirs:.1%}", f"{ours:.1%}", f"{ours / theirs:.2f}")
            if not ours <= ERROR_RATIO_LIMIT * theirs:
                bench.misses.append(f"{name}, {settings}: the ratio is above {ERROR_RATIO_LIMIT}")
    return table


_PARTS = {
    "tokens": _tokens,
    "padding": _padding,
    "images": _images,
    "compile": _compile,
    "matmuls": _matmuls,
    "errors": _errors,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench transformers", description=__doc__)
    usual = " and ".join(_USUAL_RECIPES)
    for flag, choices, default in (
        ("--recipes", RECIPES, f"all for errors, and otherwise {usual}"),
        ("--encoders", ENCODERS, "those that suit each part"),
    ):
        text = f"of {', '.join(choices)} (default: {default})"
        parser.add_argument(flag, nargs="+", choices=choices, metavar="NAME", help=text)
    # torch.ao and TorchScript warn of their deprecation at every step.
    warnings.simplefilter("ignore")
    misses = parts.run(parser, Bench, _PARTS).misses
    for miss in misses:
        print(miss, file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, pypi.InstallError) as error:
        sys.exit(f"transformers: {error}")
