"""The bundle that takes the suite to a real GPU, rehearsed on the software one."""

import json
import os
import random
import re
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from bench import BenchError
from bench.cuda import covering, packing
from bench.cuda.device import cases
from bench.cuda.device.workers import Worker, WorkerError
from bench.cuda.repeating import repeat_rows
from qtensor._entries import Entry, compile_entries
from support import cuda
from support.running import Everywhere, batched


def record_cases(folder, monkeypatch):
    def start(name):
        monkeypatch.setattr(cuda, "settings", cuda.Settings("none", folder, f"test_a.py::{name}"))

    x = torch.randn(3, 5)
    for name in ("right", "wrong", "unrefused"):
        start(name)
        fast = Everywhere(lambda x: {"y": x * 3, "z": (x > 0,)}, (x,), (), **batched(x))
        fast(x), fast(x[:0])
    for name, results in [("wrong", [(x * 3).numpy(), (x < 0).numpy()]), ("unrefused", None)]:
        (case,) = folder.glob(f"*.{name}.*")
        cases.add_step(case, cases.Step(0, cases.CALL, (x.numpy(),), {}, results))

    def append(x, seen):
        return (seen := torch.cat([seen, x])).sum(0), seen

    start("state")
    entry = Entry("append", append, (x, x), [(None, None), ("past", None)], ["seen"], ["seen"])
    first = cuda.record(compile_entries([entry], dynamic={"past": 7}, target="reference"))
    first(x)
    second = first.copy()
    second.append(-x)
    with pytest.raises(ValueError, match="past"):
        second(x)
    second.truncate("past", 4)
    first.select("past", [2, 0])
    for instance in (first, second, first.instance()):
        instance(x), instance.state_dict()


@pytest.mark.unsanitized
def test_check_finds_the_wrong_cases(tmp_path, monkeypatch, pytestconfig):
    sources, bundle, report = tmp_path / "sources", tmp_path / "bundle", tmp_path / "check.json"
    record_cases(sources / "suite", monkeypatch)
    command = [sys.executable, "-m", "bench.cuda", "--only=suite", "--reuse"]
    command += ["--sources", sources, "--output", bundle]
    subprocess.run(command, cwd=pytestconfig.rootpath, check=True)
    assert not list(bundle.rglob("_compiler*.so"))

    command = [bundle / "program/check", "--only=suite", "--host-arrays", "--json", report]
    environment = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.defpath]),
        "LD_LIBRARY_PATH": cuda.software_gpu_folder(),
    }
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert re.search(r"after suite-1\..*after suite-2\.", done.stdout, re.DOTALL), done.stderr
    lines = done.stdout.splitlines()
    assert lines[-1].endswith("sm_80: 2 failed, 2 passed; sm_90: 2 failed, 2 passed")
    assert sum(line.startswith("FAILED") for line in lines) == 4
    problems = {
        "wrong": "run 1, step 2 (__call__): output 1 differs in 15 of 15 elements",
        "unrefused": "run 1, step 2 (__call__): it raises no ValueError",
    }
    for name, problem in json.loads(report.read_text()).items():
        assert str(problem).startswith(problems.get(name.split(".")[1], "None"))


def test_a_cover_has_every_feature_in_few_cases():
    features = {"a": {"x"}, "b": {"y"}, "c": {"x", "y", "z"}, "d": {"v", "w"}, "e": {"u", "v"}}
    assert covering.cover(features, ["e"]) == ["e", "c", "d"]


def test_repeated_rows_leave_the_matrices_distinct():
    matrices = torch.randn(6, 700, 3)
    repeat_rows(matrices)
    assert len(matrices.unique(dim=0)) == 6
    assert len(matrices.flatten(0, 1).unique(dim=0)) == 256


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
