"""Checks and times the files of one workload, in a process that keeps what `prepare` made."""

import functools
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import qtensor as qt
from bench.cuda.device import cases, decoding, timing, workloads
from bench.cuda.device.timing import DEVICE

_PROFILED_RUNS = 9

Profile = list[tuple[str, float]]


class _Workload(ABC):
    """A file is called NAME.LABEL.qtm."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name
        self.models = {
            file.stem.partition(".")[2]: qt.load(file)
            for file in sorted(folder.glob(f"{name}.*.qtm"))
        }

    @abstractmethod
    def run(self, label: str) -> Tensor: ...

    @abstractmethod
    def profile(self, label: str) -> Profile: ...

    @abstractmethod
    def prepare_peer(self) -> Callable[[], tuple[str, Mapping[str, Any]]]:
        """Returns a function that tunes the peer, and gives its settings and its forms."""

    @abstractmethod
    def time(self, peers: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """The figures of each file, and of each form of the peer."""

    def find_expected(self) -> NDArray[Any]:
        expected: NDArray[Any] = np.load(self.folder / f"{self.name}.npy")
        return expected

    def check(self, label: str) -> str | None:
        return cases.find_difference(self.run(label).cpu().numpy(), self.find_expected())

    def time_launches(self, label: str) -> Profile:
        """Each launch's module and microseconds."""
        runs = [self.profile(label) for _ in range(_PROFILED_RUNS)]
        return [
            (launch[0][0], 1e6 * statistics.median(seconds for _, seconds in launch))
            for launch in zip(*runs, strict=True)
        ]


class _Calls(_Workload):
    def __init__(self, folder: Path, name: str) -> None:
        super().__init__(folder, name)
        self._inputs = [torch.from_numpy(x).to(DEVICE) for x in workloads.make_inputs(name)]

    def run(self, label: str) -> Tensor:
        result: Tensor = self.models[label](*self._inputs)
        return result

    def profile(self, label: str) -> Profile:
        return self.models[label].profile(*self._inputs)

    def prepare_peer(self) -> Callable[[], tuple[str, Mapping[str, Any]]]:
        from bench.cuda.device import peers  # Slow to import.

        return peers.prepare(self.name, self._inputs)

    def time(self, peers: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        ours = {label: functools.partial(own, *self._inputs) for label, own in self.models.items()}
        return {label: asdict(own) for label, own in timing.interleave({**ours, **peers}).items()}

    def find_expected(self) -> NDArray[Any]:
        if self.name != workloads.MATMUL:
            return super().find_expected()
        # The result is too large to travel, and float64 holds every sum exactly.
        weights = torch.from_numpy(workloads.matmul_weights()).to(DEVICE)
        return (self._inputs[0].double() @ weights.double().T).int().cpu().numpy()


class _Decoding(_Workload):
    def __init__(self, folder: Path, name: str) -> None:
        super().__init__(folder, name)
        self._decoders = {label: decoding.Ours(model) for label, model in self.models.items()}

    def run(self, label: str) -> Tensor:
        return self._decoders[label].compute_last_logits()

    def profile(self, label: str) -> Profile:
        return self._decoders[label].profile()

    def prepare_peer(self) -> Callable[[], tuple[str, Mapping[str, Any]]]:
        from bench.cuda.device import peer_decoder  # It needs transformers.

        return peer_decoder.PeerDecoder(self.folder / f"{self.name}.json").tune

    def time(self, peers: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        return decoding.interleave({**self._decoders, **peers})


class _Prepared:
    def __init__(self, folder: Path, name: str, with_peer: bool) -> None:
        self.workload = (_Decoding if name == workloads.DECODER else _Calls)(folder, name)
        self.differences = {label: self.workload.check(label) for label in self.workload.models}
        self.tune_peer = self.workload.prepare_peer() if with_peer else None
        torch.cuda.synchronize()


_prepare = functools.cache(_Prepared)


def prepare(folder: Path, name: str, with_peer: bool) -> None:
    _prepare(folder, name, with_peer)


def measure(folder: Path, name: str, with_peer: bool) -> dict[str, Any]:
    """No other process may use the GPU meanwhile."""
    prepared = _prepare(folder, name, with_peer)
    workload = prepared.workload
    result: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "torch": str(torch.__version__)}
    peers: Mapping[str, Any] = {}
    if prepared.tune_peer:
        result["peer_settings"], peers = prepared.tune_peer()
    figures = workload.time(peers)
    result["peers"] = {label: figures[label] for label in peers}
    result["files"] = {
        label: {
            "target": model.target,
            "difference": prepared.differences[label] or workload.check(label),
            **figures[label],
            "launches_us": workload.time_launches(label),
        }
        for label, model in workload.models.items()
    }
    return result
