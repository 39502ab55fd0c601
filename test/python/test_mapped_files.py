"""A large file's weights are shared with the page cache, and outlast whatever happens to it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import qtensor as qt

X = torch.ones(1, 512)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The files of two models that differ only in their weights."""
    paths = [tmp_path_factory.mktemp("models") / "model.qtm" for _ in range(2)]
    for path in paths:
        qt.compile(nn.Linear(512, 640), (X,)).save(path)
    return paths


@pytest.fixture
def path(originals, tmp_path):
    return shutil.copy(originals[0], tmp_path / "model.qtm")


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


def test_a_file_is_held_only_while_its_model_lives(path):
    def count_resources():
        return len(os.listdir("/proc/self/fd")), is_mapped(path)

    before = count_resources()
    fast = qt.load(path)
    assert is_mapped(path)
    del fast
    assert count_resources() == before


@pytest.mark.parametrize(
    "change",
    [
        lambda new, path: subprocess.run(["cp", new, path], check=True),
        shutil.copyfile,
        lambda new, path: os.truncate(path, 0),
        lambda new, path: qt.load(new).save(path),
    ],
    ids=["cp", "copyfile", "truncate", "save"],
)
def test_a_loaded_file_may_change(originals, path, change):
    models = qt.load(path), qt.load(path)
    expected = models[0](X)
    change(originals[1], path)
    assert all(torch.equal(fast(X), expected) for fast in models)
    models[0].save(path)
    assert path.read_bytes() == originals[0].read_bytes()


def test_a_file_that_is_open_for_writing_is_read(path):
    with open(path, "r+b") as file:
        fast = qt.load(path)
        expected = fast(X)
        assert not is_mapped(path)
        file.truncate(0)
    assert torch.equal(fast(X), expected)


FORK = """
import os, signal, sys
import numpy as np, qtensor as qt
signal.signal(signal.SIGIO, lambda *_: os._exit(3))
path, x = sys.argv[1], np.ones((1, 512), np.float32)
fast = qt.load(path, threads=1)
expected = fast(x)
ready, emptied = os.pipe(), os.pipe()
if os.fork() == 0:
    is_shared = path in open("/proc/self/maps").read()
    os.write(ready[1], b".")
    os.read(emptied[0], 1)
    os._exit(0 if is_shared and (fast(x) == expected).all() else 1)
os.read(ready[0], 1)
open(path, "wb").close()
os.write(emptied[1], b".")
assert (fast(x) == expected).all() and os.wait()[1] == 0
"""


def test_a_forked_child_shares_the_file_and_outlasts_it(path):
    subprocess.run([sys.executable, "-c", FORK, path], check=True, timeout=30)


NO_ROOM_FOR_A_COPY = """
import os, resource, sys
import numpy as np, pytest, qtensor as qt
path, other = sys.argv[1:]
fast = qt.load(path, threads=1)
limits = resource.getrlimit(resource.RLIMIT_DATA)
resource.setrlimit(resource.RLIMIT_DATA, (1, limits[1]))
os.truncate(path, 0)
resource.setrlimit(resource.RLIMIT_DATA, limits)
x = np.ones((1, 512), np.float32)
for use in (lambda: fast(x), lambda: fast.save(other), fast.__reduce__):
    with pytest.raises(qt.LoadError, match="was overwritten"):
        use()
"""


def test_a_model_that_has_lost_its_weights_is_not_saved(path, tmp_path):
    other = tmp_path / "other.qtm"
    other.write_bytes(b"kept")
    subprocess.run([sys.executable, "-c", NO_ROOM_FOR_A_COPY, path, other], check=True, timeout=30)
    assert other.read_bytes() == b"kept"
