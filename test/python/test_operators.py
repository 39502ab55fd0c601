"""PyTorch's database of operators: a slice of it, or with `--operator-seeds` all of it."""

import random

import pytest

from support.operators import DTYPES, ROUTES, Tally, draw_calls, load_operators

SHARDS = 16

# PyTorch warns of many of its own samples.
pytestmark = pytest.mark.filterwarnings("ignore")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("operator_seeds"))


@pytest.fixture
def operators(pytestconfig):
    return load_operators(pytestconfig.getoption("operators"))


def test_a_slice(operators):
    """Each op is traced on one sample. A few are also exported, and given their bad samples."""
    tally = Tally()
    for op in operators:
        rng = random.Random(op.full_name)
        dtypes = [dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")]
        for call in draw_calls(op, rng.choice(dtypes), 1, rng) if dtypes else ():
            tally.check_call(call, "traced", on_cpu=rng.random() < 0.05)
            if rng.random() < 0.1:
                tally.check_call(call, rng.choice(ROUTES[1:]), on_cpu=False)
        if rng.random() < 0.1:
            tally.check_errors(op, "traced")
    assert not tally.faults, "\n".join(tally.faults)
    # Refusing everything would pass too.
    assert tally.right > len(operators) // 2


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("route", ROUTES)
def test_every_op_and_dtype(operators, route, shard, seed):
    tally = Tally()
    for op in operators[shard::SHARDS]:
        rng = random.Random(f"{op.full_name} {route} {seed}")
        for dtype in DTYPES:
            for call in draw_calls(op, dtype, 3 if route == "traced" else 1, rng):
                tally.check_call(call, route, on_cpu=rng.random() < 0.1)
        if seed == 0:
            tally.check_errors(op, route)
    assert not tally.faults, "\n".join(tally.faults)
