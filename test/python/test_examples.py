"""The examples run as their instructions say, and show what they claim."""

import re
import sys
from pathlib import Path

from support.running import run_tool

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_digits(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("COLUMNS", "100")
    output = run_tool(sys.executable, EXAMPLES / "digits.py", "--epochs", 1).stdout
    rows = re.findall(r"(\w[\w. ]*\w)\W+([\d.]+)%\W+([\d.]+)%\W+([\d.]+)%\W+(\d+ of \d+)", output)
    names = [name for name, *_ in rows]
    assert names == ["torch.ao eager", "torch.ao FX", "torchao PT2E", "Brevitas", "NNCF"], output
    for name, before, after, same, integer_layers in rows:
        assert float(before) > 85, name
        assert abs(float(after) - float(before)) < 1, name
        assert float(same) > 99, name
        assert integer_layers == "3 of 3", name
