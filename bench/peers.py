"""Installs ONNX Runtime and OpenVINO apart from the project's environment."""

import os
import shutil
import subprocess
import sys

from bench import BUILD, SOURCE, BenchError

REQUIREMENTS = SOURCE / "requirements.txt"
_FOLDER = BUILD / "bench-peers"
_STAMP = _FOLDER / REQUIREMENTS.name


def activate() -> None:
    """Makes the peers importable, with telemetry off. Installs them when the pins change."""
    if not _STAMP.exists() or _STAMP.read_text() != REQUIREMENTS.read_text():
        _install()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO and NNCF send nothing when this import fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    # Last on the path, so nothing here can shadow the environment's packages.
    sys.path.append(str(_FOLDER))


def _install() -> None:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    options = ["--quiet", "--no-deps", "--target", str(_FOLDER), "-r", str(REQUIREMENTS)]
    pip = subprocess.run(
        [sys.executable, "-m", "pip", "install", *options],
        capture_output=True,
        text=True,
        check=False,
    )
    if pip.returncode:
        raise BenchError(
            f"cannot install the peers:\n{pip.stderr.strip()}\n"
            "To run without them, pass --engines float pytorch qtensor."
        )
    # Written last, so an interrupted install is redone.
    shutil.copyfile(REQUIREMENTS, _STAMP)
