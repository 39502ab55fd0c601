"""Reports the outcomes of checks as they come, so that a run that is cut off still tells much."""

import json
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

NOT_RUN = "not run, since time ran out"
SKIPPED = "skipped, since this machine lacks what it needs"

_SHOWN_FAILURES, _SHOWN_CHARACTERS = 25, 300
_REPORT_SECONDS = 30
_KINDS = {None: "passed", NOT_RUN: "not run", SKIPPED: "skipped"}


class Outcomes:
    """What went wrong in each check, or None. A name is calls/CHECK or CASE/TARGET."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._outcomes: dict[str, str | None] = {}
        self._failures: list[str] = []
        self._start = self._reported = time.monotonic()
        self._lock = threading.Lock()

    def add(self, name: str, outcome: str | None) -> None:
        with self._lock:
            self._outcomes[name] = outcome
            if outcome not in _KINDS:
                self._failures.append(f"FAILED {name}: {outcome}"[:_SHOWN_CHARACTERS])
                if len(self._failures) <= _SHOWN_FAILURES:
                    print(self._failures[-1])
            if time.monotonic() > self._reported + _REPORT_SECONDS:
                self.report("so far")

    def report(self, when: str) -> None:
        """Prints the counts, and writes the file."""
        self._reported = time.monotonic()
        if self._file:
            self._file.write_text(json.dumps(self._outcomes, indent=1, sort_keys=True))
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for name, outcome in self._outcomes.items():
            group = "calls" if name.startswith("calls/") else name.rpartition("/")[2]
            counts[group][_KINDS.get(outcome, "failed")] += 1
        groups = [
            f"{group}: {', '.join(f'{count} {kind}' for kind, count in sorted(kinds.items()))}"
            for group, kinds in sorted(counts.items())
        ]
        print(f"{self._reported - self._start:4.0f} s, {when}. {'; '.join(groups)}")

    def finish(self) -> bool:
        """Returns whether anything was checked, and all that could be checked passed."""
        self.report("in all")
        if len(self._failures) > _SHOWN_FAILURES:
            print(f"only the first {_SHOWN_FAILURES} failures are shown; --json writes them all")
        return set(self._outcomes.values()) - {SKIPPED} == {None}
