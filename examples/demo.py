"""Quantizes a pretrained ResNet-18, compiles it with qtensor, and classifies photos."""

import argparse
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from rich.console import Console
from rich.progress import track
from rich.table import Table
from timm.data.config import resolve_model_data_config
from timm.data.imagenet_info import ImageNetInfo
from timm.data.transforms_factory import create_transform
from torch import Tensor, nn
from torchvision import transforms

import qtensor as qt

MODEL = "timm/resnet18.a1_in1k"
PHOTOS = Path(str(files("skimage.data")))  # These ship inside scikit-image.
SAMPLES = ["chelsea.png", "coffee.png", "motorcycle_left.png", "camera.png"]
CALIBRATION = [*SAMPLES, "astronaut.png", "coins.png", "grass.png", "rocket.jpg"]

Classifier = Callable[[Tensor], Tensor]
console = Console(markup=False, highlight=False)


def read_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path) as photo:
            return ImageOps.exif_transpose(photo).convert("RGB")
    except UnidentifiedImageError:
        sys.exit(f"Cannot read {path}: not a known image format")
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}")


def quantize(model: nn.Module, preprocess: Callable[[Image.Image], Tensor]) -> nn.Module:
    """Post-training quantization, calibrated on crops and flips of a few photos."""
    torch.manual_seed(0)
    crop, flip = transforms.RandomResizedCrop(256, (0.3, 1.0)), transforms.RandomHorizontalFlip()
    photos = [read_photo(PHOTOS / name) for name in CALIBRATION]
    batches = [torch.stack([preprocess(flip(crop(photo))) for photo in photos]) for _ in range(4)]
    return qt.quantize(model, batches)


def label(logits: Tensor) -> str:
    confidence, index = logits.flatten().softmax(0).max(0)
    name = ImageNetInfo().index_to_description(int(index)).split(",")[0]
    return f"{name} {confidence:.0%}"


def milliseconds(classify: Classifier, x: Tensor) -> float:
    time.sleep(0.3)  # The last engine's threads spin for a while, and would take cores.
    return 1e3 * statistics.median(timeit.repeat(lambda: classify(x), number=1, repeat=30))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="*", type=Path, help="default: a few sample photos")
    paths = parser.parse_args().photo or [PHOTOS / name for name in SAMPLES]
    photos = [read_photo(path) for path in paths]

    torch.set_grad_enabled(False)

    console.print(f"Loading {MODEL}")
    try:
        model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()
    except OSError as error:
        sys.exit(f"Cannot download {MODEL}: {error}")
    preprocess = create_transform(**resolve_model_data_config(model))
    inputs = [preprocess(photo).unsqueeze(0) for photo in photos]
    int8 = quantize(model, preprocess)

    threads = torch.get_num_threads()
    with console.status("Compiling"):
        start = time.perf_counter()
        fast = qt.compile(int8, (inputs[0],), threads=threads, strict=True)
    console.print(f"Compiled for {fast.target} in {time.perf_counter() - start:.1f} s")

    engines: dict[str, Classifier] = {"PyTorch float": model, "qtensor int8": fast}
    table = Table("Photo", *engines, caption=f"Median time per photo, threads: {threads}")
    for path, x in zip(paths, inputs, strict=True):
        table.add_row(path.stem, *(label(classify(x)) for classify in engines.values()))
    timed = track(engines.values(), "Timing", console=console, transient=True)
    table.add_section()
    table.add_row("Time", *(f"{milliseconds(classify, inputs[0]):.1f} ms" for classify in timed))
    console.print(table)


if __name__ == "__main__":
    main()
