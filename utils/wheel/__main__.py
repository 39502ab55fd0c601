"""Packs what ./dev has built as two wheels: one in dist, and one in dist/runtime that only runs."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from .checks import check
from .packing import ROOT, pack


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev wheel", description=__doc__)
    parser.add_argument(
        "--check",
        nargs="?",
        const=sys.executable,
        metavar="PYTHON",
        help="try them in new virtual environments, which downloads two releases of PyTorch",
    )
    options = parser.parse_args()
    if options.check and not shutil.which(options.check):
        parser.error(f"cannot find the program {options.check}")
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    wheels = pack(ROOT / "build", ROOT / "dist")
    for wheel in wheels:
        print(f"{wheel.relative_to(ROOT)}: {wheel.stat().st_size / 1e6:.1f} MB", flush=True)
    if options.check:
        with tempfile.TemporaryDirectory() as folder:
            check(wheels, options.check, Path(folder))


if __name__ == "__main__":
    main()
