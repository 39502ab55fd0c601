"""Installs a list in requirements/ under build/, apart from the project's environment.

`python utils/pypi.py LIST COMMAND...` runs a command that can import the list's packages.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent

FRONT_ENDS = _ROOT / "requirements" / "front-ends.txt"
PEERS = _ROOT / "requirements" / "peers.txt"
OPERATORS = _ROOT / "requirements" / "operators.txt"
IREE = _ROOT / "requirements" / "iree.txt"
LLAMA_CPP = _ROOT / "requirements" / "llama-cpp.txt"
GENERATION = _ROOT / "requirements" / "generation.txt"
RAY = _ROOT / "requirements" / "ray.txt"
ARRAY_BACKENDS = _ROOT / "requirements" / "array-backends.txt"
AUDITWHEEL = _ROOT / "requirements" / "auditwheel.txt"


class InstallError(Exception):
    """pip failed. The message holds what it said."""


def activate(requirements: Path) -> None:
    """Lets this process and its children import the packages, with telemetry off."""
    folder = str(_installed(requirements))
    os.environ.update(NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")
    # OpenVINO sends nothing when this import fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    if folder not in sys.path:
        sys.path.append(folder)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), folder]))


def _installed(requirements: Path) -> Path:
    """The list's folder, filled anew when the pins change. Concurrent callers take turns."""
    folder = _ROOT / "build" / "pypi" / requirements.stem
    stamp = folder / requirements.name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != requirements.read_text():
            _install(requirements, folder)
            # Written last, so an interrupted install is redone.
            shutil.copyfile(requirements, stamp)
    return folder


def _install(requirements: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    options = ["--quiet", "--no-deps", f"--target={folder}"]
    pip = subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, f"--requirement={requirements}"],
        capture_output=True,
        text=True,
        check=False,
    )
    if pip.returncode:
        raise InstallError(f"cannot install {requirements}:\n{pip.stderr.strip()}")


if __name__ == "__main__":
    _, name, *command = sys.argv
    try:
        activate(Path(name))
        os.execvp(command[0], command)
    except (InstallError, OSError) as error:
        sys.exit(f"cannot run {command[0]}: {error}")
