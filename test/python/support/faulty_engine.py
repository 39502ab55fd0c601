"""A peer for the benchmark, whose variants fail in different ways."""

import itertools
import os
import signal

from bench.case import as_run
from bench.engines import Variant


def variants(case):
    right, calls = as_run(case.model), itertools.count()

    def crash_when_timed(inputs):
        # It is called once to measure its memory, and then checked on all inputs.
        if next(calls) > len(case.inputs):
            os.kill(os.getpid(), signal.SIGKILL)
        return right(inputs)

    yield Variant("crashes", lambda _: crash_when_timed)
    yield Variant("wrong", lambda _: lambda inputs: -right(inputs))
    yield Variant("right", lambda _: right)
