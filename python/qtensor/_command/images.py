"""Finds the images in a folder, and reads them."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

_SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".ppm", ".pgm"}
_SUFFIXES |= {".tif", ".tiff", ".webp"}
# Files that systems and archivers leave among the user's.
_HIDDEN = ".", "__MACOSX", "@eaDir"


def find_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the images in the folder and below it, and then its other files."""
    images, others, seen = [], [], set()
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        # A link may lead back to a folder above it.
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        for path in (Path(parent, x) for x in sorted(files) if not x.startswith(_HIDDEN)):
            if path.suffix.lower() in _SUFFIXES:
                images.append(path)
            else:
                others.append(path)
    return images, others


def _raise(error: OSError) -> None:
    raise error


def read_image(path: Path) -> Any:
    """Returns it upright and in RGB, as a pipeline reads it."""
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16") or (image.mode == "I" and stored.format == "PPM"):
                # Converting would clip these at 255.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.mode in ("I", "F"):
                raise ValueError("its pixels have 32 bits, and so no known range")
            return image.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image: {error}") from None
