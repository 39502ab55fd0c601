"""Runs the formatters and linters. With --fix, first applies what they can mend."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
TIDY_STAMPS = BUILD / "tidy-stamps"

# An entry of the compile database.
Entry = dict[str, str]


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def output_of(*command: str | Path) -> list[str]:
    return subprocess.check_output(command, cwd=ROOT, text=True).splitlines()


def find_sources(*patterns: str) -> list[Path]:
    names = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns)
    return [ROOT / name for name in names if (ROOT / name).exists()]


def find_stamp(entry: Entry) -> Path:
    """Returns the file that exists if `entry` has passed clang-tidy as it is."""
    target = os.path.relpath(BUILD / entry["output"], BUILD)
    included = [
        BUILD / line.strip() for line in output_of("ninja", "-C", BUILD, "-t", "deps", target)
    ]
    digest = hashlib.sha256(entry["command"].encode())
    for path in [ROOT / ".clang-tidy", Path(entry["file"]), *included]:
        if path.is_file() and not path.is_relative_to(sys.prefix):
            digest.update(path.read_bytes())
    return TIDY_STAMPS / digest.hexdigest()


def tidy(files: list[str]) -> bool:
    """Runs clang-tidy on files that have the same flags, as one translation unit.

    Nine tenths of a run on one file go into walking upstream's headers, which a batch does once.
    Files that do not compile together, as when two define one static name, are split in halves.
    """
    *others, last = files
    includes = [f"--extra-arg=-include{file}" for file in others]
    result = subprocess.run(
        ["clang-tidy", "--quiet", "-p", BUILD, *includes, last], capture_output=True, text=True
    )
    if result.returncode == 0:
        return True
    if others and "[clang-diagnostic-error]" in result.stdout:
        print(f"clang-tidy: splitting {len(files)} files in {Path(last).parent}", flush=True)
        middle = len(files) // 2
        return all([tidy(files[:middle]), tidy(files[middle:])])
    print(result.stdout, result.stderr, flush=True)
    return False


def tidy_and_stamp(stamps: dict[str, Path]) -> bool:
    if not tidy(list(stamps)):
        return False
    for stamp in stamps.values():
        stamp.touch()
    return True


def tidy_all(sources: list[Path]) -> bool:
    """Checks the sources that have not yet passed, in a batch for each target."""
    batches: dict[str, dict[str, Path]] = defaultdict(dict)
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        # CMake includes the sources of a library in the files of a folder of that name.
        is_ours = file in sources or file.parent.name == "Unity"
        if is_ours and not (stamp := find_stamp(entry)).exists():
            target, _, _ = entry["output"].partition(".dir/")
            batches[target][entry["file"]] = stamp
    largest_first = sorted(batches.values(), key=len, reverse=True)
    print(f"clang-tidy: {sum(map(len, largest_first))} files to check", flush=True)
    TIDY_STAMPS.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(tidy_and_stamp, largest_first)))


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
    # mypy takes a minute on one core.
    with ThreadPoolExecutor(1) as pool:
        types = pool.submit(succeeds, "mypy")
        results = [
            succeeds("clang-format", "--dry-run", "--Werror", *sources),
            succeeds("ruff", "format", "--check"),
            succeeds("ruff", "check"),
            options.no_tidy or tidy_all(sources),
            types.result(),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
