"""Runs the fuzzers in test/Fuzz. They find far more with `./dev sanitize` and `--fuzz-seconds`."""

import io
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import qtensor as qt

TESTS = Path(__file__).parents[1]


def countdown(x):
    while x.sum() > 1:
        x = x[1:].sum() * 0 + x / 2
    return x


def make_qtm_seeds(folder):
    yield from (path.read_bytes() for path in TESTS.glob("CAPI/Inputs/*.qtm"))
    dynamic = {"names": [("n",)], "dynamic": {"n": 9}}
    fast = qt.compile(torch.jit.script(countdown), (torch.ones(3),), target="cuda:sm_80", **dynamic)
    fast.save(folder / "model.qtm")
    yield (folder / "model.qtm").read_bytes()
    dynamic = {"names": [("m", "n")], "dynamic": {"m": 4, "n": 9}}
    fast = qt.compile(lambda x: x[:, None] * x[..., None], torch.ones(2, 3), padding=0, **dynamic)
    fast.save(folder / "model.qtm")
    yield (folder / "model.qtm").read_bytes()
    qt.compile(TESTS / "CAPI/state.mlir").save(folder / "model.qtm")
    yield (folder / "model.qtm").read_bytes()


def make_npy_seeds(folder):
    for dtype, order, shape in [("<f4", "C", ()), (">f8", "F", (2, 3)), ("?", "C", (0, 5, 1))]:
        file = io.BytesIO()
        np.save(file, np.ones(shape, dtype, order))
        yield file.getvalue()


def make_flags_seeds(folder):
    yield b"1x3x224x224xf32"
    yield b"2x7xi64 2x7xi1\nbatch,length batch,\nbatch=64 length=1099511627776"


def make_dialect_seeds(folder):
    for path in sorted(TESTS.glob("Dialect/**/*.mlir")):
        for part in path.read_text().split("// -----"):
            yield re.sub(r"\s*//.*", "", part).encode()


@pytest.mark.parametrize(
    ("parser", "make_seeds", "runs"),
    [
        ("qtm", make_qtm_seeds, 20_000),
        ("npy", make_npy_seeds, 2000),
        ("flags", make_flags_seeds, 1000),
        ("dialect", make_dialect_seeds, 1000),
    ],
)
def test_parser(parser, make_seeds, runs, tmp_path, pytestconfig):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for index, seed in enumerate(make_seeds(tmp_path)):
        (corpus / str(index)).write_bytes(seed)
    seconds = pytestconfig.getoption("fuzz_seconds")
    amount = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={runs}"]
    # A child's peak memory starts at its parent's, so only single allocations can be limited.
    memory = ["-rss_limit_mb=0", "-malloc_limit_mb=2048"]
    command = [f"qt-fuzz-{parser}", corpus, *amount, *memory, f"-artifact_prefix={tmp_path}/"]
    log = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    done = re.search(r"^Done (\d+) runs", log, re.MULTILINE)
    assert done, log[-6000:]
    print(f"{parser}: {done[1]} inputs")
