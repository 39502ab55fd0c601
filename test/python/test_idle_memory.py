"""What a compiled model keeps in memory once it is idle."""

import subprocess
import sys
import tracemalloc

import pytest
import torch
from torch import nn

import qtensor as qt
from support.running import assert_same_bits

# Each row takes 64 KB of the arena. The waits end as soon as they can, and only a fault times out.
BURST = """
import os, sys, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np, qtensor as qt

def count_megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20

fast = qt.load(sys.argv[1], threads=1)
x = np.random.default_rng(0).standard_normal((2048, 2), np.float32)
expected, start = fast(x[:32]), count_megabytes()
with ThreadPoolExecutor(3) as pool:
    assert all((y[:32] == expected).all() for y in pool.map(fast, [x] * 3))
if child := os.fork():
    assert count_megabytes() > start + 100
    while count_megabytes() > start + 30:
        time.sleep(0.05)
    assert (fast(x)[:32] == expected).all() and os.waitpid(child, 0)[1] == 0
else:
    # Small calls go on, in the same arena.
    fast(x)
    before = count_megabytes()
    while count_megabytes() > before - 100:
        assert (fast(x[:32]) == expected).all()
        time.sleep(0.05)
"""


@pytest.mark.unsanitized
def test_arenas_come_back_after_a_burst_or_a_huge_input(tmp_path):
    model = nn.Sequential(nn.Linear(2, 1 << 14), nn.ReLU(), nn.Linear(1 << 14, 2)).eval()
    sizes = {"names": [("batch", None)], "dynamic": {"batch": 2048}}
    qt.compile(model, (torch.randn(2, 2),), **sizes).save(tmp_path / "model.qtm")
    subprocess.run([sys.executable, "-c", BURST, tmp_path / "model.qtm"], check=True, timeout=120)


def test_the_imported_weights_leave_the_heap():
    model, x = nn.Linear(1024, 1024).eval(), torch.randn(1, 1024)
    qt.compile(nn.Linear(2, 2), (torch.zeros(2),))
    tracemalloc.start()
    fast = qt.compile(model, (x,))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < model.weight.nbytes / 4
    assert fast.report().rows[0].weight_bytes >= model.weight.nbytes
    assert_same_bits(qt.compile(model, (x,), target="reference")(x), fast(x))
