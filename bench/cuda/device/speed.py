"""Times models beside fp16 torch.compile, and a matmul beside torch._int_mm, on this GPU."""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench.cuda.device import measure, parts, workloads
from bench.cuda.device.timing import PEER, PEER_CALL
from bench.cuda.device.workers import Worker, WorkerError

_PREPARE_SECONDS, _MEASURE_SECONDS = 300, 90
_COLUMNS = (
    *("workload", "file", "bits"),
    *("device ms", "peer", "ratio"),
    *("latency ms", "peer", "ratio", "peer's bare replay"),
    *("tokens/s", "peer", "ratio"),
)

Results = dict[str, dict[str, Any]]


def _run(folder: Path, names: list[str], with_peers: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """Prepares every workload at once, and then measures each alone."""
    errors: dict[str, list[str]] = {name: [] for name in names}

    def attempt(name: str, seconds: float, step: Any, with_peer: bool) -> Any:
        try:
            return workers[name].call(seconds, step, folder, name, with_peer)
        except WorkerError as error:
            traceback.print_exception(error.__cause__ or error, limit=0)
            errors[name].append(f"{'with' if with_peer else 'without'} its peer: {error}")
            return None

    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker()) for name in names}
        with ThreadPoolExecutor(len(names)) as pool:
            for name in names:
                pool.submit(attempt, name, _PREPARE_SECONDS, measure.prepare, with_peers)
        for name in names:
            result = None
            if not errors[name]:
                result = attempt(name, _MEASURE_SECONDS, measure.measure, with_peers)
            if result is None and with_peers:
                # The fault may be the peer's.
                result = attempt(name, _MEASURE_SECONDS, measure.measure, False)
            yield name, {"files": {}, **(result or {}), "errors": errors[name]}


def _slowest_launches(results: Results, count: int) -> Iterator[str]:
    for name, result in results.items():
        for label, file in result["files"].items():
            launches = file["launches_us"]
            total = sum(microseconds for _, microseconds in launches)
            yield f"{name}.{label}: {len(launches)} launches, {total:.0f} us when timed singly"
            slowest = sorted(enumerate(launches), key=lambda launch: -launch[1][1])[:count]
            for index, (module, microseconds) in slowest:
                yield f"  {microseconds:7.1f}  #{index} {module}"


def _row(name: str, label: str, file: dict[str, Any], peers: dict[str, Any]) -> list[str]:
    """A ratio above 1 means that qtensor is faster."""

    def beside(peer: str, key: str, digits: int = 4, is_rate: bool = False) -> list[str]:
        if key not in file:
            return ["", "", ""]
        if not peers:
            return [f"{file[key]:.{digits}f}", "", ""]
        ours, theirs = file[key], peers[peer][key]
        ratio = ours / theirs if is_rate else theirs / ours
        return [f"{ours:.{digits}f}", f"{theirs:.{digits}f}", f"{ratio:.2f}"]

    return [
        *(name, label, "WRONG" if file["difference"] else "same"),
        *beside(PEER, "device_ms"),
        *beside(PEER_CALL, "latency_ms"),
        beside(PEER, "latency_ms")[1],
        *beside(PEER, "tokens_per_second", digits=1, is_rate=True),
    ]


def _table(results: Results) -> Iterator[str]:
    rows = [
        _row(name, label, file, result["peers"])
        for name, result in results.items()
        for label, file in result["files"].items()
    ]
    columns = [column for column in zip(_COLUMNS, *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _problems(results: Results) -> Iterator[str]:
    for name, result in results.items():
        for error in result["errors"]:
            yield f"{name} failed {error}"[:400]
        for label, file in result["files"].items():
            if file["difference"]:
                yield f"{name}.{label}: the result {file['difference']}"


def _notes(results: Results) -> Iterator[str]:
    measured = {name: result for name, result in results.items() if result["files"]}
    for name, result in measured.items():
        for label, times in (result["files"] | result["peers"]).items():
            if not times.get("queued_ahead", True):
                yield f"{name}.{label}: the host fell behind, so the device time may be too high"
    yield from {f"{result['gpu']}, torch {result['torch']}" for result in measured.values()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="speed", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"of {', '.join(workloads.NAMES)} (default: all that are there)")
    add("--ours", action="store_true", help="skip the peers, and list the slowest launches")
    add("--slowest", type=int, default=6, metavar="N", help="how many to list (default: 6)")
    add("--json", type=Path, help="where to write every figure, with each launch's time")
    options = parser.parse_args()

    start = time.monotonic()
    results: Results = {}
    with parts.unpacked(parts.find("speed")) as folder:
        present = [name for name in workloads.NAMES if any(folder.glob(f"{name}.*.qtm"))]
        if missing := [name for name in options.names if name not in present]:
            parser.error(f"the bundle has {', '.join(present)}, but no {', '.join(missing)}")
        names = options.names or present
        # Each peer's compiler would otherwise start a process for every core.
        share = len(os.sched_getaffinity(0)) // len(names) + 1
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(share))
        for name, result in _run(folder, names, not options.ours):
            results[name] = result
            print(f"{time.monotonic() - start:.0f} s: {name} is done")
            print(*_problems({name: result}), *_table({name: result}), sep="\n")
            if options.json:
                options.json.write_text(json.dumps(results, indent=1))

    problems = list(_problems(results))
    launches = _slowest_launches(results, options.slowest) if options.ours else ()
    print(*launches, *problems, *_notes(results), *_table(results), sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
