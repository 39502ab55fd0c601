"""Checks of how the runtime takes torch's CUDA tensors, on small models with a dynamic batch."""

import subprocess
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import qtensor as qt
from bench.cuda.device import cases, parts, workloads
from bench.cuda.device.outcomes import SKIPPED
from bench.cuda.device.timing import DEVICE, stall

_STALL_SECONDS = 0.3
# Far less than the arena of the largest batch.
_SPARE_BYTES = 128 << 20
_THREADS, _ROUNDS = 4, 8


class _SkipError(Exception):
    """This machine cannot make the check."""


class Probe:
    """A model, and rows of inputs on the GPU. Each row's result depends on that row alone."""

    def __init__(self, name: str = workloads.NETWORK_PROBE) -> None:
        self.file = parts.PROGRAM / name / "cuda.qtm"
        (step,) = cases.read_steps(self.file.parent)
        assert step.results
        self.expected = step.results[0]
        self.model = qt.load(self.file)
        self.x = torch.from_numpy(step.arguments[0]).to(DEVICE)
        torch.cuda.synchronize()

    def verify(self, y: Tensor, rows: slice | list[int] = slice(None)) -> None:
        assert isinstance(y, Tensor), f"the result is of type {type(y).__name__}"
        assert y.device == self.x.device, f"the result is on {y.device}"
        difference = cases.find_difference(y.cpu().numpy(), self.expected[rows])
        assert difference is None, f"the result for rows {rows} {difference}"

    def run_every_size(self) -> None:
        """Queues calls whose sizes and addresses keep changing, and only then verifies them."""
        count = len(self.x)
        slices = [slice(size) for size in range(count + 1)]
        slices += [slice(start, count) for start in range(count)]
        slices += [slice(start, start + 1) for start in range(count)]
        for y, rows in [(self.model(self.x[rows]), rows) for rows in slices]:
            self.verify(y, rows)

    def capture(self) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        """Returns a graph of one call, with its input and its result."""
        graph, x = torch.cuda.CUDAGraph(), self.x.clone()
        self.verify(self.model(x))
        with torch.cuda.graph(graph):
            y = self.model(x)
        return graph, x, y


def _expect(kind: type[Exception], words: str, call: Callable[[], object]) -> None:
    try:
        call()
    except kind as error:
        assert words in str(error), f"the error is unclear: {error}"
    else:
        raise AssertionError("the call gave no error")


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
    """The arena grows and the graph is patched while earlier calls are still queued."""
    stall(_STALL_SECONDS)
    probe.run_every_size()


def threads_have_their_own_streams(probe: Probe) -> None:
    def work(own: Probe) -> None:
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(_ROUNDS):
                own.run_every_size()

    for own in (probe, Probe(workloads.LOOKUP_PROBE)):
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(work, [own] * _THREADS))


def lets_another_thread_synchronize(probe: Probe) -> None:
    """Synchronizing the device would fail, and spoil the call, if a call captured a stream."""
    done = threading.Event()

    def synchronize() -> None:
        while not done.is_set():
            torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(synchronize)
        try:
            for _ in range(_ROUNDS):
                # A model that is new builds its graph and grows its arena.
                probe.model = qt.load(probe.file)
                probe.run_every_size()
        finally:
            done.set()
        other.result()


def runs_in_the_callers_graph(probe: Probe) -> None:
    graph, x, y = probe.capture()
    count = len(x)
    for shift in (1, 2):
        rows = [(row + shift) % count for row in range(count)]
        x.copy_(probe.x[rows])
        graph.replay()
        probe.verify(y, rows)
        # The graph must outlive the arena's growth.
        probe.verify(probe.model(probe.x[rows * 4]), rows * 4)


def reports_a_bad_index(_: Probe) -> None:
    probe = Probe(workloads.LOOKUP_PROBE)
    _expect(ValueError, "out of range", lambda: probe.model(probe.x - probe.x.max()))
    probe.verify(probe.model(probe.x))


def reports_a_bad_index_in_the_callers_graph_at_the_next_call(_: Probe) -> None:
    probe = Probe(workloads.LOOKUP_PROBE)
    graph, ids, y = probe.capture()
    ids[-1, -1] = -1
    graph.replay()
    # A good replay must not hide the bad one.
    ids.copy_(probe.x)
    graph.replay()
    probe.verify(y)
    _expect(ValueError, "an earlier replay", lambda: probe.model(probe.x))
    probe.verify(probe.model(probe.x))


def goes_to_the_current_device(probe: Probe) -> None:
    if torch.cuda.device_count() < 2:
        raise _SkipError
    with torch.cuda.device(1):
        second = Probe()
        probe.verify(probe.model(probe.x))
    second.verify(second.model(second.x))
    assert torch.cuda.current_device() == 0, "a call changed the current device"
    _expect(ValueError, "the model is on device 1", lambda: second.model(probe.x))


def survives_exhausted_memory(probe: Probe) -> None:
    rows = [row % len(probe.x) for row in range(workloads.PROBE_BOUND)]
    large = probe.x[rows]
    probe.verify(probe.model(probe.x))
    torch.cuda.empty_cache()
    ballast = torch.empty(
        torch.cuda.mem_get_info()[0] - _SPARE_BYTES, dtype=torch.uint8, device=DEVICE
    )
    _expect(MemoryError, "memory", lambda: probe.model(large))
    probe.verify(probe.model(probe.x))
    del ballast
    torch.cuda.empty_cache()
    probe.verify(probe.model(large), rows)


def runs_in_qt_run(probe: Probe) -> None:
    with tempfile.TemporaryDirectory() as folder:
        x, y = Path(folder, "x.npy"), Path(folder, "y.npy")
        np.save(x, probe.x.cpu().numpy())
        command = (parts.PROGRAM / "bin/qt-run", probe.file, "--input", x, "--output", y)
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
    threads_have_their_own_streams,
    lets_another_thread_synchronize,
    runs_in_the_callers_graph,
    reports_a_bad_index,
    reports_a_bad_index_in_the_callers_graph_at_the_next_call,
    goes_to_the_current_device,
    survives_exhausted_memory,
    runs_in_qt_run,
)


def run(check: Callable[[Probe], None]) -> str | None:
    try:
        check(Probe())
    except _SkipError:
        return SKIPPED
    torch.cuda.synchronize()
    return None
