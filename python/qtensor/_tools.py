"""Starts the command-line tools that a wheel carries."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from ._pytorch import can_read_torchscript, explain_torchscript

_READ_TORCHSCRIPT = ("qt-compile", "qt-translate")


def main() -> NoReturn:
    name = Path(sys.argv[0]).name
    if name in _READ_TORCHSCRIPT and not can_read_torchscript():
        sys.exit(f"{name}: error: {explain_torchscript()}; use qtensor.compile from Python")
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])
