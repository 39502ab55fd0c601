"""The float networks under test, with inputs to calibrate and to check them."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torchvision import transforms

from bench import BenchError
from bench.conditioning import condition
from bench.unet import UNet

SLOW_CORNER = "slow_corner"
UNET = "unet"
DEFAULT = ("resnet18", "resnet50", "mobilenet_v2", "mobilenet_v3_large", "efficientnet_b0")

# These checkpoints have the same layers and parameter names as torchvision's networks.
_CHECKPOINTS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
_IMAGE_SIZES = {"inception_v3": 299}
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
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
    return [*torchvision.models.list_models(torchvision.models), UNET, SLOW_CORNER]


def load(name: str, *, pretrained: bool, size: int | None = None) -> Network:
    """Builds the same network and inputs on every call. `size` overrides the images' side."""
    torch.manual_seed(0)
    if name == SLOW_CORNER:
        return _slow_corner()
    return _on_photos(name, pretrained, size or _IMAGE_SIZES.get(name, 224))


def _on_photos(name: str, pretrained: bool, size: int) -> Network:
    calibration = torch.cat([random_crops(size) for _ in range(4)])
    samples = random_crops(size)
    model = (UNet() if name == UNET else torchvision.models.get_model(name)).eval()
    if pretrained and (checkpoint := _CHECKPOINTS.get(name)):
        model.load_state_dict(_download(checkpoint))
        return Network(name, checkpoint, model, calibration, samples)
    condition(model, calibration[: len(_PHOTOS)])
    return Network(name, "seeded", model, calibration, samples)


def _download(checkpoint: str) -> dict[str, Tensor]:
    import timm  # Slow to import, and seeded networks do without it.

    try:
        return dict(timm.create_model(f"hf-hub:{checkpoint}", pretrained=True).state_dict())
    except OSError as error:
        raise BenchError(
            f"cannot download {checkpoint}: {error}\nTo run without it, pass --seeded."
        ) from error


def batch_rows(count: int, size: int) -> list[list[int]]:
    """Deals `count` rows into full batches: the last one wraps around."""
    return [[row % count for row in range(first, first + size)] for first in range(0, count, size)]


def random_crops(
    size: int, mean: Sequence[float] = _IMAGENET_MEAN, std: Sequence[float] = _IMAGENET_STD
) -> Tensor:
    """One crop of each photo."""
    crop = transforms.Compose(
        [
            transforms.RandomResizedCrop(size, scale=(0.4, 1.0)),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(mean, std),
        ]
    )
    folder = files("skimage.data")
    return torch.stack([crop(Image.open(str(folder / name)).convert("RGB")) for name in _PHOTOS])


def _slow_corner() -> Network:
    """A dilated depthwise convolution, which misses most engines' fast paths."""
    model = nn.Sequential(nn.Conv2d(64, 64, 3, padding=2, dilation=2, groups=64)).eval()
    # Inputs that span exactly these codes calibrate to a zero point of 128.
    calibration, samples = (torch.randint(0, 256, (2, 4, 64, 56, 56)) - 128) / 64
    return Network(SLOW_CORNER, "seeded", model, calibration, samples)
