"""Starts the command-line tools that a wheel carries."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    name = Path(sys.argv[0]).name
    # The tools read a .pt2 file with this Python, even if its environment is not active.
    os.environ.setdefault("QTENSOR_PYTHON", sys.executable)
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])
