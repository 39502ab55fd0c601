"""qtensor beside other int8 engines. Run `./dev bench --help`."""

import os
from pathlib import Path

# Compile times are those of the compiler, here and in every child process.
os.environ["QTENSOR_NO_CACHE"] = "1"

SOURCE = Path(__file__).resolve().parent
BUILD = SOURCE.parent / "build"


class BenchError(Exception):
    """A failure whose message is all that the user needs."""
