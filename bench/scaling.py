"""Times import and checking against a model's depth. It should grow linearly."""

import argparse
import gc
import sys
import time
import warnings
from collections.abc import Callable

import torch
import torch.nn.functional as F
from rich.console import Console
from rich.table import Table
from torch import Tensor, nn

import qtensor as qt
from bench import BenchError

_FACTOR = 10
_RATIO_LIMIT = 12
_WIDTH = 8


def _quantize(x: Tensor, step: float) -> Tensor:
    return torch.fake_quantize_per_tensor_affine(x, step, 0, -128, 127)


class _Layer(nn.Module):
    """A quantized linear layer. With `warns`, its input is a sum that has lost its eps."""

    def __init__(self, warns: bool) -> None:
        super().__init__()
        self.warns = warns
        self.weight = nn.Parameter(torch.randn(_WIDTH, _WIDTH) / _WIDTH**0.5)
        # A step of its own, or all layers would share their types.
        self.step = 0.02 + 0.01 * torch.rand(()).item()

    def forward(self, x: Tensor) -> Tensor:
        y = _quantize(x, self.step)
        if self.warns:
            y = y + _quantize(x, 1.37 * self.step)
        return F.linear(y, _quantize(self.weight, 0.01))


_READERS: dict[str, Callable[[nn.Module, Tensor], object]] = {
    "TorchScript": lambda model, x: torch.jit.trace(model, (x,), check_trace=False),
    "torch.export": lambda model, x: torch.export.export(model, (x,)),
}


def _measure(reader: str, warns: bool, depths: tuple[int, int], rounds: int) -> list[float]:
    """The least CPU time at each depth. PyTorch's own capture comes first and is not timed."""
    torch.manual_seed(0)
    x = torch.randn(1, _WIDTH)
    models = [nn.Sequential(*(_Layer(warns) for _ in range(depth))).eval() for depth in depths]
    captured = {depth: _READERS[reader](m, x) for depth, m in zip(depths, models, strict=True)}
    times = [
        [_seconds(model, x, depth if warns else 0) for depth, model in captured.items()]
        for _ in range(rounds)
    ]
    return [min(column) for column in zip(*times, strict=True)]


def _seconds(model: object, x: Tensor, least_warnings: int) -> float:
    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", qt.CompileWarning)
        start = time.process_time()
        qt.compile(model, (x,), target="reference:checked")
        seconds = time.process_time() - start
    if len(caught) < least_warnings:
        raise BenchError(f"expected {least_warnings} warnings or more, but got {len(caught)}")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench scaling", description=__doc__)
    parser.add_argument("--layers", type=int, default=100, help="the lesser depth (default: 100)")
    parser.add_argument("--rounds", type=int, default=5, help="the best counts (default: 5)")
    options = parser.parse_args()
    if min(options.layers, options.rounds) < 1:
        parser.error("--layers and --rounds must be at least 1")
    warnings.simplefilter("ignore")  # TorchScript is deprecated.
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)

    depths = (options.layers, _FACTOR * options.layers)
    table = Table("Reader", "Warnings", *(f"{depth} layers" for depth in depths), "Ratio")
    table.caption = f"CPU time. The ratio should be at most about {_RATIO_LIMIT}"
    for reader in _READERS:
        for warns in (False, True):
            shallow, deep = _measure(reader, warns, depths, options.rounds)
            times = (f"{1e3 * seconds:.0f} ms" for seconds in (shallow, deep))
            table.add_row(
                reader, "every layer" if warns else "none", *times, f"{deep / shallow:.1f}"
            )
    Console().print(table)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(f"scaling: {error}")
