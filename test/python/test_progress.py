"""The line of progress of `qt.compile` and `qt.compare`."""

import io
import sys
import threading

import pytest
import torch
from torch import nn

import qtensor as qt

SHOW_CURSOR, ERASE_LINE = "\x1b[?25h", "\x1b[2K"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def colourful(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")


@pytest.mark.parametrize(
    ("kind", "progress"), [(Terminal, True), (Terminal, False), (io.StringIO, True)]
)
def test_stages_show_in_a_terminal_alone(kind, progress, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := kind())
    model, x = nn.Linear(4, 2), torch.ones(3, 4)
    fast = qt.compile(model, (x,), cache=False, progress=progress)
    qt.compare(model, fast, x, progress=progress)
    text = stream.getvalue()
    if kind is Terminal and progress:
        assert text.index("Reading") < text.index("Generating code") < text.index("Measuring")
        assert text.endswith(ERASE_LINE)
    else:
        assert not text


def test_ctrl_c_leaves_the_terminal_as_it_was(monkeypatch):
    def interrupted(x):
        raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        qt.compile(interrupted, (torch.ones(3),))
    assert sys.stderr is terminal
    assert SHOW_CURSOR in terminal.getvalue() and terminal.getvalue().endswith(ERASE_LINE)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
