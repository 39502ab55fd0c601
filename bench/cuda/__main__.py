"""Writes a bundle: a folder that checks and times qtensor on a GPU, with no compiler there.

  program/    the runtime, and the scripts `check` and `speed`
  suite-1/    the few cases of the execution suite that tell the most, for `check`
  suite-N/    its other cases
  speed-N/    the benchmark's models, for `speed`

The scripts need Python 3.12, NumPy, torch and torchvision, and transformers for the peers of BERT,
ViT and Llama. They use the parts that they find.
"""

import argparse
import re
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench import BUILD, BenchError
from bench.cuda import covering, packing, program
from bench.cuda.compiling import Job, compile_all
from bench.cuda.device import cases, workloads

_KINDS = ("suite", "speed")
_DEFAULT_TARGETS = {"suite": ("cuda:sm_90", "cuda:sm_80"), "speed": ("cuda",)}
_MIB = 2**20

Groups = dict[str, list[Path]]


def _file_name(target: str) -> str:
    return f"{target.rpartition(':')[2]}.qtm"


def _source(folder: Path, workload: str) -> Path:
    return folder / f"{workload}.mlirbc"


def _capture(options: argparse.Namespace) -> None:
    """Captures the sources that are needed and not to be reused."""

    def is_needed(*files: Path) -> bool:
        return not (options.reuse and all(file.exists() for file in files))

    sources = options.sources
    sources.mkdir(parents=True, exist_ok=True)
    # These modules are slow to import.
    if is_needed(*(sources / probe / cases.STEPS_FILE for probe in workloads.PROBES)):
        from bench.cuda import suite

        suite.record_probes(sources)
    if "suite" in options.kinds and is_needed(sources / "suite"):
        from bench.cuda import suite

        suite.record_suite(sources / "suite", shlex.split(options.pytest))
    for name in options.workloads if "speed" in options.kinds else []:
        if is_needed(_source(sources, name)):
            from bench.cuda import capture

            print(f"capturing {name}", flush=True)
            capture.capture_workload(name, _source(sources, name))


def _plan_case(case: Path, folder: Path, targets: Sequence[str]) -> list[Job]:
    folder.mkdir()
    shutil.copy(case / cases.STEPS_FILE, folder)
    source = case / cases.SOURCE_FILE
    return [Job(source, target, folder / _file_name(target)) for target in targets]


def _plan_suite(options: argparse.Namespace, folder: Path, targets: Sequence[str]) -> list[Job]:
    jobs: list[Job] = []
    for steps in sorted(options.sources.glob(f"suite/*/{cases.STEPS_FILE}")):
        if options.k in (name := steps.parent.name):
            jobs += _plan_case(steps.parent, folder / name, targets)
    return jobs


def _plan_speed(options: argparse.Namespace, folder: Path, targets: Sequence[str]) -> list[Job]:
    jobs: list[Job] = []
    for name in options.workloads:
        source = _source(options.sources, name)
        jobs += [Job(source, target, folder / f"{name}.{_file_name(target)}") for target in targets]
        for file in (*options.sources.glob(f"{name}.*"), *options.add):
            if file != source and file.name.startswith(f"{name}."):
                shutil.copy(file, folder)
    return jobs


def _group(paths: Iterable[Path], separators: str) -> Groups:
    """Groups the paths whose names agree up to the first separator."""
    groups: Groups = defaultdict(list)
    for path in sorted(paths):
        groups[re.split(f"[{separators}]", path.name)[0]].append(path)
    return groups


def _group_suite(folder: Path) -> list[Groups]:
    """The decoder and the cases that cover the rest come first, in a part of their own."""
    features = {case: covering.find_features(case) for case in sorted(folder.iterdir())}
    first = covering.cover(features, folder.glob(cases.DECODER))
    return [_group(first, "."), _group(features.keys() - first, ".")]


def _remove(folder: Path, pattern: str) -> None:
    for path in folder.glob(pattern):
        shutil.rmtree(path)


def _write_parts(options: argparse.Namespace, kind: str, folder: Path) -> bool:
    plan = _plan_suite if kind == "suite" else _plan_speed
    jobs = plan(options, folder, options.target or _DEFAULT_TARGETS[kind])
    print(f"compiling {len(jobs)} files for the {kind} parts", flush=True)
    compiled = compile_all(jobs)
    _remove(options.output, f"{kind}-[0-9]*")
    for groups in _group_suite(folder) if kind == "suite" else [_group(folder.iterdir(), ".-")]:
        packing.pack(folder, groups, options.output / kind, int(options.part_mib * _MIB))
    return compiled


def _write(options: argparse.Namespace) -> bool:
    _capture(options)
    bundle = options.output
    _remove(bundle, "program")
    program.write(bundle / "program")
    jobs: list[Job] = []
    for probe in workloads.PROBES:
        jobs += _plan_case(options.sources / probe, bundle / "program" / probe, ["cuda"])
    compiled = compile_all(jobs)
    for kind in options.kinds:
        with tempfile.TemporaryDirectory(dir=bundle) as scratch:
            compiled &= _write_parts(options, kind, Path(scratch))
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
    add("--part-mib", type=float, default=44, help="the largest size of a part (default: 44)")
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
