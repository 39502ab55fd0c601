"""The laws of eager QTensors are sound, and give the eps that the compiler's laws give."""

import random

import pytest
import torch
from torch.utils import _pytree as pytree

import qtensor as qt
from qtensor._eps import dispatch, table
from support.eps_cases import CASES, SHAPE
from support.ir import result_claims

pytestmark = [
    pytest.mark.filterwarnings("ignore::qtensor.EpsWarning"),
    pytest.mark.filterwarnings("ignore::qtensor.CompileWarning"),
]

# Float32 holds their products and sums exactly. Some divide others, and some are whole.
STEPS = (0.125, 0.25, 0.375, 0.5, 0.75, 2.0, 3.0)


def draw_eps(rng, axis):
    if axis is None:
        return torch.tensor(rng.choice(STEPS))
    return torch.tensor(rng.sample(STEPS, SHAPE[axis])).reshape(-1, *[1] * (len(SHAPE) - 1 - axis))


def draw_operands(rng):
    """Pairs with one eps along each axis or none, and pairs with two."""
    axes = [None, *range(len(SHAPE))]
    pairs = [[draw_eps(rng, axis)] * 2 for axis in axes]
    pairs += [[draw_eps(rng, None), draw_eps(rng, axis)] for axis in (None, None, rng.choice(axes))]
    pairs += [[draw_eps(rng, rng.choice(axes)) for _ in "xy"] for _ in range(2)]
    return [qt.QTensor(torch.randint(-12, 13, SHAPE) * eps, eps) for pair in pairs for eps in pair]


def bounded(x):
    """The same values, with a range for the compiler: products of 23 bits would soon overflow."""
    scales = x.eps.flatten()
    zeros = torch.zeros(x.eps.numel(), dtype=torch.int32)
    if x.eps.ndim == 0:
        return torch.fake_quantize_per_tensor_affine(x, scales, zeros, -16, 15)
    return torch.fake_quantize_per_channel_affine(x, scales, zeros, x.ndim - x.eps.ndim, -16, 15)


def describe(eps):
    return None if eps is None else (list(eps.shape), eps.flatten()[:4].tolist())


@pytest.mark.parametrize("name", CASES)
def test_law(name):
    def model(*inputs):
        inputs = list(map(bounded, inputs))
        return tuple(pytree.tree_leaves(list(map(CASES[name], inputs[::2], inputs[1::2]))))

    inputs = draw_operands(random.Random(name))
    results = model(*inputs)
    fast = qt.compile(model, tuple(inputs), target="reference:checked")
    per_pair, drift = 2 * len(results) // len(inputs), []
    for index, (result, claim) in enumerate(zip(results, result_claims(fast), strict=True)):
        eps, pair = result.eps, inputs[2 * (index // per_pair) :][:2]
        where = f"result {index % per_pair} for eps {[describe(own.eps) for own in pair]}"
        if eps is not None:
            counts = result.detach().numpy() / eps.double().numpy()
            assert abs(counts - counts.round()).max() < 1e-3, f"{where} is not on its grid"
        if (eps is None) != (claim is None) or (
            claim and not torch.allclose(eps.double(), claim.eps, rtol=2**-21, atol=0)
        ):
            drift.append(f"{where}: {describe(eps)}, but compiled {describe(claim and claim.eps)}")
    assert not drift, "\n".join(drift)


def test_every_law_has_a_case(monkeypatch):
    """A new law needs a case above, or a reason to be listed here."""
    used = set()
    monkeypatch.setattr(dispatch, "find_law", lambda f: used.add(law := table.find_law(f)) or law)
    x = qt.QTensor(torch.ones(SHAPE), 0.5)
    for case in CASES.values():
        case(x, x)
    unused = {law.__name__ for law in table._LAWS.values() if law not in used}
    # The first runs only in a trace. The others' results are random, or constants once compiled.
    assert unused == {"_named_dot", "_dropout", "_unrelated", "_fill"}
