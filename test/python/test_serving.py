"""A compiled model among threads, worker pools and forked children."""

import copy
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import qtensor as qt
from support import cuda
from support.models import Classifier, quantized
from support.running import assert_same_bits, batched, run_tool


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    torch.manual_seed(0)
    model, x = quantized(Classifier, "converted")
    reference = qt.compile(model, (x,), target="reference", **batched(x))
    folder = tmp_path_factory.mktemp("serving")
    (folder / "model.mlir").write_text(reference.mlir("integer"))
    cuda.load_software_gpu()
    for name, target in [("fleet", qt.available_targets()), ("cuda", "cuda:sm_80")]:
        qt.compile(folder / "model.mlir", target=target).save(folder / f"{name}.qtm")
    inputs = [torch.randn(size % 9, *x.shape[1:]) for size in range(18)]
    np.savez(folder / "call.npz", x=x, y=reference(x))
    return SimpleNamespace(folder=folder, inputs=inputs, results=list(map(reference, inputs)))


@pytest.mark.parametrize(("file", "threads"), [("fleet", 1), ("fleet", 3), ("cuda", None)])
def test_calls_from_several_threads(case, file, threads):
    fast = qt.load(case.folder / f"{file}.qtm", threads=threads)
    with ThreadPoolExecutor(4) as pool:
        assert_same_bits(list(pool.map(fast, case.inputs * 3)), case.results * 3)


def spin(flag, x):
    while (flag + x * 0).sum() < 1:
        x = x * 0.5
    return x


def test_a_call_holds_neither_the_gil_nor_the_model():
    """One call goes on until another has ended, since it reads its input in every round."""
    flag, x = np.zeros(1, np.float32), np.ones(1, np.float32)
    fast = qt.compile(torch.jit.script(spin), (flag + 1, x), threads=1)
    first = threading.Thread(target=fast, args=(flag, x), daemon=True)
    first.start()
    first.join(0.05)
    assert first.is_alive()
    assert fast(flag + 1, x) == 1
    flag[0] = 1
    first.join(60)
    assert not first.is_alive()


def test_pickle_keeps_every_variant_and_the_threads(case, tmp_path):
    fast = pickle.loads(pickle.dumps(qt.load(case.folder / "fleet.qtm", threads=3)))
    assert_same_bits(fast(case.inputs[2]), case.results[2])
    assert fast.target == qt.available_targets()[-1]
    assert fast._threads == 3
    fast.save(tmp_path / "again.qtm")
    assert (tmp_path / "again.qtm").read_bytes() == (case.folder / "fleet.qtm").read_bytes()


def test_pickle_keeps_nesting_and_a_copy_keeps_the_report():
    x = torch.randn(3)
    fast = qt.compile(lambda pair: {"sum": pair[0] + pair[1]}, ((x, x),))
    assert_same_bits(pickle.loads(pickle.dumps(fast))((x, x)), {"sum": x + x})
    assert str(copy.deepcopy(fast).report()) == str(fast.report())


def test_pickle_of_a_model_that_cannot_run_here_fails_when_called():
    x = torch.randn(3)
    fast = pickle.loads(pickle.dumps(qt.compile(torch.relu, (x,), target="cpu:neon")))
    with pytest.raises(qt.LoadError, match="neon"):
        fast(x)


WORKERS = """
import multiprocessing, os, sys
import numpy as np
import qtensor as qt

def in_child():
    same = np.array_equal(fast(call["x"]), call["y"])
    return same, len(os.listdir("/proc/self/task"))

if __name__ == "__main__":
    fast, call = qt.load(sys.argv[1], threads=3), dict(np.load(sys.argv[2]))
    fast(call["x"])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(np.array_equal(pool.apply(fast, [call["x"]]), call["y"]), flush=True)
    if os.fork() == 0:
        try:
            print(*in_child())
        except qt.LoadError as error:
            print(error)
        del fast
        sys.exit()
    print(os.wait()[1], np.array_equal(fast(call["x"]), call["y"]))
"""


def run_workers(case, file, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    paths = (tmp_path / "workers.py", case.folder / file, case.folder / "call.npz")
    return run_tool(sys.executable, *paths).stdout.splitlines()


def test_a_forked_child_starts_its_own_threads(case, tmp_path):
    assert run_workers(case, "fleet.qtm", tmp_path) == ["True", "True 3", "0 True"]


def test_a_forked_child_is_told_that_it_cannot_use_cuda(case, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda.software_gpu_folder()))
    spawned, forked, parent = run_workers(case, "cuda.qtm", tmp_path)
    assert (spawned, parent) == ("True", "0 True")
    assert "forked" in forked
    assert "spawn" in forked


REUSED_DESCRIPTORS = """
import ctypes, os, sys
import numpy as np
import qtensor as qt

def open_descriptors():
    return len(os.listdir("/proc/self/fd"))

# Another user of the loader leaves it knowing a path that ends in the first free descriptor.
with open(sys.argv[1], "rb") as library:
    ctypes.CDLL(f"/proc/self/fd/{library.fileno()}")
before, models = open_descriptors(), []
for path in sys.argv[2:]:
    models.append(qt.load(path, threads=1))
    assert open_descriptors() == before
print(*(model(np.ones(1, np.float32)).item() for model in models))
"""


def test_each_model_runs_its_own_code_and_holds_no_descriptor(tmp_path):
    functions = [lambda x: x + 2, lambda x: x * 7, lambda x: -x]
    paths = [tmp_path / f"{index}.qtm" for index in range(len(functions))]
    for function, path in zip(functions, paths, strict=True):
        qt.compile(function, (torch.ones(1),)).save(path)
    done = run_tool(sys.executable, "-c", REUSED_DESCRIPTORS, qt._runtime.__file__, *paths)
    assert done.stdout.split() == ["3.0", "7.0", "-1.0"]


PINNED = """
import ctypes, os, sys, threading
import qtensor as qt

first = min(os.sched_getaffinity(0))
if sys.argv[2] == "thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    os.sched_setaffinity(0, {first})
else:
    if sys.argv[2] == "openmp":
        ctypes.CDLL(f"{sys.prefix}/lib/libomp.so", ctypes.RTLD_GLOBAL).omp_get_num_places()
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {first})
before = set(os.listdir("/proc/self/task"))
fast = qt.load(sys.argv[1], threads=2)
(worker,) = set(os.listdir("/proc/self/task")) - before
print(len(os.sched_getaffinity(0)), len(os.sched_getaffinity(int(worker))))
"""


@pytest.mark.parametrize("pinned", ["thread", "openmp", "process"])
def test_workers_get_the_cpus_of_the_process(case, pinned, monkeypatch):
    monkeypatch.setenv("OMP_PROC_BIND", "close")
    done = run_tool(sys.executable, "-c", PINNED, case.folder / "fleet.qtm", pinned)
    expected = 1 if pinned == "process" else len(os.sched_getaffinity(0))
    assert done.stdout.split() == ["1", str(expected)]
