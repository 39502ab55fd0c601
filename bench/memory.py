"""The memory that this process holds."""

import ctypes
import gc
import re
from pathlib import Path


def peak_bytes() -> int:
    # Not getrusage: its peak survives exec, and would be the parent's.
    return _read_status("VmHWM")


def resident_bytes() -> int:
    """What is resident once everything that is free has gone back to the system."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _read_status("VmRSS")


def _read_status(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024
