"""Checks of how the runtime takes torch's CUDA tensors, on a small network with a dynamic batch."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import qtensor as qt
from bench.cuda.device import cases, parts, workloads
from bench.cuda.device.timing import DEVICE, stall

_CASE = parts.PROGRAM / workloads.PROBE
_FILE = _CASE / "cuda.qtm"
_STALL_SECONDS = 0.3
# Far less than the arena of the largest batch.
_SPARE_BYTES = 128 << 20


class Probe:
    """The network, and rows of inputs on the GPU. Each row's result depends on that row alone."""

    def __init__(self) -> None:
        (((x,), (self.expected,)),) = cases.read_calls(_CASE)
        self.model = qt.load(_FILE)
        self.x = torch.from_numpy(x).to(DEVICE)
        torch.cuda.synchronize()

    def verify(self, y: Tensor, rows: slice | list[int] = slice(None)) -> None:
        assert isinstance(y, Tensor), f"the result is of type {type(y).__name__}"
        assert y.device == self.x.device, f"the result is on {y.device}"
        difference = cases.find_difference(y.cpu().numpy(), self.expected[rows])
        assert difference is None, f"the result for rows {rows} {difference}"


def stays_on_the_device(probe: Probe) -> None:
    """A copy through the host would have to wait for the work in front of it."""
    probe.verify(probe.model(probe.x))
    stall(_STALL_SECONDS)
    stalled = torch.cuda.Event()
    stalled.record()
    y = probe.model(probe.x)
    assert not stalled.query(), "the call waited for the stream"
    probe.verify(y)


def follows_the_callers_stream(probe: Probe) -> None:
    with torch.cuda.stream(torch.cuda.Stream()):
        # The first round builds the graph, and the second replays it.
        for _ in range(2):
            x = torch.zeros_like(probe.x)
            torch.cuda.synchronize()
            stall(_STALL_SECONDS)
            x.copy_(probe.x)
            y = probe.model(x).clone()
            x.zero_()
            probe.verify(y)


def streams_take_turns_in_the_arena(probe: Probe) -> None:
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    results = []
    for turn in range(16):
        with torch.cuda.stream(streams[turn % 2]):
            if turn < 2:
                stall(_STALL_SECONDS)
            rows = slice(turn, turn + 16)
            results.append((probe.model(probe.x[rows]), rows))
    torch.cuda.synchronize()
    for y, rows in results:
        probe.verify(y, rows)


def takes_a_misaligned_tensor(probe: Probe) -> None:
    for offset in (1, 0, 2, 3):
        x = probe.x.new_empty(offset + probe.x.numel())[offset:].view_as(probe.x)
        probe.verify(probe.model(x.copy_(probe.x)))


def takes_strided_tensors(probe: Probe) -> None:
    probe.verify(probe.model(probe.x.contiguous(memory_format=torch.channels_last)))
    probe.verify(probe.model(probe.x[::3]), slice(None, None, 3))
    probe.verify(probe.model(probe.x[:1].expand(4, -1, -1, -1)), [0] * 4)


def changes_sizes_and_addresses(probe: Probe) -> None:
    """The arena grows and graphs are dropped while earlier calls are still queued."""
    count = len(probe.x)
    slices = [slice(size) for size in range(count + 1)]
    slices += [slice(start, count) for start in range(count)]
    slices += [slice(start, start + 1) for start in range(count)]
    stall(_STALL_SECONDS)
    for y, rows in [(probe.model(probe.x[rows]), rows) for rows in slices]:
        probe.verify(y, rows)


def survives_exhausted_memory(probe: Probe) -> None:
    rows = [row % len(probe.x) for row in range(workloads.PROBE_BOUND)]
    large = probe.x[rows]
    probe.verify(probe.model(probe.x))
    torch.cuda.empty_cache()
    ballast = torch.empty(
        torch.cuda.mem_get_info()[0] - _SPARE_BYTES, dtype=torch.uint8, device=DEVICE
    )
    try:
        probe.model(large)
    except MemoryError as error:
        assert "memory" in str(error), f"the error is unclear: {error}"
    else:
        raise AssertionError("the call gave no error")
    probe.verify(probe.model(probe.x))
    del ballast
    torch.cuda.empty_cache()
    probe.verify(probe.model(large), rows)


def runs_in_qt_run(probe: Probe) -> None:
    with tempfile.TemporaryDirectory() as folder:
        x, y = Path(folder, "x.npy"), Path(folder, "y.npy")
        np.save(x, probe.x.cpu().numpy())
        command = (parts.PROGRAM / "bin/qt-run", _FILE, "--input", x, "--output", y)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"the status is {done.returncode}: {done.stderr}"
        probe.verify(torch.from_numpy(np.load(y)).to(DEVICE))


CHECKS = (
    stays_on_the_device,
    follows_the_callers_stream,
    streams_take_turns_in_the_arena,
    takes_a_misaligned_tensor,
    takes_strided_tensors,
    changes_sizes_and_addresses,
    survives_exhausted_memory,
    runs_in_qt_run,
)


def run(check: Callable[[Probe], None]) -> None:
    check(Probe())
    torch.cuda.synchronize()
