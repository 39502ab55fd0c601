"""Keeps the logs, warnings and graph dumps of PyTorch's tracers from standard error."""

import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any, TextIO

from .._errors import CompileWarning


class _OtherThreads:
    """A stream, and a filter of logs, that lets through only what other threads have to say."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._silent = stream, threading.get_ident()

    def filter(self, record: logging.LogRecord | None = None) -> bool:
        return threading.get_ident() != self._silent

    def write(self, text: str) -> int:
        return self._stream.write(text) if self.filter() else len(text)

    def lift(self) -> None:
        """A handler that was made in the meantime keeps this as its stream."""
        self._silent = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _only_compile_warnings() -> Iterator[None]:
    """Holds those back until the caller's filters apply again."""
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.simplefilter("default", CompileWarning)
        yield
    for own in caught:
        warnings.warn_explicit(own.message, own.category, own.filename, own.lineno)


@contextmanager
def silenced() -> Iterator[None]:
    """Drops all that this thread reports but a CompileWarning. Needs `exclusive_capture`."""
    others: Any = _OtherThreads(sys.stderr)
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    with _only_compile_warnings(), ExitStack() as stack, redirect_stderr(others):
        stack.callback(others.lift)
        for handler in {own for logger in loggers for own in getattr(logger, "handlers", ())}:
            handler.addFilter(others)
            stack.callback(handler.removeFilter, others)
        yield
