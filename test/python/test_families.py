"""Three of the classifiers that `./dev bench families` checks, through the same code."""

import pytest

from bench import families


@pytest.mark.parametrize("name", ["mobilenet_v3_small", "shufflenet_v2_x0_5", "squeezenet1_1"])
def test_family(name):
    outcome = families.check(name, families.FAMILIES[name])
    assert not outcome.misses, outcome
