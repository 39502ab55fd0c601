"""One network at one batch size, in the forms that several engines share."""

import copy
import hashlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

from bench import BUILD, SOURCE
from bench.networks import Network, batch_rows
from utils.pypi import PEERS

Array = NDArray[Any]
Inputs = dict[str, Array]
"""The arguments of one call, in order."""
Run = Callable[[Inputs], Array]


def to_tensors(inputs: Inputs) -> dict[str, Tensor]:
    return {name: torch.from_numpy(x) for name, x in inputs.items()}


def as_run(model: Callable[..., Tensor]) -> Run:
    return lambda inputs: model(*map(torch.from_numpy, inputs.values())).numpy()


class Cache:
    """A folder under build/, named after everything that the files in it depend on."""

    def __init__(
        self, name: str, tensors: Iterable[Tensor], files: Iterable[Path], settings: str = ""
    ) -> None:
        digest = hashlib.sha256(f"{settings} {torch.__version__}".encode())
        for tensor in tensors:
            digest.update(tensor.numpy().tobytes())
        for file in files:
            digest.update(file.read_bytes())
        self._folder = BUILD / "bench-cache" / f"{name}-{digest.hexdigest()[:12]}"

    def get(self, name: str, write: Callable[[Path], object]) -> Path:
        """The file called `name`, made by `write` unless an earlier run left it."""
        path = self._folder / name
        if not path.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                staged = Path(scratch, name)
                write(staged)
                # The named file moves last, after any that it refers to.
                for file in sorted(Path(scratch).iterdir(), key=lambda file: file == staged):
                    file.replace(self._folder / file.name)
        return path


class Case(ABC):
    name: str
    weights: str
    """Where the weights came from."""
    model: nn.Module
    calibration: list[Inputs]
    inputs: list[Inputs]
    target: str
    """qtensor's target."""
    bits: int
    """The width of the peers' weights. Activations have 8 bits."""
    equal_bits: bool
    """Whether qtensor is held to that width too, and every engine to int8 in all its layers."""

    @property
    def example(self) -> tuple[Tensor, ...]:
        return tuple(to_tensors(self.inputs[0]).values())

    @property
    def dynamic_options(self) -> dict[str, Any]:
        """Those that a user gives `qt.compile`, since the inputs' sizes vary from call to call."""
        return {}

    def run_all(self, run: Run) -> Array:
        """The results for all inputs, without those of any padding."""
        results = []
        for inputs in self.inputs:
            # Copied, because an engine may reuse its output buffer.
            y, mask = np.array(run(inputs)), inputs.get("attention_mask")
            results.append(y[mask == 1] if mask is not None and y.ndim == 3 else y)
        return np.concatenate(results)

    @abstractmethod
    def user_batches(self) -> list[tuple[Tensor, ...]]:
        """What a user gives `qt.quantize`, whatever this case's size."""

    @abstractmethod
    def reference(self) -> Run:
        """An 8-bit model that is computed in float between its quantizers, so nothing saturates."""

    def cached(self, name: str, write: Callable[[Path], object]) -> Path:
        """A peer's file, made by `write` unless an earlier run left it."""
        return self._cache.get(name, write)

    @cached_property
    def _cache(self) -> Cache:
        tensors = [x for inputs in self.calibration for x in to_tensors(inputs).values()]
        tensors += self.model.state_dict().values()
        peers = set(SOURCE.glob("engines/*.py")) - {SOURCE / "engines/ours.py"}
        files = (PEERS, *sorted(peers))
        return Cache(self.name, tensors, files, f"{self.example[0].shape} {self.bits}")


class ConvolutionalCase(Case):
    def __init__(
        self, network: Network, batch: int, target: str, bits: int = 8, equal_bits: bool = True
    ) -> None:
        self.name, self.weights, self.model = network.name, network.weights, network.model
        self.target, self.bits, self.equal_bits = target, bits, equal_bits
        self.calibration, self.inputs = (
            [{"input": images[rows].numpy()} for rows in batch_rows(len(images), batch)]
            for images in (network.calibration, network.samples)
        )
        self._images = network.calibration

    def user_batches(self) -> list[tuple[Tensor, ...]]:
        return [(images,) for images in self._images.split(8)]

    def converted(self) -> nn.Module:
        """The torch.ao int8 model, packed for PyTorch's current quantized engine."""
        return quantize_fx.convert_fx(copy.deepcopy(self._observed))

    def reference(self) -> Run:
        return as_run(quantize_fx.convert_to_reference_fx(copy.deepcopy(self._observed)))

    @cached_property
    def _observed(self) -> torch.fx.GraphModule:
        # PyTorch's x86 default has 7-bit activations, which no other engine offers.
        largest = 2 ** (self.bits - 1) - 1
        weight = quantization.PerChannelMinMaxObserver.with_args(
            dtype=torch.qint8,
            qscheme=torch.per_channel_symmetric,
            quant_min=-largest,
            quant_max=largest,
        )
        qconfig = quantization.QConfig(quantization.MinMaxObserver, weight)
        mapping = quantization.get_default_qconfig_mapping("x86").set_global(qconfig)
        model = quantize_fx.prepare_fx(copy.deepcopy(self.model), mapping, self.example)
        for batch in self.user_batches():
            model(*batch)
        return model
