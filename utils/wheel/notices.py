"""Collects the licences of the code that a wheel bundles, from the environment's conda packages."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple


class Bundled(NamedTuple):
    package: str
    what: str
    # Patterns for its notices among the package's licence files.
    licences: tuple[str, ...] = ("**/*",)
    # Installed files that are a notice, or headers that start with one.
    installed: tuple[str, ...] = ()


RUNTIME = (
    Bundled("flatbuffers", "FlatBuffers' headers"),
    Bundled(
        "libstdcxx",
        "parts of GCC's C++ library, compiled in under its Runtime Library Exception",
        licences=(),
        installed=("share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION",),
    ),
    Bundled("nanobind", "nanobind, with robin-map"),
    Bundled("xxhash", "xxHash's header"),
)
COMPILER = (
    Bundled("libtorch", "LibTorch's headers", licences=("LICENSE", "NOTICE")),
    Bundled("lld", "lld's ELF linker"),
    Bundled(
        "llvmdev",
        "LLVM",
        installed=tuple(
            f"include/llvm/Support/{name}.h" for name in ("ConvertUTF", "MD5", "xxhash")
        ),
    ),
    Bundled("mlir", "MLIR"),
    Bundled("zstd", "Zstandard"),
)


def _record(prefix: Path, package: str) -> Any:
    for path in (prefix / "conda-meta").glob(f"{package}-*.json"):
        if path.name.rsplit("-", 2)[0] == package:
            return json.loads(path.read_text())
    raise SystemExit(f"cannot find the licence of {package}, which is no conda package in {prefix}")


def _licence_folder(record: Any) -> Path:
    """Conda installs no licence files. They stay in its cache, which this refills if it must."""
    folder = Path(record["link"]["source"], "info", "licenses")
    if folder.is_dir():
        return folder
    manager = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if not manager:
        raise SystemExit(f"{folder} is gone, and fetching it needs micromamba, mamba or conda")
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "environment")
        command = [manager, "create", "--yes", "--quiet", f"--prefix={prefix}", record["url"]]
        subprocess.run(command, check=True)
        return Path(_record(prefix, record["name"])["link"]["source"], "info", "licenses")


def _installed_notice(path: Path) -> tuple[str, bytes]:
    if path.suffix != ".h":
        return path.name, path.read_bytes()
    comments = re.match(rb"(/\*.*?\*/\s*)+", path.read_bytes(), re.DOTALL)
    if not comments:
        raise SystemExit(f"{path} does not start with a notice")
    return f"{path.stem}.txt", comments[0]


def collect(bundled: tuple[Bundled, ...], prefix: Path) -> dict[str, bytes]:
    """Returns the notices by their paths, with an index of them."""
    notices: dict[str, bytes] = {}
    index = [
        "This wheel contains code from these projects. Each folder has the notices of one.",
        "",
    ]
    for item in sorted(bundled):
        record = _record(prefix, item.package)
        files = dict(_installed_notice(prefix / name) for name in item.installed)
        for pattern in item.licences:
            folder = _licence_folder(record)
            paths = sorted(filter(Path.is_file, folder.glob(pattern)))
            if not paths:
                raise SystemExit(f"{item.package} has no licence file {pattern} in {folder}")
            files |= {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        notices |= {f"third-party/{item.package}/{name}": text for name, text in files.items()}
        index.append(f"{item.package} {record['version']} ({record['license']}): {item.what}")
    return {"third-party/README.txt": "\n".join([*index, ""]).encode(), **notices}
