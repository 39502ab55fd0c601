"""Makes a fresh network pass its input on without amplifying quantization noise.

As initialized, either the signal fades or the noise grows until it hides the signal, and a wrong
engine would look like a right one. Real statistics and a positive shift keep most activations in
their linear part.
"""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

_GAIN, _SHIFT = 0.5, 1.0


@torch.no_grad()
def condition(model: nn.Module, images: Tensor) -> None:
    has_norms = any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
                layer.weight.fill_(_GAIN)
                layer.bias.fill_(_SHIFT)
                layer.train()
            elif isinstance(layer, nn.Linear) and not layer.weight.any():
                layer.reset_parameters()  # Some heads start at zero.
            elif isinstance(layer, nn.Conv2d | nn.Linear) and not has_norms:
                hooks.enter_context(layer.register_forward_hook(_normalize))
            elif hasattr(layer, "layer_scale"):
                layer.get_parameter("layer_scale").fill_(_GAIN)  # ConvNeXt's blocks start muted.
        model(images)
    model.eval()


def _normalize(layer: nn.Conv2d | nn.Linear, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    """Folds into `layer` what a batch norm after it would do, with one gain for all channels."""
    assert layer.bias is not None
    channels = output.movedim(1 if isinstance(layer, nn.Conv2d) else -1, 0).flatten(1)
    mean = channels.mean(1)
    gain = _GAIN / (channels - mean[:, None]).std()
    layer.weight.mul_(gain)
    layer.bias.sub_(mean).mul_(gain).add_(_SHIFT)
    return layer.forward(*inputs)
