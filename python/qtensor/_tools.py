"""Starts the command-line tools that a wheel carries."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from ._pytorch import can_read_torchscript, installed_version


def main() -> NoReturn:
    name = Path(sys.argv[0]).name
    # The tools read a .pt2 file with this Python, even if its environment is not active.
    os.environ.setdefault("QTENSOR_PYTHON", sys.executable)
    # The reader of TorchScript may load another release's LibTorch, and then misread a model.
    if not can_read_torchscript():
        os.environ["QTENSOR_OTHER_PYTORCH"] = installed_version()
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])
