"""Starts the command-line tools that a wheel carries."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from ._pytorch import require_pytorch

_READ_TORCHSCRIPT = ("qt-compile", "qt-translate")


def main() -> NoReturn:
    name = Path(sys.argv[0]).name
    if name in _READ_TORCHSCRIPT:
        try:
            require_pytorch()
        except ImportError as error:
            sys.exit(f"{name}: error: {error}")
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])
