"""Writes a bundle: a folder that checks and times qtensor on a GPU, with no compiler there.

  program/    the runtime, and the scripts `check` and `speed`
  suite-N/    the execution suite's models, for `check`
  speed-N/    the benchmark's models, for `speed`

The scripts need Python 3.12, NumPy, torch and torchvision, and transformers for BERT's peer.
They use the parts that they find.
"""

import argparse
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bench import BUILD, BenchError
from bench.cuda import packing, program
from bench.cuda.compiling import Job, compile_all
from bench.cuda.device import cases, workloads

_KINDS = ("suite", "speed")
_DEFAULT_TARGETS = {"suite": ("cuda:sm_90", "cuda:sm_80"), "speed": ("cuda",)}
_MIB = 2**20

Groups = dict[str, list[Path]]


def _file_name(target: str) -> str:
    return f"{target.rpartition(':')[2]}.qtm"


def _source(folder: Path, workload: str) -> Path:
    return folder / f"{workload}.{'pt2' if workload in workloads.BERTS else 'mlirbc'}"


def _capture(options: argparse.Namespace) -> None:
    """Captures the sources that are needed and not to be reused."""

    def is_needed(*files: Path) -> bool:
        return not (options.reuse and all(file.exists() for file in files))

    sources = options.sources
    sources.mkdir(parents=True, exist_ok=True)
    probe = is_needed(sources / workloads.PROBE / cases.SOURCE_FILE)
    suite = "suite" in options.kinds and is_needed(sources / "suite")
    names = options.workloads if "speed" in options.kinds else []
    names = [name for name in names if is_needed(_source(sources, name))]
    if not (probe or suite or names):
        return
    from bench.cuda import capture  # Slow to import.

    if probe:
        capture.capture_probe(sources / workloads.PROBE)
    for name in names:
        print(f"capturing {name}", flush=True)
        capture.capture_workload(name, _source(sources, name))
    if suite:
        capture.record_suite(sources / "suite", shlex.split(options.pytest))


def _plan_case(case: Path, folder: Path, targets: Sequence[str]) -> list[Job]:
    folder.mkdir()
    shutil.copy(case / cases.CALLS_FILE, folder)
    source = case / cases.SOURCE_FILE
    return [Job(source, target, folder / _file_name(target)) for target in targets]


def _plan_suite(
    options: argparse.Namespace, folder: Path, targets: Sequence[str]
) -> tuple[list[Job], Groups]:
    jobs: list[Job] = []
    groups: Groups = defaultdict(list)
    for calls in sorted(options.sources.glob(f"suite/*/{cases.CALLS_FILE}")):
        name = calls.parent.name
        if options.k in name:
            jobs += _plan_case(calls.parent, folder / name, targets)
            groups[name.partition(".")[0]].append(folder / name)
    return jobs, groups


def _plan_speed(
    options: argparse.Namespace, folder: Path, targets: Sequence[str]
) -> tuple[list[Job], Groups]:
    jobs: list[Job] = []
    groups: Groups = defaultdict(list)
    for name in options.workloads:
        source = _source(options.sources, name)
        own = [Job(source, target, folder / f"{name}.{_file_name(target)}") for target in targets]
        copied = [file for file in options.add if file.name.startswith(f"{name}.")]
        copied += options.sources.glob(f"{name}.npy")
        jobs += own
        group = groups[name.partition("-")[0]]
        group += [job.file for job in own] + [Path(shutil.copy(file, folder)) for file in copied]
    return jobs, groups


def _remove(folder: Path, pattern: str) -> None:
    for path in folder.glob(pattern):
        shutil.rmtree(path)


def _write(options: argparse.Namespace) -> bool:
    _capture(options)
    bundle = options.output
    _remove(bundle, "program")
    program.write(bundle / "program")
    probe = Path(workloads.PROBE)
    compiled = compile_all(
        _plan_case(options.sources / probe, bundle / "program" / probe, ["cuda"])
    )
    for kind in options.kinds:
        with tempfile.TemporaryDirectory(dir=bundle) as scratch:
            plan = _plan_suite if kind == "suite" else _plan_speed
            jobs, groups = plan(options, Path(scratch), options.target or _DEFAULT_TARGETS[kind])
            print(f"compiling {len(jobs)} files for the {kind} parts", flush=True)
            compiled &= compile_all(jobs)
            groups = {name: list(filter(Path.exists, paths)) for name, paths in groups.items()}
            _remove(bundle, f"{kind}-[0-9]*")
            packing.pack(Path(scratch), groups, bundle / kind, int(options.part_mib * _MIB))
    for part in sorted(bundle.iterdir()):
        size = sum(file.stat().st_size for file in part.rglob("*"))
        print(f"{size / _MIB:5.1f} MiB  {part}")
    return compiled


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench gpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, default=BUILD / "gpu", help="default: build/gpu")
    add("--only", choices=_KINDS, help="write the parts of one kind, and keep the others")
    add("--target", action="append", help="compile for this, and not the default; may be repeated")
    add("--part-mib", type=float, default=52, help="the largest size of a part (default: 52)")
    add(
        "--sources",
        type=Path,
        default=BUILD / "gpu-sources",
        help="where captured models are kept (default: build/gpu-sources)",
    )
    add("--reuse", action="store_true", help="compile the models that an earlier run captured")
    add("--pytest", default="", metavar="ARGUMENTS", help="for the run that records the suite")
    add("-k", default="", metavar="TEXT", help="take the suite's cases with TEXT in their name")
    add("--workloads", nargs="+", choices=workloads.NAMES, default=workloads.NAMES, metavar="NAME")
    add(
        "--add",
        nargs="+",
        type=Path,
        default=[],
        metavar="NAME.LABEL.qtm",
        help="other builds of workloads, to time beside these",
    )
    options = parser.parse_args()
    for file in options.add:
        name, _, label = file.stem.partition(".")
        if not (file.is_file() and file.suffix == ".qtm" and label and name in options.workloads):
            parser.error(f"{file} is not a file called NAME.LABEL.qtm, for one of the workloads")
    options.kinds = [options.only] if options.only else _KINDS
    options.sources = options.sources.resolve()
    return options


def main() -> int:
    try:
        return 0 if _write(_parse()) else 1
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
