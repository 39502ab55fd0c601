"""The oracle accepts PyTorch's own execution and rejects planted faults. No qtensor runs here."""

import pytest
import torch

from support.grids import STATES, Grid, assert_faithful
from support.ir import Claim
from support.models import BLOCKS, Classifier, OneSigned, quantized, quantized_eagerly
from support.oracle import Oracle, eager_to_graph


def run_in_pytorch(model, x):
    # Small inputs keep x86 codes within 7 bits, where the converted kernels do not saturate.
    inputs = (x / 2,)
    oracle = Oracle(model, inputs)
    with torch.no_grad():
        result, taps = oracle.tapped(*inputs)
        assert torch.equal(result, model(*inputs))
    return oracle, inputs, result, list(taps)


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("block", BLOCKS)
def test_accepts_pytorch(block, state):
    oracle, inputs, result, taps = run_in_pytorch(*quantized(block, state))
    oracle.check(inputs, (result, taps))


@pytest.mark.parametrize("state", ["qat", "converted"])
def test_accepts_pytorch_in_eager_mode(state):
    model, x = quantized_eagerly(state)
    graph = eager_to_graph(model)
    assert torch.equal(graph(x), model(x))
    oracle, inputs, result, taps = run_in_pytorch(graph, x)
    oracle.check(inputs, (result, taps))


@pytest.mark.parametrize("state", STATES)
def test_blames_the_layer_with_one_code_off_by_one(state):
    oracle, inputs, result, taps = run_in_pytorch(*quantized(Classifier, state))
    assert len(taps) >= 8
    for index, (name, grid) in enumerate(oracle.grids.items()):
        codes = grid.codes(taps[index]).contiguous()
        codes.view(-1)[codes.argmax()] -= 1
        planted = [*taps[:index], grid.values(codes), *taps[index + 1 :]]
        with pytest.raises(AssertionError, match=f"layer '{name}' is not faithful in 1 of"):
            oracle.check(inputs, (result, planted))


def test_rejects_a_result_that_is_not_the_last_tap():
    oracle, inputs, result, taps = run_in_pytorch(*quantized(Classifier, "qat"))
    with pytest.raises(AssertionError, match="the result"):
        oracle.check(inputs, (result.flip(0), taps))


@pytest.mark.parametrize(
    ("steps", "right"),
    [
        (7.0, {10}),
        (7.4989, {10}),
        (7.4991, {10, 11}),
        (7.5009, {10, 11}),
        (7.5011, {11}),
        (-3.6, {0}),
        (1e12, {15}),
        (float("nan"), set()),
    ],
)
def test_allows_two_codes_only_next_to_a_tie(steps, right):
    grid = Grid(0.1, 3, 0, 15)
    exact = torch.tensor([steps * grid.scale], dtype=torch.float64)
    for code in range(-1, 17):
        if code in right:
            assert_faithful(grid.values([code]), exact, grid)
        else:
            with pytest.raises(AssertionError, match="not faithful"):
                assert_faithful(grid.values([code]), exact, grid)


def test_rejects_a_value_off_the_grid():
    grid = Grid(0.1)
    value = grid.values([7])
    with pytest.raises(AssertionError, match="not on"):
        assert_faithful(value.nextafter(value + 1), grid.exact([7]), grid)


@pytest.mark.parametrize(
    ("values", "fault"),
    [([-1.5, 0.25], "not on"), ([-2.0, 0.0], "spans"), ([0.0, 1.5], "spans")],
)
def test_claim_rejects_values_off_its_grid_or_out_of_its_range(values, fault):
    claim = Claim(torch.tensor(0.5), -3, 2)
    claim.check(torch.tensor([-1.5, 1.0]), "the result")
    with pytest.raises(AssertionError, match=fault):
        claim.check(torch.tensor(values), "the result")


def test_one_signed_block_has_the_extreme_zero_points():
    model, _ = quantized(OneSigned, "qat")
    for layer in (model.dense, model.depthwise, model.linear):
        assert layer.weight_fake_quant.zero_point[:2].tolist() == [-128, 127]
