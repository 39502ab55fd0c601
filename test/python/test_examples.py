"""The examples run, and show what they claim."""

import re
import sys
from pathlib import Path

import pytest
import torch

import qtensor as qt
from examples import attention, search
from support.running import run_tool

ROOT = Path(__file__).resolve().parents[2]


def test_digits(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("COLUMNS", "100")
    output = run_tool(sys.executable, ROOT / "examples/digits.py", "--epochs", 1).stdout
    rows = re.findall(r"(\w[\w. ]*\w)\W+([\d.]+)%\W+([\d.]+)%\W+([\d.]+)%\W+(\d+ of \d+)", output)
    names = [name for name, *_ in rows]
    assert names == ["torch.ao eager", "torch.ao FX", "torchao PT2E", "Brevitas", "NNCF"], output
    for name, before, after, same, integer_layers in rows:
        assert float(before) > 85, name
        assert abs(float(after) - float(before)) < 1, name
        assert float(same) > 99, name
        assert integer_layers == "3 of 3", name


def test_search(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["search.py"])
    search.main()
    found = re.findall(r"^(.+)\n  [\d.]+  (.+)", capsys.readouterr().out, re.MULTILINE)
    answers = [search.PASSAGES[row] for row in (0, 5, 8, 7)]
    assert found[-len(answers) :] == list(zip(search.QUESTIONS, answers, strict=True))


def test_attention(capsys):
    assert attention.main() == 0, capsys.readouterr().out


@pytest.mark.parametrize("int8", [False, True], ids=["float", "int8"])
def test_labels_add_no_kernel_to_attention(int8):
    x, launches = torch.randn(2, 24, 64), {}
    for name, kind in attention.VERSIONS.items():
        fast = qt.compile(kind(64, 4, int8), (x,), strict=int8)
        launches[name] = fast.mlir("target", weights=False).count("qtexec.launch")
    assert max(launches.values()) == launches["positional"], launches
