"""Files that earlier builds wrote."""

from pathlib import Path

import pytest
import torch

import qtensor as qt
from support.running import assert_same_bits

STORED = Path(__file__).parents[1] / "CAPI" / "Inputs"


def differences(ids):
    """What version-2.qtm was compiled from, for `cpu:generic` and a length of up to 8."""
    squares = torch.arange(5.0).square()[ids]
    return squares[2:] - squares[:-2]


def test_version_2_keeps_its_derived_sizes_and_checks():
    fast, ids = qt.load(STORED / "version-2.qtm"), torch.tensor([4, 0, 1, 3, -1])
    assert_same_bits(fast(ids), differences(ids))
    with pytest.raises(ValueError, match=r"'ids'.*out of range"):
        fast(ids + 1)
    with pytest.raises(ValueError, match=r"'length'.*at least 2"):
        fast(ids[:1])


def test_version_1_is_refused(tmp_path):
    contents = bytearray((STORED / "version-2.qtm").read_bytes())
    contents[8] = 1
    (tmp_path / "model.qtm").write_bytes(contents)
    with pytest.raises(qt.LoadError, match="version 1, which is older than 2; compile it again"):
        qt.load(tmp_path / "model.qtm")
