"""The engines under test. Each has `version()`, `variants(case)` and `encoder_variants(case)`.

Every engine takes token ids, or float32 arrays in PyTorch's axis order, and returns float32. So
quantizing the input and changing its layout are part of its time. Where the best settings depend on
the network or the CPU, an engine offers several variants: all are timed, and its fastest counts.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from bench import BenchError
from bench.case import Case, Run
from bench.compile_cost import CompileCost
from bench.encoder_case import EncoderCase
from utils import pypi
from utils.pypi import IREE, PEERS


class NotInt8Error(BenchError):
    """A variant would run convolutions or linear layers in float."""

    def __init__(self, count: int) -> None:
        super().__init__(f"runs {count} of its layers in float")


def check_float_layers(case: Case, count: int) -> None:
    """A user takes whatever is fastest, so such layers matter only on equal bit widths."""
    if count and case.equal_bits:
        raise NotInt8Error(count)


@dataclass(frozen=True)
class Variant:
    settings: str
    start: Callable[[int], Run]
    """Readies the model for a thread count, or raises `NotInt8Error`."""
    compile_cost: CompileCost | None = None
    source: Callable[[], Run] | None = None
    """Loads the quantized model that this must follow, if that is not the case's reference."""
    peak_seconds: Callable[[], float] | None = None
    """After a call, the time of its products at the measured peak of its threads."""


@dataclass(frozen=True)
class Engine:
    title: str
    module: str
    peer: bool = False
    """An int8 rival. Its kernels may saturate, so it gets a looser error limit."""
    requirements: tuple[Path, ...] = ()
    optional: bool = False
    """Whether it runs only if it is asked for, since it takes minutes to compile."""

    def version(self) -> str:
        return str(self._load().version())

    def variants(self, case: Case) -> list[Variant]:
        module = self._load()
        offer = module.encoder_variants if isinstance(case, EncoderCase) else module.variants
        return list(offer(case))

    def _load(self) -> ModuleType:
        for requirements in self.requirements:
            pypi.activate(requirements)
        return importlib.import_module(self.module, __name__)


QTENSOR = Engine("qtensor", ".ours")
ENGINES = {
    "float": Engine("PyTorch float", ".torch_float"),
    "inductor": Engine("torch.compile float", ".inductor", optional=True),
    "iree": Engine("IREE", ".iree", requirements=(PEERS, IREE), optional=True),
    "pytorch": Engine("PyTorch int8", ".torch_int8", peer=True),
    "onnxruntime": Engine("ONNX Runtime", ".onnx_runtime", peer=True, requirements=(PEERS,)),
    "openvino": Engine("OpenVINO", ".open_vino", peer=True, requirements=(PEERS,)),
    "qtensor": QTENSOR,
}
