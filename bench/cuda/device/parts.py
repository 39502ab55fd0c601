"""The parts of a bundle: folders of archives, named KIND-1, KIND-2 and so on, beside `program`."""

import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from bench import SOURCE

PROGRAM = SOURCE.parent
SUFFIX = ".tar.zst"
# Files of one network hold the same weights, which a window of 1 GiB stores once.
ZSTD_FLAGS = ("--quiet", "--long=30")


def find(kind: str) -> list[Path]:
    return sorted(PROGRAM.parent.glob(f"{kind}-*"), key=lambda part: (len(part.name), part.name))


@contextmanager
def unpacked(parts: Sequence[Path]) -> Iterator[Path]:
    """A temporary folder with the contents of `parts`."""
    archives = [archive for part in parts for archive in part.glob(f"*{SUFFIX}")]
    if not archives:
        raise SystemExit(f"error: found no archives in the parts {list(map(str, parts))}")
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda archive: _unpack(archive, folder), archives))
        yield Path(folder)


def _unpack(archive: Path, folder: str) -> None:
    command = [str(PROGRAM / "bin/zstd"), *ZSTD_FLAGS, "--decompress", "--stdout", str(archive)]
    with tempfile.TemporaryFile() as plain:
        subprocess.run(command, stdout=plain, check=True)
        plain.seek(0)
        with tarfile.open(fileobj=plain) as tar:
            tar.extractall(folder, filter="data")
