"""Compresses files into parts that are each small enough to travel."""

import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bench import BenchError
from bench.cuda.device.parts import SUFFIX, ZSTD_FLAGS


def pack(root: Path, groups: Mapping[str, Sequence[Path]], stem: Path, limit: int) -> None:
    """Adds to the folders STEM-1, STEM-2 and so on new ones, of at most `limit` bytes each.

    The paths of a group, which lie in `root`, may repeat each other, and so share an archive.
    """
    with tempfile.TemporaryDirectory(dir=stem.parent) as scratch:
        archives = [
            archive
            for name, paths in groups.items()
            for archive in _compress(root, paths, Path(scratch, name), limit)
        ]
        room = dict.fromkeys(stem.parent.glob(f"{stem.name}-[0-9]*"), 0)
        for archive in sorted(archives, key=lambda archive: -archive.stat().st_size):
            size = archive.stat().st_size
            new = Path(f"{stem}-{len(room) + 1}")
            part = next((part for part, left in room.items() if left >= size), new)
            room[part] = room.get(part, limit) - size
            part.mkdir(exist_ok=True)
            archive.rename(part / archive.name)


def _compress(root: Path, paths: Sequence[Path], stem: Path, limit: int) -> Iterator[Path]:
    """Yields one archive, or if that is too large, those of two shorter runs of `paths`."""
    archive = Path(f"{stem}{SUFFIX}")
    with tempfile.NamedTemporaryFile(dir=stem.parent) as plain:
        with tarfile.open(plain.name, "w", dereference=True) as tar:
            for path in paths:
                tar.add(path, path.relative_to(root))
        subprocess.run(["zstd", *ZSTD_FLAGS, "-T0", plain.name, "-o", archive], check=True)
    archive.chmod(0o644)
    if (size := archive.stat().st_size) <= limit:
        yield archive
        return
    if len(paths) == 1:
        raise BenchError(f"{paths[0].name} takes {size / 2**20:.1f} MiB, which no part can hold")
    archive.unlink()
    cut = _find_cut([path.name for path in paths])
    yield from _compress(root, paths[:cut], Path(f"{stem}-a"), limit)
    yield from _compress(root, paths[cut:], Path(f"{stem}-b"), limit)


def _find_cut(names: Sequence[str]) -> int:
    """Where neighbours' names have least in common, since like names hold like weights."""

    def cost(index: int) -> tuple[int, int]:
        return len(os.path.commonprefix(names[index - 1 : index + 1])), abs(2 * index - len(names))

    return min(range(1, len(names)), key=cost)
