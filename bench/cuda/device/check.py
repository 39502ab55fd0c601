"""Runs the execution suite's cases on this GPU, and checks calls with torch's CUDA tensors.

The first part of the suite runs first, then the calls, and then the other parts.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench.cuda.device import cases, parts
from bench.cuda.device.outcomes import NOT_RUN, Outcomes
from bench.cuda.device.workers import Worker, WorkerError, distribute


class Checker:
    def __init__(self, options: argparse.Namespace) -> None:
        self.outcomes = Outcomes(options.json)
        self._options = options
        self._deadline = time.monotonic() + options.seconds

    def _run(
        self, worker: Worker, name: str, check: Callable[..., str | None], *arguments: Any
    ) -> None:
        outcome: str | None = NOT_RUN
        if time.monotonic() < self._deadline:
            try:
                outcome = worker.call(self._options.case_seconds, check, *arguments)
            except WorkerError as error:
                outcome = str(error)
        self.outcomes.add(name, outcome)

    def run_calls(self) -> None:
        """These time the GPU's queues and take all of its memory, so they run alone."""
        from bench.cuda.device import calls  # With --host-arrays, the suite does without torch.

        with Worker() as worker:
            for check in calls.CHECKS:
                self._run(worker, f"calls/{check.__name__}", calls.run, check)
        self.outcomes.report("after the calls")

    def run_suite(self, chosen: Sequence[Path]) -> None:
        if not chosen:
            return
        follow: cases.Follow = cases.follow
        if not self._options.host_arrays:
            from bench.cuda.device import streams

            follow = streams.follow

        def run(worker: Worker, file: Path) -> None:
            self._run(worker, f"{file.parent.name}/{file.stem}", cases.replay, file, follow)

        with parts.unpacked(chosen) as folder:
            files = folder.glob("*/*.qtm")
            wanted = [file for file in files if self._options.k in str(file.relative_to(folder))]
            # The driver compiles PTX on the CPU, which takes most of the time. Long jobs go first.
            distribute(run, sorted(wanted, key=lambda file: -file.stat().st_size))
        self.outcomes.report(f"after {', '.join(part.name for part in chosen)}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", type=Path, help="suite-N folders (default: all that are there)")
    add("--only", choices=("suite", "calls"), help="run just one of the two")
    add("-k", default="", metavar="TEXT", help="run the suite's files with TEXT in their path")
    add("--host-arrays", action="store_true", help="give the suite's threads no CUDA tensors")
    add("--seconds", type=float, default=480, help="start nothing after this (default: 480)")
    add("--case-seconds", type=float, default=90, help="give up on a case (default: 90)")
    add("--json", type=Path, help="where to write every outcome")
    options = parser.parse_args()

    checker = Checker(options)
    chosen = [] if options.only == "calls" else options.parts or parts.find("suite")
    if options.only != "calls" and not chosen:
        checker.outcomes.add("suite", "there is no suite-N folder beside the program")
    checker.run_suite(chosen[:1])
    if options.only != "suite":
        checker.run_calls()
    checker.run_suite(chosen[1:])
    return 0 if checker.outcomes.finish() else 1


if __name__ == "__main__":
    sys.exit(main())
