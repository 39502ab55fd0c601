"""Times `qt.compile` in fresh processes, with an empty cache and then with the model in it."""

import argparse
import importlib
import multiprocessing
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor, nn

import qtensor as qt
from bench import BenchError, compile_cost, networks, recipes
from bench.case import ConvolutionalCase

_LEAST_SPEED_UP = 5


class _Timing(NamedTuple):
    """The CPU seconds of loading the compiler, once in a process, and those of the compile."""

    loading: float
    compiling: float


def _save_pt2e(network: networks.Network, example: Tensor, folder: Path) -> Path:
    model = nn.Sequential(network.model).eval()
    converted = recipes.static(model, [{"input": example}], outputs=True)
    torch.export.save(torch.export.export(converted, (), {"input": example}), folder / "model.pt2")
    return folder / "model.pt2"


def _save_torchscript(network: networks.Network, example: Tensor, folder: Path) -> Path:
    converted = ConvolutionalCase(network, len(example), "cpu").converted()
    torch.jit.trace(converted, (example,)).save(folder / "model.pt")
    return folder / "model.pt"


_FORMS: dict[str, Callable[[networks.Network, Tensor, Path], Path]] = {
    "PT2E": _save_pt2e,
    "TorchScript": _save_torchscript,
}


def _compile(source: Path, example: Tensor, output: Path) -> _Timing:
    """Runs in a process of its own. The cache is the folder of `output`."""
    warnings.simplefilter("ignore")
    model, examples = compile_cost.load(source), (example,)
    is_program = isinstance(model, torch.export.ExportedProgram)
    # PT2E gives a module, which has its own examples.
    arguments = (model.module(),) if is_program else (model, examples)
    start = time.process_time()
    importlib.import_module("qtensor._capture.models")
    loaded = time.process_time()
    fast = qt.compile(*arguments, cache=output.parent)
    timing = _Timing(loaded - start, time.process_time() - loaded)
    fast.save(output)
    return timing


def _time_round(source: Path, example: Tensor) -> list[_Timing]:
    """Times a cold compile and a cached one."""
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with fresh, tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, f"{name}.qtm") for name in ("cold", "cached")]
        timings = [fresh.submit(_compile, source, example, own).result() for own in outputs]
        if outputs[0].read_bytes() != outputs[1].read_bytes():
            raise BenchError("the cached model differs from the compiled one")
    return timings


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench cache", description=__doc__)
    parser.add_argument("network", nargs="?", default="resnet50", help="(default: resnet50)")
    parser.add_argument("--rounds", type=int, default=3, help="the best counts (default: 3)")
    options = parser.parse_args()
    if options.network not in networks.names() or options.rounds < 1:
        parser.error("give a torchvision classifier, and at least one round")
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")

    network = networks.load(options.network, pretrained=False)
    example, speed_ups = network.samples[:1], {}
    columns = ("Model", "Cold, s", "Cached, s", "Speed-up", "Loading, s", "Speed-up with it")
    table = Table(*columns, title=network.name)
    for form, save in _FORMS.items():
        with tempfile.TemporaryDirectory() as folder:
            source = save(network, example, Path(folder))
            rounds = [_time_round(source, example) for _ in range(options.rounds)]
        cold, cached = (min(own.compiling for own in runs) for runs in zip(*rounds, strict=True))
        loading = min(own.loading for pair in rounds for own in pair)
        speed_ups[form] = cold / cached
        figures = (cold, cached, cold / cached, loading, (cold + loading) / (cached + loading))
        table.add_row(form, *(f"{own:.2f}" for own in figures))
    Console().print(table)
    if network.name == "resnet50" and speed_ups["PT2E"] < _LEAST_SPEED_UP:
        print(f"PT2E's speed-up should be at least {_LEAST_SPEED_UP}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
