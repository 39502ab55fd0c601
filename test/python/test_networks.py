"""Whole networks compile strictly, give the same bits everywhere, and are faithful by layer."""

import functools

import pytest
import torch
import torch.nn.functional as F
import torchvision

from support import x86
from support.grids import STATES
from support.models import in_state, prepare, settle_batch_norms
from support.oracle import Oracle
from support.running import assert_same_bits, interpret, run_everywhere, trace

pytestmark = pytest.mark.unsanitized


def images(count, size):
    """Noise with coarse structure, so that images still differ after global pooling."""
    coarse = F.interpolate(torch.randn(count, 3, 4, 4), size, mode="bilinear")
    return coarse + 0.5 * torch.randn(count, 3, size, size)


@functools.lru_cache(maxsize=1)
def prepared(name, backend, size):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        batch = images(4, size)
        model = settle_batch_norms(torchvision.models.get_model(name), batch, negative_share=0.05)
        return prepare(model, batch, backend)


def check_network(model, x, targets=None):
    result = run_everywhere(trace(model, x), x, targets=targets, strict=True)

    oracle = Oracle(model, (x,))
    tapped_result, taps = interpret(trace(oracle.tapped, x), x, strict=True)
    oracle.check((x,), (tapped_result, taps))
    assert_same_bits(tapped_result, result)

    # Agreement would mean little if the signal had died on the way.
    assert min(len(tap.unique()) for tap in taps) >= 16
    return result


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize(
    ("name", "backend"), [("resnet18", "qnnpack"), ("resnet50", "x86"), ("mobilenet_v2", "x86")]
)
def test_network(name, backend, state):
    result = check_network(in_state(prepared(name, backend, 64), state), images(2, 64))
    assert (result[0] != result[1]).float().mean() > 0.5


def test_resnet18_at_full_size():
    model = in_state(prepared("resnet18", "x86", 224), "converted")
    assert check_network(model, images(1, 224), x86.RUNNABLE).shape == (1, 1000)
