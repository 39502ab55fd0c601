"""Text, speech and photos. Each kind comes in two sets, one to calibrate and one to test."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import signal
from scipy.io import wavfile
from torchvision import transforms

from bench import BenchError
from bench.encoders import SENTENCES

SAMPLE_RATE = 16_000
_PASSAGES = Path(__file__).with_name("passages.txt").read_text().splitlines()
_CALIBRATION_PHOTOS = ("astronaut.png", "camera.png", "chelsea.png", "brick.png")
_TEST_PHOTOS = ("coffee.png", "coins.png", "motorcycle_left.png", "rocket.jpg")


class Split[T](NamedTuple):
    calibration: Sequence[T]
    tests: Sequence[T]

    def map[U](self, function: Callable[[T], U]) -> "Split[U]":
        return Split([function(x) for x in self.calibration], [function(x) for x in self.tests])

    def batch(self, size: int) -> "Split[list[T]]":
        def cut(items: Sequence[T]) -> list[list[T]]:
            return [list(items[start : start + size]) for start in range(0, len(items), size)]

        return Split(cut(self.calibration), cut(self.tests))


def sentences() -> Split[str]:
    return Split(SENTENCES[:8], SENTENCES[8:])


def passages() -> Split[str]:
    return Split(_PASSAGES[:4], _PASSAGES[4:])


def photos(calibration: int, tests: int, size: int = 224) -> Split[Image.Image]:
    """Random crops of scikit-image's photos. The two sets share no photo."""
    crop = transforms.RandomResizedCrop(size, scale=(0.4, 1.0))

    def draw(names: Sequence[str], count: int) -> list[Image.Image]:
        images = [Image.open(str(files("skimage.data") / name)).convert("RGB") for name in names]
        return [crop(images[index % len(images)]) for index in range(count)]

    torch.manual_seed(0)
    return Split(draw(_CALIBRATION_PHOTOS, calibration), draw(_TEST_PHOTOS, tests))


def speak(text: str) -> NDArray[np.float32]:
    if not shutil.which("espeak-ng"):
        raise BenchError("speech needs the program espeak-ng, which Linux distributions package")
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "150", "-w", file.name, text], check=True)
        rate, samples = wavfile.read(file.name)
    return np.asarray(signal.resample_poly(samples / 2**15, SAMPLE_RATE, rate), np.float32)
