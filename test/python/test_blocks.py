"""Small blocks, quantized by torch.ao, are faithful and give the same bits everywhere."""

import pytest

from support.grids import STATES
from support.models import BACKENDS, BLOCKS, Branches, Residual, quantized
from support.running import assert_same_bits, faithful_result, run_everywhere

# Each block meets each state and each backend. The QAT state always has per-channel weights.
CASES = [
    (block, state, "x86" if state == "qat" else BACKENDS[(i + j) % 2])
    for i, block in enumerate(BLOCKS)
    for j, state in enumerate(STATES)
]


@pytest.mark.parametrize(("block", "state", "backend"), [*CASES, (Residual, "qat", "qnnpack")])
def test_block(block, state, backend):
    model, x = quantized(block, state, backend)
    x = 1.5 * x  # Wider than the calibration data, so that some quantizers saturate.
    assert_same_bits(run_everywhere(model, x, strict=True), faithful_result(model, x))


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("block", BLOCKS)
def test_block_is_faithful_before_integerizing(block, state):
    # These sums are so short that float32 rounding stays far inside the margin.
    model, x = quantized(block, state)
    faithful_result(model, x, target="reference:checked")


@pytest.mark.parametrize("block", [Residual, Branches])
def test_values_that_a_kernel_would_fuse_away_can_be_results(block):
    model, x = quantized(block, "converted", "qnnpack")
    assert_same_bits(faithful_result(model, x, target="cpu"), faithful_result(model, x))
