"""Quantizes and compiles a torchvision classifier of each convolutional family, and checks it."""

import argparse
import copy
import dataclasses
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.ao.quantization as ao
from rich.console import Console
from rich.table import Table
from torch import Tensor, nn
from torch.ao.quantization import quantize_fx

import qtensor as qt
from bench import networks, recipes
from utils import pypi

ERROR_RATIO_LIMIT = 1.25
# An output that ignores the input has an error of 1 or more. It must not pass as right.
_SOURCE_ERROR_LIMIT = 0.75

# Each network's front end.
FAMILIES = {
    "alexnet": "FX",
    "convnext_tiny": "PT2E",
    "densenet121": "FX",
    "efficientnet_b0": "FX",
    "efficientnet_v2_s": "PT2E",
    "googlenet": "FX",
    "inception_v3": "PT2E",
    "mnasnet0_5": "PT2E",
    "mobilenet_v2": "PT2E",
    "mobilenet_v3_small": "FX",
    "regnet_y_400mf": "FX",
    "resnet18": "PT2E",
    "resnext50_32x4d": "FX",
    "shufflenet_v2_x0_5": "FX",
    "squeezenet1_1": "PT2E",
    "vgg11": "PT2E",
    "wide_resnet50_2": "FX",
}
_IMAGE_SIZE = 64
_LARGER_SIZES = {"inception_v3": 75}


@dataclass(frozen=True)
class Outcome:
    convolutions: int
    integer_convolutions: int
    source_error: float
    compiled_error: float

    @property
    def ratio(self) -> float:
        return self.compiled_error / self.source_error

    @property
    def misses(self) -> list[str]:
        checks = {
            "not every convolution is in integers": self.integer_convolutions == self.convolutions,
            f"the ratio is above {ERROR_RATIO_LIMIT}": self.ratio <= ERROR_RATIO_LIMIT,
            "the source's noise hides its signal": self.source_error <= _SOURCE_ERROR_LIMIT,
        }
        return [miss for miss, passed in checks.items() if not passed]


@torch.no_grad()
def check(name: str, front_end: str) -> Outcome:
    network = networks.load(name, pretrained=False, size=_LARGER_SIZES.get(name, _IMAGE_SIZE))
    images = network.samples
    source = _FRONT_ENDS[front_end](network.model, network.calibration.split(len(images)))
    fast = qt.compile(source, (images,))
    expected, convolutions = _run_and_count_convolutions(network.model, images)
    rows = fast.report().rows
    return Outcome(
        convolutions,
        sum(row.is_integer and row.has_weights and "conv" in row.ops for row in rows),
        _error(source(images), expected),
        _error(fast(images), expected),
    )


def _by_fx(model: nn.Module, batches: tuple[Tensor, ...]) -> nn.Module:
    # Seven bits for activations, as in PyTorch's x86 default, or its kernels would saturate.
    observer = ao.MinMaxObserver.with_args(quant_min=0, quant_max=127)
    config = ao.QConfig(observer, ao.default_per_channel_weight_observer)
    mapping = ao.get_default_qconfig_mapping("x86").set_global(config)
    prepared = quantize_fx.prepare_fx(copy.deepcopy(model), mapping, batches[:1])
    for batch in batches:
        prepared(batch)
    return quantize_fx.convert_fx(prepared)


def _by_pt2e(model: nn.Module, batches: tuple[Tensor, ...]) -> nn.Module:
    recipes.activate()
    from torchao.quantization.pt2e import MinMaxObserver, quantize_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    config = x86.get_default_x86_inductor_quantization_config()
    # The default histogram observers take minutes over a deep network.
    spec = dataclasses.replace(config.input_activation, observer_or_fake_quant_ctr=MinMaxObserver)
    config = dataclasses.replace(config, input_activation=spec, output_activation=spec)
    # Only a strict export lets the quantizer tell apart the two calls of a ResNet's relu.
    exported = torch.export.export(copy.deepcopy(model), batches[:1], strict=True).module()
    prepared = quantize_pt2e.prepare_pt2e(exported, x86.X86InductorQuantizer().set_global(config))
    for batch in batches:
        prepared(batch)
    converted: nn.Module = quantize_pt2e.convert_pt2e(prepared)
    return converted


_FRONT_ENDS: dict[str, Callable[[nn.Module, tuple[Tensor, ...]], nn.Module]] = {
    "FX": _by_fx,
    "PT2E": _by_pt2e,
}


def _run_and_count_convolutions(model: nn.Module, images: Tensor) -> tuple[Tensor, int]:
    """Counts calls, since a model may hold layers that only training uses."""
    called: list[nn.Module] = []
    with nn.modules.module.register_module_forward_hook(lambda layer, *_: called.append(layer)):
        logits = model(images)
    return logits, sum(isinstance(layer, nn.Conv2d) for layer in called)


def _error(actual: Tensor, expected: Tensor) -> float:
    """The L2 error, relative to the part of `expected` that differs between images."""
    return float((actual - expected).norm() / (expected - expected.mean(0)).norm())


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench families", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FAMILIES))
    parser.add_argument("--front-end", choices=_FRONT_ENDS, help="use this one for every network")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in FAMILIES]:
        parser.error(f"unknown network {unknown[0]!r}: choose from {', '.join(FAMILIES)}")
    # The front ends warn of deprecations.
    warnings.simplefilter("ignore")

    table = Table("Network", "Front end", "Integer convs", "Source", "qtensor", "Ratio")
    table.caption = "The L2 error against the float model, relative to what varies between images"
    misses = []
    for name in options.names or FAMILIES:
        print(name, file=sys.stderr)
        front_end = options.front_end or FAMILIES[name]
        try:
            outcome = check(name, front_end)
        except qt.CompileError as error:
            table.add_row(name, front_end, "error")
            misses.append(f"{name}: {error}")
            continue
        counts = f"{outcome.integer_convolutions} of {outcome.convolutions}"
        errors = (f"{error:.1%}" for error in (outcome.source_error, outcome.compiled_error))
        table.add_row(name, front_end, counts, *errors, f"{outcome.ratio:.2f}")
        misses += [f"{name}: {miss}" for miss in outcome.misses]
    Console().print(table)
    for miss in misses:
        print(miss, file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pypi.InstallError as error:
        sys.exit(str(error))
