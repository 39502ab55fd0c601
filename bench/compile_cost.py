"""Compiles with qtensor in a fresh process, so the time and the memory are those of one compile."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bench import SOURCE, BenchError


@dataclass(frozen=True)
class CompileCost:
    target: str
    seconds: float
    """The time in `qt.compile`, which includes loading the compiler."""
    peak_bytes: int
    """The peak resident size of the whole process, which includes PyTorch and the model."""


def measure(source: Path, output: Path, shape: Sequence[int], target: str) -> CompileCost:
    """Compiles the TorchScript file `source` to `output`."""
    job = json.dumps([str(source), str(output), list(shape), target])
    child = subprocess.run(
        [sys.executable, "-W", "ignore", "-m", __name__, job],
        cwd=SOURCE.parent,
        capture_output=True,
        text=True,
        check=False,
    )
    if child.returncode:
        raise BenchError(f"compiling ended with status {child.returncode}\n{child.stderr.strip()}")
    return CompileCost(**json.loads(child.stdout.splitlines()[-1]))


def _compile(source: str, output: str, shape: list[int], target: str) -> CompileCost:
    # Imported here so that the other engines can run without a qtensor build.
    import torch

    import qtensor as qt

    model, example = torch.jit.load(source), torch.zeros(shape)
    start = time.perf_counter()
    fast = qt.compile(model, (example,), target=target, strict=True)
    seconds = time.perf_counter() - start
    fast.save(output)
    return CompileCost(fast.target, seconds, peak_bytes())


def peak_bytes() -> int:
    # Not getrusage: its peak survives exec, and would be the parent's.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


if __name__ == "__main__":
    print(json.dumps(asdict(_compile(*json.loads(sys.argv[1])))))
