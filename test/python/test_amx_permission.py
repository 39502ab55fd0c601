"""The runtime asks Linux for AMX's tiles only when it needs them, and takes no for an answer."""

import errno

import pytest
import torch

import qtensor as qt
from support import x86
from support.grids import Grid
from support.guarded import get_variable, inspect, load_guarded
from support.layers import Contraction

pytestmark = pytest.mark.skipif(not x86.RUNS_AMX_CODE, reason="needs AVX-512 VNNI")

SOURCE = Grid(1 / 8, 77)


class Case:
    def __init__(self, folder):
        layer = Contraction(torch.randint(-128, 128, (64, 128)), 1 / 64)
        codes = SOURCE.random_codes(32, 128)
        self.x, self.y = SOURCE.values(codes), layer.exact(SOURCE.exact(codes)).float()
        model = layer.module("qat", SOURCE, None)
        self.amx, self.vnni, self.both = (folder / f"{n}.qtm" for n in ("amx", "vnni", "both"))
        qt.compile(model, (self.x,), target=x86.AMX).save(self.amx)
        qt.compile(model, (self.x,), target=x86.AVX512_VNNI).save(self.vnni)
        qt.compile(model, (self.x,), target=[x86.AVX512_VNNI, x86.AMX]).save(self.both)

    def run(self, path):
        """The model that is loaded from `path`, once it has given the right result."""
        fast = load_guarded(path, threads=2)
        assert torch.equal(fast(self.x), self.y)
        return fast


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    torch.manual_seed(0)
    return Case(tmp_path_factory.mktemp("amx"))


@pytest.fixture
def requests():
    counter = get_variable("requests")
    counter.value = 0
    return counter


def test_only_loading_amx_code_asks(case, requests):
    assert inspect(case.both).target == x86.AMX
    case.run(case.vnni)
    assert requests.value == 0
    assert case.run(case.both).target == x86.AMX
    assert requests.value == 1


def test_code_without_tiles_does_not_ask(requests, tmp_path):
    model = Contraction(torch.randint(-128, 128, (64, 128)), 1 / 64).module("qat", SOURCE, None)
    qt.compile(model, (torch.zeros(1, 128),), target=x86.AMX).save(tmp_path / "row.qtm")
    assert load_guarded(tmp_path / "row.qtm", threads=1).target == x86.AMX
    assert requests.value == 0


def test_a_refusal_leaves_the_next_target(case, monkeypatch):
    monkeypatch.setattr(get_variable("refusal"), "value", errno.ENOSPC)
    assert case.run(case.both).target == x86.AVX512_VNNI
    with pytest.raises(qt.LoadError, match=r"cpu:amx needs amx-tile, .*refused.*signal stack"):
        case.run(case.amx)


@pytest.mark.parametrize(("xcr0_bit", "missing"), [(18, "amx-tile"), (7, "avx512f")])
def test_registers_that_linux_does_not_save(case, requests, monkeypatch, xcr0_bit, missing):
    monkeypatch.setattr(get_variable("hidden_state"), "value", 1 << xcr0_bit)
    with pytest.raises(qt.LoadError, match=f"cpu:amx needs .*{missing}"):
        case.run(case.amx)
    assert requests.value == 0


def test_peak_rate_of_tiles(case):
    assert sum(seconds for _, seconds, _ in case.run(case.amx).limits()) > 0
