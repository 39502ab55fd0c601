"""Random programs with dims agree with positional PyTorch, whatever the order of their axes."""

import pytest
import torch
from torch.testing import assert_close

from support.dim_programs import RandomProgram
from support.running import interpret, run_everywhere, trace

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def test_eager_values_and_gradients():
    for seed in range(200):
        program = RandomProgram(seed)
        inputs = program.make_inputs(dtype=torch.float32, requires_grad=True)
        actual, expected = program(*inputs)
        assert_close(actual, expected, **CLOSE)
        weights = list(map(torch.randn_like, expected))
        gradients = [
            torch.autograd.grad(results, inputs, weights, materialize_grads=True)
            for results in (actual, expected)
        ]
        assert_close(*gradients, **CLOSE)


@pytest.mark.parametrize("seed", range(40))
def test_traced_and_compiled(seed):
    program = RandomProgram(seed)
    inputs = program.make_inputs()
    traced = trace(lambda *inputs: program(*inputs)[0], *inputs)
    inputs = program.make_inputs()
    expected = program(*inputs)[1]
    assert_close(traced(*inputs), expected, **CLOSE)
    run = run_everywhere if seed < 3 else interpret
    assert_close(run(traced, *inputs), expected, **CLOSE)
