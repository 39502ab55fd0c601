"""Compiles many models on every core, and carries on past those that fail."""

import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import qtensor as qt
from bench.cuda.device.workers import Worker, WorkerError, distribute

_SECONDS = 600


@dataclass(frozen=True)
class Job:
    source: Path
    target: str
    file: Path


def compile_all(jobs: list[Job]) -> bool:
    """Returns whether every file was written."""

    def run(worker: Worker, job: Job) -> None:
        try:
            worker.call(_SECONDS, _compile, job)
        except WorkerError as error:
            print(f"{job.source} does not compile for {job.target}: {error}", file=sys.stderr)

    distribute(run, jobs)
    return all(job.file.exists() for job in jobs)


def _compile(job: Job) -> None:
    with warnings.catch_warnings(action="ignore", category=qt.CompileWarning):
        qt.compile(job.source, target=job.target).save(job.file)
