"""Checks and times the files of one workload, in a process that keeps what `prepare` made."""

import functools
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

import qtensor as qt
from bench.cuda.device import cases, timing, workloads
from bench.cuda.device.timing import DEVICE, Call

_PROFILED_RUNS = 9


class _Workload:
    def __init__(self, folder: Path, name: str, with_peer: bool) -> None:
        arrays = workloads.make_inputs(name)
        inputs = {key: torch.from_numpy(x).to(DEVICE) for key, x in arrays.items()}
        self.bind = functools.partial(workloads.bind, name, inputs=inputs)
        # A file is called NAME.LABEL.qtm.
        self.models = {
            file.stem.partition(".")[2]: qt.load(file)
            for file in sorted(folder.glob(f"{name}.*.qtm"))
        }
        if name == workloads.MATMUL:
            # The result is too large to travel, and float64 holds every sum exactly.
            weights = torch.from_numpy(workloads.matmul_weights()).to(DEVICE)
            self.expected = (inputs["x"].double() @ weights.double().T).int().cpu().numpy()
        else:
            self.expected = np.load(folder / f"{name}.npy")
        self.first_differences = {label: self.check(label) for label in self.models}
        self.tune_peer = None
        if with_peer:
            from bench.cuda.device import peers  # Slow to import.

            self.tune_peer = peers.prepare(name, inputs)
        torch.cuda.synchronize()

    def check(self, label: str) -> str | None:
        return cases.find_difference(self.bind(self.models[label])().cpu().numpy(), self.expected)

    def time_launches(self, label: str) -> list[tuple[str, float]]:
        """Each launch's module and microseconds."""
        runs = [self.bind(self.models[label].profile)() for _ in range(_PROFILED_RUNS)]
        return [
            (launch[0][0], 1e6 * statistics.median(seconds for _, seconds in launch))
            for launch in zip(*runs, strict=True)
        ]


_load = functools.cache(_Workload)


def prepare(folder: Path, name: str, with_peer: bool) -> None:
    _load(folder, name, with_peer)


def measure(folder: Path, name: str, with_peer: bool) -> dict[str, Any]:
    """No other process may use the GPU meanwhile."""
    workload = _load(folder, name, with_peer)
    result: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "torch": str(torch.__version__)}
    ours: dict[str, Call] = {
        label: workload.bind(model) for label, model in workload.models.items()
    }
    theirs: dict[str, Call] = {}
    if workload.tune_peer:
        result["peer_settings"], theirs = workload.tune_peer()
    times = timing.interleave(ours | theirs)
    result["peers"] = {label: asdict(times[label]) for label in theirs}
    result["files"] = {
        label: {
            "target": model.target,
            "difference": workload.first_differences[label] or workload.check(label),
            **asdict(times[label]),
            "launches_us": workload.time_launches(label),
        }
        for label, model in workload.models.items()
    }
    return result
