"""Turns a .pt2 file on standard input into MLIR bytecode, for qt-compile and qt-translate."""

import argparse
import contextlib
import sys
import warnings

from ._errors import CompileError
from ._pytorch import require_pytorch

# The status by which the tools know that a refusal has been explained.
_HAS_EXPLAINED = 3


def _read(options: argparse.Namespace) -> bytes:
    if options.input:
        raise ValueError("a .pt2 file gives its own input types, so --input does not apply")
    require_pytorch()

    from ._capture.models import Capture
    from ._capture.program_files import load_program
    from ._state.importing import import_model

    names = [[axis.strip() or None for axis in own.split(",")] for own in options.names]
    bounds = {axis: int(bound) for axis, bound in (x.rsplit("=", 1) for x in options.dynamic)}
    capture = Capture(options.name, names or None, bounds or None, options.strict)
    program = load_program(sys.stdin.buffer.read(), options.name)
    return import_model(capture, program, None, None, None).contents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", required=True)
    parser.add_argument("--strict", action="store_true")
    for flag in ("--input", "--names", "--dynamic"):
        parser.add_argument(flag, action="append", default=[])
    options = parser.parse_args()
    warnings.formatwarning = lambda message, *_: f"{message}\n"
    try:
        with contextlib.redirect_stdout(sys.stderr):
            bytecode = _read(options)
    except (CompileError, ImportError, TypeError, ValueError) as error:
        is_located = isinstance(error, CompileError)
        print(error if is_located else f"{options.name}: error: {error}", file=sys.stderr)
        sys.exit(_HAS_EXPLAINED)
    sys.stdout.buffer.write(bytecode)


if __name__ == "__main__":
    main()
