"""One network at one batch size, in the forms that several engines share."""

import copy
import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

from bench import BUILD, SOURCE
from bench.networks import Network
from utils.pypi import PEERS

Array = NDArray[np.float32]

# Every engine gets 8-bit activations and 8-bit weights with a scale per channel. PyTorch's x86
# default has 7-bit activations, which would give PyTorch and qtensor an easier problem.
_QCONFIG = quantization.QConfig(
    activation=quantization.MinMaxObserver,
    weight=quantization.PerChannelMinMaxObserver.with_args(
        dtype=torch.qint8, qscheme=torch.per_channel_symmetric, quant_min=-127, quant_max=127
    ),
)


@dataclass(frozen=True)
class Case:
    network: Network
    batch: int
    target: str
    """qtensor's target."""

    @cached_property
    def inputs(self) -> list[Array]:
        return self._batches(self.network.samples)

    @cached_property
    def calibration(self) -> list[Array]:
        return self._batches(self.network.calibration)

    @property
    def example(self) -> Tensor:
        return torch.from_numpy(self.inputs[0])

    def converted(self) -> nn.Module:
        """The torch.ao int8 model, packed for PyTorch's current quantized engine."""
        return quantize_fx.convert_fx(copy.deepcopy(self._observed))

    def reference(self) -> nn.Module:
        """The same int8 model computed in float between its quantizers, so nothing saturates."""
        return quantize_fx.convert_to_reference_fx(copy.deepcopy(self._observed))

    def cached(self, name: str, write: Callable[[Path], object]) -> Path:
        """The file called `name`, made by `write` unless an earlier run left it."""
        path = self._cache / name
        if not path.exists():
            self._cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._cache) as scratch:
                staged = Path(scratch, name)
                write(staged)
                # The named file moves last, after any that it refers to.
                for file in sorted(Path(scratch).iterdir(), key=lambda file: file == staged):
                    file.replace(self._cache / file.name)
        return path

    def _batches(self, rows: Tensor) -> list[Array]:
        """Full batches only: the last one wraps around."""
        count = -(-len(rows) // self.batch)
        filled = rows[torch.arange(count * self.batch) % len(rows)]
        return [batch.numpy() for batch in filled.split(self.batch)]

    @cached_property
    def _observed(self) -> torch.fx.GraphModule:
        mapping = quantization.get_default_qconfig_mapping("x86").set_global(_QCONFIG)
        model = quantize_fx.prepare_fx(copy.deepcopy(self.network.model), mapping, (self.example,))
        for batch in self.network.calibration.split(8):
            model(batch)
        return model

    @cached_property
    def _cache(self) -> Path:
        """A folder named after everything that a conversion depends on."""
        digest = hashlib.sha256(f"{self.batch} {torch.__version__}".encode())
        for tensor in (self.network.calibration, *self.network.model.state_dict().values()):
            digest.update(tensor.numpy().tobytes())
        for file in (PEERS, *sorted(SOURCE.glob("engines/*.py"))):
            digest.update(file.read_bytes())
        return BUILD / "bench-cache" / f"{self.network.name}-{digest.hexdigest()[:12]}"
