"""Trains a small network on scikit-learn's digits with each QAT front end, and compiles it.

./dev run --front-ends python examples/digits.py
"""

import argparse
import copy
import logging
import warnings
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

import torch
import torch.ao.quantization as ao
import torch.nn.functional as F
from rich.console import Console
from rich.table import Table
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn
from torch.ao.quantization import quantize_fx

import qtensor as qt

BATCH = 64

Train = Callable[[nn.Module], None]


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            OrderedDict(
                conv1=nn.Conv2d(1, 16, 3, padding=1, bias=False),
                norm1=nn.BatchNorm2d(16),
                relu1=nn.ReLU(),
                conv2=nn.Conv2d(16, 32, 3, padding=1, bias=False),
                norm2=nn.BatchNorm2d(32),
                relu2=nn.ReLU(),
                pool=nn.MaxPool2d(2),
                flatten=nn.Flatten(),
                linear=nn.Linear(32 * 4 * 4, 10),
            )
        )

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.layers(x)
        return logits


def with_eager_mode(model: Network, images: Tensor, train: Train) -> nn.Module:
    groups = [["conv1", "norm1", "relu1"], ["conv2", "norm2", "relu2"]]
    wrapped = ao.QuantWrapper(ao.fuse_modules_qat(model.layers, groups))
    wrapped.qconfig = ao.get_default_qat_qconfig("x86")
    prepared = ao.prepare_qat(wrapped)
    train(prepared)
    converted: nn.Module = ao.convert(prepared.eval())
    return converted


def with_fx(model: Network, images: Tensor, train: Train) -> nn.Module:
    mapping = ao.get_default_qat_qconfig_mapping("x86")
    prepared = quantize_fx.prepare_qat_fx(model, mapping, (images,))
    train(prepared)
    return quantize_fx.convert_fx(prepared.eval())


def with_pt2e(model: Network, images: Tensor, train: Train) -> nn.Module:
    from torchao.quantization.pt2e import disable_observer, move_exported_model_to_eval
    from torchao.quantization.pt2e.quantize_pt2e import prepare_qat_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    any_batch = ({0: torch.export.Dim.DYNAMIC},)
    exported = torch.export.export(model, (images,), dynamic_shapes=any_batch).module()
    config = x86.get_default_x86_inductor_quantization_config(is_qat=True)
    quantizer = x86.X86InductorQuantizer().set_global(config)
    prepared: nn.Module = prepare_qat_pt2e(exported, quantizer)
    train(prepared)
    # qtensor takes the result of convert_pt2e too, but needs no conversion.
    move_exported_model_to_eval(prepared)
    return prepared.apply(disable_observer)


def with_brevitas(model: Network, images: Tensor, train: Train) -> nn.Module:
    """Four bits for the weights and the hidden activations."""
    from brevitas import nn as qnn

    trained, layers = model.state_dict(), model.layers
    conv = partial(qnn.QuantConv2d, kernel_size=3, padding=1, bias=False, weight_bit_width=4)
    layers.conv1, layers.conv2 = conv(1, 16), conv(16, 32)
    layers.relu1, layers.relu2 = qnn.QuantReLU(bit_width=4), qnn.QuantReLU(bit_width=4)
    layers.linear = qnn.QuantLinear(32 * 4 * 4, 10, weight_bit_width=4)
    model.load_state_dict(trained, strict=False)
    quantized = nn.Sequential(qnn.QuantIdentity(bit_width=8), model)
    train(quantized)
    return quantized.eval()


def with_nncf(model: Network, images: Tensor, train: Train) -> nn.Module:
    import nncf
    from nncf.torch.quantization import extensions, reference

    nncf.set_log_level(logging.ERROR)
    # NNCF's Python kernels are quick enough here, and its C++ ones take a minute to build.
    kernels = reference.torch_executor
    extensions.QuantizedFunctionsCPU.get = {
        "Quantize_forward": kernels.forward,
        "Quantize_backward": kernels.backward,
    }.get

    quantized: nn.Module = nncf.quantize(model.eval(), nncf.Dataset([images]), subset_size=1)
    train(quantized.train())
    return quantized.eval()


FRONT_ENDS = {
    "torch.ao eager": with_eager_mode,
    "torch.ao FX": with_fx,
    "torchao PT2E": with_pt2e,
    "Brevitas": with_brevitas,
    "NNCF": with_nncf,
}


def load() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The images to train on, those held out, and the labels of each."""
    digits = load_digits()
    images, labels = torch.tensor(digits.images).float()[:, None] / 16, torch.tensor(digits.target)
    return tuple(train_test_split(images, labels, random_state=0, stratify=digits.target))


def fit(model: nn.Module, images: Tensor, labels: Tensor, epochs: int, rate: float) -> None:
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for _ in range(epochs):
        order = torch.randperm(len(images))
        for batch in order[: len(order) // BATCH * BATCH].split(BATCH):
            optimizer.zero_grad()
            F.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()


@torch.no_grad()
def predict(model: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    return model(images).argmax(1)


def agreement(first: Tensor, second: Tensor) -> str:
    return f"{(first == second).float().mean():.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--epochs", type=int, default=8, help="in float, and again with QAT")
    epochs = parser.parse_args().epochs
    if epochs < 1:
        parser.error("--epochs must be at least 1")

    # The front ends warn of deprecations, and of GPU kernels that they cannot load.
    warnings.filterwarnings("ignore", module="torch|brevitas|nncf|copyreg")
    warnings.filterwarnings("ignore", message=r"(?s).*deprecated")
    for logger in ("torchao", "torch.utils._pytree"):
        logging.getLogger(logger).setLevel(logging.ERROR)

    torch.manual_seed(0)
    images, held_out, labels, answers = load()
    model = Network()
    fit(model, images, labels, epochs, rate=3e-3)
    train = partial(fit, images=images, labels=labels, epochs=epochs, rate=3e-4)

    table = Table("Front end", "PyTorch", "qtensor", "Same answer", "Integer layers")
    table.title = f"Accuracy on {len(held_out)} held-out digits"
    table.add_row("None (float)", agreement(predict(model.eval(), held_out), answers))
    for name, quantize in FRONT_ENDS.items():
        quantized = quantize(copy.deepcopy(model).train(), images[:BATCH], train)
        fast = qt.compile(quantized, (held_out,), strict=True)
        before, after = predict(quantized, held_out), predict(fast, held_out)
        layers = [row for row in fast.report().rows if row.has_weights]
        table.add_row(
            name,
            agreement(before, answers),
            agreement(after, answers),
            agreement(before, after),
            f"{sum(row.is_integer for row in layers)} of {len(layers)}",
        )
    Console().print(table)


if __name__ == "__main__":
    main()
