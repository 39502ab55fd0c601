"""Runs the formatters and linters. With --fix, first applies what they can mend."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
TIDY_STAMPS = BUILD / "tidy-stamps"


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def output_of(*command: str | Path) -> list[str]:
    return subprocess.check_output(command, cwd=ROOT, text=True).splitlines()


def find_sources(*patterns: str) -> list[Path]:
    names = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns)
    return [ROOT / name for name in names if (ROOT / name).exists()]


def tidy(entry: dict[str, str]) -> bool:
    """Runs clang-tidy on one entry of the compile database, unless it has passed as it is."""
    target = os.path.relpath(BUILD / entry["output"], BUILD)
    included = [
        BUILD / line.strip() for line in output_of("ninja", "-C", BUILD, "-t", "deps", target)
    ]
    digest = hashlib.sha256(entry["command"].encode())
    for path in [ROOT / ".clang-tidy", Path(entry["file"]), *included]:
        if path.is_file() and not path.is_relative_to(sys.prefix):
            digest.update(path.read_bytes())
    stamp = TIDY_STAMPS / digest.hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run(
        ["clang-tidy", "--quiet", "-p", BUILD, entry["file"]], capture_output=True, text=True
    )
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def tidy_all(sources: list[Path]) -> bool:
    database = json.loads((BUILD / "compile_commands.json").read_text())
    entries = [entry for entry in database if Path(entry["file"]) in sources]
    print(f"clang-tidy: {len(entries)} files", flush=True)
    TIDY_STAMPS.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(tidy, entries)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat, and apply safe fixes")
    parser.add_argument("--no-tidy", action="store_true", help="skip clang-tidy, which is slow")
    options = parser.parse_args()

    sources = find_sources("*.c", "*.cpp", "*.h")
    if options.fix:
        succeeds("clang-format", "-i", *sources)
        succeeds("ruff", "check", "--quiet", "--fix-only")
        succeeds("ruff", "format", "--quiet")
    results = [
        succeeds("clang-format", "--dry-run", "--Werror", *sources),
        succeeds("ruff", "format", "--check"),
        succeeds("ruff", "check"),
        succeeds("mypy"),
        options.no_tidy or tidy_all(sources),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
