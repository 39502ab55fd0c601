"""Ctrl-C stops native code, and leaves the process and the model usable."""

import signal
import threading
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import qtensor as qt
from qtensor import _source
from support import cuda
from support.running import assert_same_bits

ENDS, NEVER_ENDS = torch.tensor([5.0, -1.0]), torch.tensor([torch.inf, 0.0])


@contextmanager
def interrupted(before=lambda: None):
    """Raises KeyboardInterrupt once two signals have been handled within one native call.

    Python by itself handles signals only after such a call, and then once.
    """
    places = Counter()

    def handle(number, frame):
        places[frame, frame.f_lasti] += 1
        if places[frame, frame.f_lasti] == 2:
            signal.setitimer(signal.ITIMER_REAL, 0)
            before()
            raise KeyboardInterrupt

    old = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, old)


def halve(x):
    while x.max() > 1:
        x = x / 2
    return x


@pytest.mark.parametrize(
    ("target", "threads"), [("cpu", 1), ("cpu", 2), ("cuda:sm_80", None), ("reference", None)]
)
def test_an_endless_loop(target, threads):
    cuda.load_software_gpu()
    fast = qt.compile(torch.jit.script(halve), (ENDS,), target=target, threads=threads)
    # A handler may call the model that it interrupts.
    with interrupted(before=lambda: assert_same_bits(fast(ENDS), halve(ENDS))):
        fast(NEVER_ENDS)
    if target != "reference":
        with interrupted():
            fast.profile(NEVER_ENDS)
    assert_same_bits(fast(ENDS), halve(ENDS))


def wait_for(flag, x):
    while (flag + x * 0).sum() < 1:
        x = x * 0.5
    return x


def test_a_call_beside_the_endless_loop_of_another_thread():
    flag, x = np.zeros(1, np.float32), np.ones(1, np.float32)
    fast = qt.compile(torch.jit.script(wait_for), (flag + 1, x), threads=2)
    other = threading.Thread(target=fast, args=(flag, x), daemon=True)
    other.start()
    with interrupted():
        fast(flag, x)
    flag[0] = 1
    other.join()
    assert fast(flag, x) == 1


def count_up(x):
    total = torch.zeros(512, 512)
    for _ in range(300_000):
        total = total + 1
    return x + total[0, 0]


def test_an_import():
    scripted = torch.jit.script(count_up)
    qt.compile(torch.jit.script(halve), (ENDS,), target="reference")
    with interrupted():
        qt.compile(scripted, (ENDS,), target="reference")
    assert_same_bits(qt.compile(torch.jit.script(halve), (ENDS,))(ENDS), halve(ENDS))


def test_a_compilation():
    lines = ["!f = !qtensor.tensor<[64], f32>", "func.func @main(%0: !f) -> !f {"]
    lines += [f"%{n + 1} = qtensor.apply tanh %{n} : (!f) -> !f" for n in range(500)]
    text = "\n".join([*lines, "return %500 : !f }"])
    module = _source.Source(text.encode(), "chain", ["cpu"], False, "float").parsed()
    with interrupted():
        module.compile()
    with pytest.raises(ValueError, match="interrupted"):
        module.compile()
    assert_same_bits(qt.compile(torch.relu, (ENDS,))(ENDS), ENDS.relu())
