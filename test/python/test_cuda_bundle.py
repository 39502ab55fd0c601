"""The bundle that takes the suite to a real GPU, rehearsed on the software one."""

import json
import os
import random
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from bench import BenchError
from bench.cuda import packing
from bench.cuda.device import cases
from bench.cuda.device.workers import Worker, WorkerError
from support import cuda
from support.running import Everywhere, batched


@pytest.mark.unsanitized
def test_check_finds_the_one_wrong_case(tmp_path, monkeypatch, pytestconfig):
    sources, bundle, report = tmp_path / "sources", tmp_path / "bundle", tmp_path / "check.json"
    x = torch.randn(3, 5)
    for name in ("right", "wrong"):
        settings = cuda.Settings("none", sources / "suite", f"test_some.py::{name}")
        monkeypatch.setattr(cuda, "settings", settings)
        fast = Everywhere(lambda x: {"y": x * 3, "z": (x > 0,)}, (x,), (), **batched(x))
        fast(x), fast(x[:0])
    fast.recording.add((x,), (x * 3, x < 0))

    command = [sys.executable, "-m", "bench.cuda", "--only=suite", "--reuse"]
    command += ["--sources", sources, "--output", bundle]
    subprocess.run(command, cwd=pytestconfig.rootpath, check=True)
    assert not list(bundle.rglob("_compiler*.so"))

    command = [bundle / "program/check", "--only=suite", "--json", report]
    environment = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.defpath]),
        "LD_LIBRARY_PATH": cuda.software_gpu_folder(),
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    for target in ("sm_80", "sm_90"):
        assert f"{target}: 1 passed, 1 failed, 0 not run" in done.stdout, done.stderr
    for name, problem in json.loads(report.read_text()).items():
        if ".wrong." in name:
            assert problem.startswith("call 2, run 1: output 1 differs in 15 of 15 elements")


def test_differences_are_in_bits_but_not_in_nan_payloads():
    values = np.array([0, np.nan, 1], np.float32)
    other_nan = (values.view(np.uint32) ^ np.array([0, 1, 0], np.uint32)).view(np.float32)
    assert cases.find_difference(other_nan, values) is None
    assert "2 of 3 elements: at (0,) it is -0.0" in cases.find_difference(-values, values)
    assert "1 of 1" in cases.find_difference(np.array(2, np.uint8).view(bool), np.array(True))
    assert "is int32[3], not float32[3]" in cases.find_difference(values.view(np.int32), values)


def test_parts_keep_to_their_limit_and_store_repeats_once(tmp_path):
    draw, size = random.Random(0), 100_000
    weights = draw.randbytes(size)
    groups = {"same": [], "different": []}
    for index in range(3):
        for name, contents in (("same", weights), ("different", draw.randbytes(size))):
            groups[name].append(tmp_path / f"{name}{index}")
            groups[name][-1].write_bytes(contents)

    packing.pack(tmp_path, groups, tmp_path / "suite", int(2.5 * size))
    parts = [sum(f.stat().st_size for f in part.iterdir()) for part in tmp_path.glob("suite-*")]
    assert [round(part / size) for part in parts] == [2, 2]
    with pytest.raises(BenchError, match=r"same0 takes 0\.1 MiB"):
        packing.pack(tmp_path, groups, tmp_path / "small", size // 2)


def test_worker_outlives_errors_crashes_and_hangs():
    failures = {"ValueError": (60, int, "x"), "crashed": (60, os._exit, 1)}
    failures["no answer"] = (0.1, time.sleep, 1000)
    with Worker() as worker:
        for message, call in failures.items():
            process = worker.call(60, os.getpid)
            assert worker.call(60, os.getpid) == process
            with pytest.raises(WorkerError, match=message):
                worker.call(*call)
            assert worker.call(60, os.getpid) != process
