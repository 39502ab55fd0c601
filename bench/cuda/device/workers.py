"""Processes for work that may crash or never end, or spoil its process as a faulty kernel does."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any, Self

# Each one that uses the GPU takes some hundred megabytes of it.
_MAX_WORKERS = 16


class WorkerError(Exception):
    """A call raised an exception, which is the cause of this one, or crashed, or took too long."""


class Worker:
    """Makes calls in a process that keeps its state between them, until one of them fails."""

    def __init__(self) -> None:
        self._process: tuple[ProcessPoolExecutor, int] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call[T](self, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
        try:
            if self._process is None:
                pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                self._process = pool, pool.submit(os.getpid).result()
            return self._process[0].submit(function, *arguments).result(seconds)
        except Exception as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise WorkerError(f"no answer in {seconds:g} s") from None
            if isinstance(error, BrokenProcessPool):
                raise WorkerError("the process crashed") from None
            raise WorkerError(f"{type(error).__name__}: {error}") from error

    def close(self) -> None:
        if self._process is not None:
            (pool, process_id), self._process = self._process, None
            with suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
            pool.shutdown()


def distribute[T](run: Callable[[Worker, T], None], jobs: Sequence[T]) -> None:
    """Runs the jobs in order, with a worker for each core."""
    pending = iter(jobs)

    def work(_: int) -> None:
        with Worker() as worker:
            for job in pending:
                run(worker, job)

    count = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))
