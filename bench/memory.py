"""The memory that a process holds."""

import ctypes
import gc
import re
from pathlib import Path


def peak_bytes(process: int | str = "self") -> int:
    """Returns 0 for a process that has ended, and has not been waited for."""
    # Not getrusage: its peak survives exec, and would be the parent's.
    return _read_status("VmHWM", process)


def resident_bytes() -> int:
    """What is resident once everything that is free has gone back to the system."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _read_status("VmRSS", "self")


def _read_status(field: str, process: int | str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 if found else 0
