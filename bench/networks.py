"""The float networks under test, with inputs to calibrate and to check them."""

from dataclasses import dataclass
from importlib.resources import files

import timm
import torch
import torchvision
from PIL import Image
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torchvision import transforms

from bench import BenchError

SLOW_CORNER = "slow_corner"
DEFAULT = ("resnet18", "resnet50", "mobilenet_v2")

# These checkpoints have the same layers and parameter names as torchvision's networks.
_CHECKPOINTS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
_IMAGE_SIZES = {"inception_v3": 299}
_PHOTOS = (
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "motorcycle_left.png",
    "rocket.jpg",
)


@dataclass(frozen=True)
class Network:
    name: str
    weights: str
    """Where the weights came from."""
    model: nn.Module
    calibration: Tensor
    samples: Tensor
    """Inputs that differ from the calibration set, for checking and timing."""


def names() -> list[str]:
    """Everything that `load` accepts."""
    return [*torchvision.models.list_models(torchvision.models), SLOW_CORNER]


def load(name: str, *, pretrained: bool) -> Network:
    """Builds the same network and inputs on every call."""
    torch.manual_seed(0)
    return _slow_corner() if name == SLOW_CORNER else _classifier(name, pretrained)


def _classifier(name: str, pretrained: bool) -> Network:
    size = _IMAGE_SIZES.get(name, 224)
    calibration = torch.cat([_random_crops(size) for _ in range(4)])
    samples = _random_crops(size)
    model = torchvision.models.get_model(name).eval()
    if pretrained and (checkpoint := _CHECKPOINTS.get(name)):
        model.load_state_dict(_download(checkpoint))
        return Network(name, checkpoint, model, calibration, samples)
    _condition(model, calibration[: len(_PHOTOS)])
    return Network(name, "seeded", model, calibration, samples)


def _download(checkpoint: str) -> dict[str, Tensor]:
    try:
        return dict(timm.create_model(f"hf-hub:{checkpoint}", pretrained=True).state_dict())
    except OSError as error:
        raise BenchError(
            f"cannot download {checkpoint}: {error}\nTo run without it, pass --seeded."
        ) from error


def _random_crops(size: int) -> Tensor:
    """One crop of each photo."""
    crop = transforms.Compose(
        [
            transforms.RandomResizedCrop(size, scale=(0.4, 1.0)),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
        ]
    )
    folder = files("skimage.data")
    return torch.stack([crop(Image.open(str(folder / name)).convert("RGB")) for name in _PHOTOS])


@torch.no_grad()
def _condition(model: nn.Module, images: Tensor) -> None:
    """Makes a fresh network pass its input on without amplifying quantization noise.

    As initialized, the noise grows until it hides the signal, and a wrong engine would look like
    a right one. Real statistics and a positive shift keep most activations in their linear part.
    """
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.5)
            layer.bias.fill_(1.0)
            layer.train()
        elif isinstance(layer, nn.Linear) and not layer.weight.any():
            layer.reset_parameters()  # Some heads start at zero.
    model(images)
    model.eval()


def _slow_corner() -> Network:
    """A dilated depthwise convolution, which misses most engines' fast paths."""
    model = nn.Sequential(nn.Conv2d(64, 64, 3, padding=2, dilation=2, groups=64)).eval()
    # Inputs that span exactly these codes calibrate to a zero point of 128.
    calibration, samples = (torch.randint(0, 256, (2, 4, 64, 56, 56)) - 128) / 64
    return Network(SLOW_CORNER, "seeded", model, calibration, samples)
