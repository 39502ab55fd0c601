"""qtensor beside other int8 engines. Run `python -m bench --help`."""

from pathlib import Path

SOURCE = Path(__file__).resolve().parent
BUILD = SOURCE.parent / "build"


class BenchError(Exception):
    """A failure whose message is all that the user needs."""
