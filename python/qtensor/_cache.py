"""The on-disk cache of compiled models.

An entry is one file, which appears by an atomic rename and is never changed. So processes need no
lock: a reader finds a whole entry or none, and two writers of one key write the same bytes.
"""

import contextlib
import hashlib
import json
import os
import re
import uuid
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from ._model import PathLike

_DEFAULT_MEGABYTES = 4096
_DIGEST_BYTES = 32
# An entry, or what a writer that was killed has left of one. No other file is ever removed.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.(entry|[0-9a-f]{32}\.partial)")


class Entry(NamedTuple):
    """What compiling gives: the contents of a .qtm file, and the compiler's warnings."""

    contents: bytes
    warnings: list[str]


def _digest(key: str, *parts: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    for part in parts:
        digest.update(part)
    return digest.digest()


def _default_folder() -> Path:
    # The XDG Base Directory Specification says to ignore a relative path.
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else "~/.cache", "qtensor")


def _read_limit() -> int:
    text = os.environ.get("QTENSOR_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise ValueError(f"QTENSOR_CACHE_MB must be a number of megabytes, but is {text!r}")
    return round(float(text) * 1e6)


@dataclass(frozen=True)
class Cache:
    folder: Path
    max_bytes: int

    @classmethod
    def choose(cls, setting: bool | PathLike) -> Self | None:
        """Returns the cache that the `cache` argument and the environment ask for, if any."""
        if not isinstance(setting, bool | str | os.PathLike) or setting == "":
            raise TypeError(f"cache must be True, False or a folder, but is {setting!r}")
        if setting is True:
            setting = os.environ.get("QTENSOR_CACHE_DIR") or _default_folder()
            if os.environ.get("QTENSOR_NO_CACHE", "") not in ("", "0"):
                return None
        return None if setting is False else cls(Path(os.path.expanduser(setting)), _read_limit())

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.entry"

    def get(self, key: str) -> Entry | None:
        """Returns None if there is no such entry, or if it is damaged."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        if stored[:_DIGEST_BYTES] != _digest(key, memoryview(stored)[_DIGEST_BYTES:]):
            return None
        # The time of the last use decides what goes first. A read-only cache serves all the same.
        with contextlib.suppress(OSError):
            os.utime(self._path(key))
        end = stored.index(b"\n", _DIGEST_BYTES)
        return Entry(stored[end + 1 :], json.loads(stored[_DIGEST_BYTES:end]))

    def put(self, key: str, entry: Entry) -> None:
        """Stores an entry, if it fits. A folder that cannot be written gives only a warning."""
        body = json.dumps(entry.warnings).encode() + b"\n", entry.contents
        try:
            # Entries hold machine code, so nobody else may write them.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _DIGEST_BYTES + sum(map(len, body)) <= self.max_bytes:
                self._write(key, _digest(key, *body), *body)
            self._trim()
        except OSError as error:
            message = f"the model is not cached: {error}; set QTENSOR_CACHE_DIR or QTENSOR_NO_CACHE"
            warnings.warn(message, RuntimeWarning, skip_file_prefixes=(os.path.dirname(__file__),))

    def _write(self, key: str, *parts: bytes) -> None:
        partial = self.folder / f"{key}.{uuid.uuid4().hex}.partial"
        try:
            with partial.open("xb") as file:
                file.writelines(parts)
            # Another process may have trimmed it away already.
            with contextlib.suppress(FileNotFoundError):
                partial.replace(self._path(key))
        finally:
            partial.unlink(missing_ok=True)

    def _trim(self) -> None:
        """Keeps the files that were used last, as many as fit."""
        files = []
        for path in self.folder.iterdir():
            if _OWN_FILE.fullmatch(path.name):
                with contextlib.suppress(FileNotFoundError):
                    status = path.stat()
                    files.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self.max_bytes:
                path.unlink(missing_ok=True)
