"""Chooses the examples to calibrate on, and others to compare on."""

import argparse
import random
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from .texts import read_texts


class Examples(NamedTuple):
    # "texts", "pairs" or "images". A text is a tuple of one string, and a pair a tuple of two.
    noun: str
    calibration: list[Any]
    held_out: list[Any]
    # What was read, in a sentence or two.
    summary: str


def _split(items: list[Any], samples: int) -> tuple[list[Any], list[Any]]:
    """Draws from the whole file or folder, which may be sorted by class."""
    drawn = random.Random(0).sample(items, min(len(items), 2 * samples))
    middle = (len(drawn) + 1) // 2
    return drawn[:middle], drawn[middle:]


def _list_suffixes(paths: list[Path]) -> str:
    counts = Counter(path.suffix.lower() or "without a suffix" for path in paths)
    return ", ".join(f"{count} {suffix}" for suffix, count in counts.most_common(5))


def read_examples(options: argparse.Namespace) -> Examples:
    path, note = options.data, ""
    items: list[Any]
    if path.is_dir():
        from .images import find_images, read_image

        if options.column or options.encoding:
            raise ValueError(f"--column and --encoding are for a file, but {path} is a folder")
        noun, (items, others) = "images", find_images(path)
        note = f" Other files are left out: {_list_suffixes(others)}." if others else ""
    else:
        items = read_texts(path, options.column, options.encoding)
        noun = "pairs" if items and len(items[0]) == 2 else "texts"
    if len(items) < 2:
        raise ValueError(
            f"{path} must have at least two {noun}, to calibrate and to compare on, but has "
            f"{len(items)}.{note}".removesuffix(".")
        )
    first, second = _split(items, options.samples)
    if noun == "images":
        first, second = list(map(read_image, first)), list(map(read_image, second))
    summary = (
        f"{path} has {len(items)} {noun}: {len(first)} are used to calibrate, and {len(second)} "
        f"others to compare.{note}"
    )
    return Examples(noun, first, second, summary)
