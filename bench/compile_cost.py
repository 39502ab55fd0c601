"""Compiles with qtensor in a fresh process, so the time and the memory are those of one compile."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from bench import SOURCE, BenchError, recipes
from bench.memory import peak_bytes


@dataclass(frozen=True)
class CompileCost:
    target: str
    seconds: float
    """The time in `qt.compile`, which includes loading the compiler."""
    peak_bytes: int
    """The peak resident size of the whole process, which includes PyTorch and the model."""
    file_bytes: int


def measure(source: Path, output: Path, example: Any, **options: Any) -> CompileCost:
    """Compiles the model in `source` to `output`. The rest are the arguments of `qt.compile`."""
    with tempfile.NamedTemporaryFile() as job:
        torch.save((str(source), str(output), example, options), job.name)
        child = subprocess.run(
            [sys.executable, "-W", "ignore", "-m", __name__, job.name],
            cwd=SOURCE.parent,
            capture_output=True,
            text=True,
            check=False,
        )
    if child.returncode:
        raise BenchError(f"compiling ended with status {child.returncode}\n{child.stderr.strip()}")
    return CompileCost(**json.loads(child.stdout.splitlines()[-1]))


def load(source: Path) -> Any:
    """Reads TorchScript, an exported program or a pickled module that the benchmark has saved."""
    if source.suffix == ".pt":
        return torch.jit.load(source)
    recipes.activate()
    if source.suffix == ".pickle":
        return torch.load(source, weights_only=False)
    # A program can name the ops that this defines.
    import torchao.quantization  # noqa: F401

    return torch.export.load(source)


def _compile(source: str, output: str, example: Any, options: dict[str, Any]) -> CompileCost:
    # Imported here so that the other engines can run without a qtensor build.
    import qtensor as qt

    model = load(Path(source))
    start = time.perf_counter()
    fast = qt.compile(model, example, **options)
    seconds = time.perf_counter() - start
    fast.save(output)
    return CompileCost(fast.target, seconds, peak_bytes(), Path(output).stat().st_size)


if __name__ == "__main__":
    print(json.dumps(asdict(_compile(*torch.load(sys.argv[1])))))
