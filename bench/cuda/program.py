"""Writes a bundle's `program` folder: the runtime, the libraries that it needs, and the scripts."""

import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import qtensor as qt
from bench import SOURCE, BenchError

_TOOLS = ("qt-run", "zstd")
_SCRIPTS = ("check", "speed")
_MODULES = ("__init__.py", "conditioning.py", "cuda/__init__.py", "cuda/device/*.py")
# The C library stays the machine's own.
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")

_LAUNCHER = """\
#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
# Not every way of copying a folder keeps its modes.
[ -x "$here/bin/zstd" ] || chmod +x "$here"/bin/*
export LD_LIBRARY_PATH="$here/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
export PYTHONPATH="$here" PYTHONUNBUFFERED=1
# Workers are killed, and the tracker would report the locks that it then frees.
export PYTHONWARNINGS=ignore::UserWarning:multiprocessing.resource_tracker
exec python3 -P -m bench.cuda.device.{script} "$@"
"""


def write(folder: Path) -> None:
    package = Path(qt.__file__).parent
    for file in package.rglob("*.py"):
        _copy(file, folder / "qtensor" / file.relative_to(package))
    for pattern in _MODULES:
        for file in SOURCE.glob(pattern):
            _copy(file, folder / file.relative_to(SOURCE.parent))

    binaries = {_find_runtime_module(): "qtensor"} | {_find_tool(name): "bin" for name in _TOOLS}
    binaries |= {library: "lib" for binary in binaries for library in _find_libraries(binary)}
    for binary, place in binaries.items():
        destination = folder / place / binary.name
        _copy(binary, destination)
        subprocess.run(["strip", "--strip-debug", destination], check=True)

    for script in _SCRIPTS:
        (folder / script).write_text(_LAUNCHER.format(script=script))
        (folder / script).chmod(0o755)


def _copy(file: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, destination)


def _find_runtime_module() -> Path:
    spec = importlib.util.find_spec("qtensor._runtime")
    if spec is None or spec.origin is None:
        raise BenchError("qtensor's runtime module is not built")
    return Path(spec.origin)


def _find_tool(name: str) -> Path:
    if (path := shutil.which(name)) is None:
        raise BenchError(f"{name} is not on PATH")
    return Path(path)


def _find_libraries(binary: Path) -> list[Path]:
    paths = re.findall(r"=> (/.*) \(0x", subprocess.check_output(["ldd", binary], text=True))
    return [Path(path) for path in paths if not path.startswith(_SYSTEM_FOLDERS)]
