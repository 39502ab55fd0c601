"""Runs the execution suite's models on this GPU, and checks calls with torch's CUDA tensors."""

import argparse
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.cuda.device import cases, parts
from bench.cuda.device.workers import Worker, WorkerError, distribute

_SHOWN_FAILURES, _SHOWN_CHARACTERS = 25, 300
_NOT_RUN = "not run, since time ran out"

# What went wrong in each check, or None.
Outcomes = dict[str, str | None]


class Checker:
    def __init__(self, seconds: float, case_seconds: float) -> None:
        self.outcomes: Outcomes = {}
        self._deadline = time.monotonic() + seconds
        self._case_seconds = case_seconds

    def run(
        self, worker: Worker, name: str, check: Callable[..., str | None], *arguments: Any
    ) -> None:
        if time.monotonic() > self._deadline:
            self.outcomes[name] = _NOT_RUN
            return
        try:
            self.outcomes[name] = worker.call(self._case_seconds, check, *arguments)
        except WorkerError as error:
            self.outcomes[name] = str(error)

    def run_calls(self) -> None:
        """These time the GPU's queues and take all of its memory, so they run alone."""
        from bench.cuda.device import calls  # The suite's workers do without torch.

        with Worker() as worker:
            for check in calls.CHECKS:
                self.run(worker, f"calls/{check.__name__}", calls.run, check)

    def run_suite(self, files: list[Path]) -> None:
        def run(worker: Worker, file: Path) -> None:
            self.run(worker, f"{file.parent.name}/{file.stem}", cases.replay, file)

        # The driver compiles PTX on the CPU, which takes most of the time. Long jobs go first.
        distribute(run, sorted(files, key=lambda file: -file.stat().st_size))


def _summarize(outcomes: Outcomes) -> Iterator[str]:
    failures = sorted(item for item in outcomes.items() if item[1] not in (None, _NOT_RUN))
    for name, problem in failures[:_SHOWN_FAILURES]:
        yield f"FAILED {name}: {problem}"[:_SHOWN_CHARACTERS]
    if len(failures) > _SHOWN_FAILURES:
        yield f"and {len(failures) - _SHOWN_FAILURES} more"
    counts: dict[str, Counter[str | None]] = {}
    for name, problem in sorted(outcomes.items()):
        group = "calls" if name.startswith("calls/") else name.rpartition("/")[2]
        counts.setdefault(group, Counter())[problem] += 1
    for group, count in counts.items():
        passed, skipped = count[None], count[_NOT_RUN]
        failed = count.total() - passed - skipped
        yield f"{group}: {passed} passed, {failed} failed, {skipped} not run"


def main() -> int:
    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", type=Path, help="suite-N folders (default: all that are there)")
    add("--only", choices=("suite", "calls"), help="run just one of the two")
    add("-k", default="", metavar="TEXT", help="run the suite's files with TEXT in their path")
    add("--seconds", type=float, default=420, help="start nothing after this (default: 420)")
    add("--case-seconds", type=float, default=90, help="give up on a case (default: 90)")
    add("--json", type=Path, help="where to write every outcome")
    options = parser.parse_args()

    start = time.monotonic()
    checker = Checker(options.seconds, options.case_seconds)
    if options.only != "suite":
        checker.run_calls()
        print(f"checked calls in {time.monotonic() - start:.0f} s")
    chosen = options.parts or parts.find("suite")
    if options.only != "calls" and not chosen:
        checker.outcomes["suite"] = "there is no suite-N folder beside the program"
    elif options.only != "calls":
        with parts.unpacked(chosen) as folder:
            files = folder.glob("*/*.qtm")
            checker.run_suite([f for f in files if options.k in str(f.relative_to(folder))])
        print(f"checked {', '.join(part.name for part in chosen)}")

    if options.json:
        options.json.write_text(json.dumps(checker.outcomes, indent=1, sort_keys=True))
    print(*_summarize(checker.outcomes), f"{time.monotonic() - start:.0f} s in all", sep="\n")
    return 0 if checker.outcomes and not any(checker.outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
