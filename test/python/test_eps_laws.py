"""Each eps law is there, and is sound: every value lies on the grid that its type claims.

The operands `a` and `b` share a step, and that of `c` is unrelated. Steps have few significant
bits, so that constants on their grids are exact in float32. No op mixes the rows of the batch,
which hold every combination of the ends of the operands' ranges, and then random codes.
"""

import itertools
import random

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import check_each, together
from support.grids import ChannelGrid, Grid
from support.ir import result_claims
from support.running import trace

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(eps is lost|left in float):qtensor.CompileWarning"
)

SHAPE = (40, 4, 4, 4)
LOST = None


class Operands:
    """Three seeded grids, with steps per tensor or along axis 1, and codes on them."""

    def __init__(self, seed, per_channel, most_bits):
        self.rng = random.Random(seed)
        torch.manual_seed(seed)
        self.per_channel, self.most_bits = per_channel, most_bits
        # Primes, so that no step is a whole multiple of another.
        steps = torch.tensor(self.rng.sample([3, 5, 7, 11, 13, 17, 19, 23], 8)).reshape(2, 4) / 256
        self.grids = [self.draw_grid(steps[index]) for index in (0, 0, 1)]
        self.codes = [self.draw_codes(index) for index in range(3)]

    def draw_grid(self, steps):
        bits = self.rng.choice([2, self.rng.randint(3, 7), 8, self.most_bits])
        low = self.rng.choice([0, -(2 ** (bits - 1))])
        high = low + 2**bits - 1
        zero_points = [self.rng.choice([low, high, 0, self.rng.randint(low, high)]) for _ in steps]
        if self.per_channel:
            return ChannelGrid(steps, torch.tensor(zero_points), 1, low, high)
        return Grid(steps[0].item(), zero_points[0], low, high)

    def draw_codes(self, index):
        grid = self.grids[index]
        codes = grid.random_codes(*SHAPE)
        codes[8:30] = torch.where(torch.rand(SHAPE)[8:30] < 0.5, grid.low, grid.high)
        for row, ends in enumerate(itertools.product([grid.low, grid.high], repeat=3)):
            codes[row] = ends[index]
        return codes

    def eps(self, index):
        return torch.as_tensor(self.grids[index].parameters(4)[0], dtype=torch.float64)

    def range(self, index):
        grid = self.grids[index]
        zero_points = torch.as_tensor(grid.zero_point)
        return grid.low - int(zero_points.max()), grid.high - int(zero_points.min())

    def evaluate(self, function):
        """For each result of `function`: its claim, its compiled values, and its exact ones."""

        def model(*inputs):
            return function(
                *(g.quantize(x, "qat") for g, x in zip(self.grids, inputs, strict=True))
            )

        exact = [grid.exact(codes) for grid, codes in zip(self.grids, self.codes, strict=True)]
        inputs = [x.float() for x in exact]
        fast = qt.compile(trace(model, *inputs), inputs, target="reference")
        return result_claims(fast), fast(*inputs), function(*exact)


def check_sound(claim, actual, exact):
    if claim is not None:
        claim.check(exact, "the exact result")
    exact = exact.double()
    torch.testing.assert_close(actual.double(), exact, rtol=0, atol=2e-5 * exact.abs().max().item())


def check_laws(operands, laws):
    """Each law is a function, then LOST, or its eps and a range that the claim must be within."""

    def check(law, claim, actual, exact):
        check_sound(claim, actual, exact)
        _, eps, *bounds = law
        if eps is LOST:
            assert claim is None, f"it claims {claim}"
            return
        assert claim is not None, "it has no eps"
        assert ((claim.eps / eps - 1).abs() < 1e-12).all(), f"it claims {claim}, not eps {eps}"
        assert min(bounds) <= claim.low and claim.high <= max(bounds), f"{claim} exceeds {bounds}"

    functions = together({name: law[0] for name, law in laws.items()})
    check_each(check, laws, laws.values(), *operands.evaluate(functions))


def weights(steps, *shape):
    """A function giving quantized weights in its argument's dtype, and the codes of those."""
    codes = torch.randint(-128, 128, shape)
    grid = ChannelGrid(steps, torch.zeros(len(steps)), 0, -128, 127)
    values = grid.values(codes)
    return lambda x: grid.quantize(values, "qat").to(x.dtype), codes


def sum_bounds(codes, low, high):
    """The least and greatest sums that any output channel of constant weights can give."""
    ends = torch.stack([codes * low, codes * high]).flatten(2)
    return int(ends.amin(0).sum(1).min()), int(ends.amax(0).sum(1).max())


WEIGHT_STEPS = torch.tensor([3, 7, 1, 5]) / 1024
GAINS = torch.tensor([0.75, -3.0, 0.0, 1.25]).reshape(4, 1, 1)
INDICES = torch.tensor([3, 0, 0])


def shared_laws(operands):
    """The laws that read the same whether or not eps varies along axis 1."""
    e, f = operands.eps(0), operands.eps(2)
    (lo, hi), b, c = map(operands.range, range(3))
    peak, same = max(-lo, hi), (e, lo, hi)
    products = [x * y for x in (lo, hi) for y in c]
    step = e.float()
    filters, codes = weights(WEIGHT_STEPS, 4, 1, 2, 2)
    matrix, rows = weights(WEIGHT_STEPS, 4, 4)
    filtered, mixed = e * WEIGHT_STEPS.reshape(4, 1, 1), e * WEIGHT_STEPS
    whole = (1, -(2**48), 2**48)
    return {
        "reshape": (lambda a, b, c: a.reshape(-1, 4, 2, 8), *same),
        "transpose": (lambda a, b, c: a.transpose(2, 3).clone(), *same),
        "slice": (lambda a, b, c: a.split(3, 2)[0][..., ::2], *same),
        "expand": (lambda a, b, c: a[..., :1].expand(-1, -1, -1, 3), *same),
        "gather": (lambda a, b, c: a[..., INDICES].flip(2).roll(1, 3), *same),
        "gather_at_run_time": (lambda a, b, c: a.gather(3, c.argmax(3, keepdim=True)), *same),
        "nearest": (lambda a, b, c: F.interpolate(a, (5, 7)), *same),
        "reflect": (lambda a, b, c: F.pad(a, (1, 2, 2, 1), "reflect"), *same),
        "dropout": (lambda a, b, c: F.dropout(a, training=False), *same),
        "max": (lambda a, b, c: a.max(3, keepdim=True).values, *same),
        "min": (lambda a, b, c: a.amin(2, keepdim=True), *same),
        "sort": (lambda a, b, c: a.sort(2).values, *same),
        "topk": (lambda a, b, c: a.topk(2).values, *same),
        "median": (lambda a, b, c: a.median(3, keepdim=True).values, *same),
        "max_pool": (lambda a, b, c: F.max_pool2d(a, 3, 2, 1), *same),
        "neg": (lambda a, b, c: -a, e, -hi, -lo),
        "abs": (lambda a, b, c: a.abs(), e, 0, peak),
        "relu": (lambda a, b, c: a.relu(), e, 0, hi),
        "clamp_out_of_reach": (lambda a, b, c: a.clamp(-1e5 / 3, 1e5 / 7), *same),
        "clamp_off_grid": (lambda a, b, c: a.clamp(-0.001, 0.001), LOST),
        "pad_with_zeros": (lambda a, b, c: F.pad(a.abs() + step, (1, 1)), e, 0, peak + 1),
        "pad_off_grid": (lambda a, b, c: F.pad(a, (1, 1), value=0.001), LOST),
        "fill_with_zeros": (lambda a, b, c: a.masked_fill(c > 0, 0), *same),
        "fill_off_grid": (lambda a, b, c: a.masked_fill(c == 0, 0.001), LOST),
        "add": (lambda a, b, c: a + b, e, lo + b[0], hi + b[1]),
        "sub": (lambda a, b, c: a - b, e, lo - b[1], hi - b[0]),
        "add_a_multiple": (lambda a, b, c: a + 3 * b, e, lo + 3 * b[0], hi + 3 * b[1]),
        "sub_from_a_multiple": (lambda a, b, c: 5 * a - b, e, 5 * lo - b[1], 5 * hi - b[0]),
        "add_unrelated": (lambda a, b, c: a + c, LOST),
        "add_without_eps": (lambda a, b, c: a + b.sin(), LOST),
        "cat": (lambda a, b, c: torch.cat([a, b], 2), *same, *b),
        "stack": (lambda a, b, c: torch.stack([a, b], 3).flatten(3), *same, *b),
        "where": (lambda a, b, c: torch.where(c > 0, a, b), *same, *b),
        "maximum": (lambda a, b, c: torch.maximum(a, b), *same, *b),
        "minimum": (lambda a, b, c: torch.minimum(a, b), *same, *b),
        "cat_unrelated": (lambda a, b, c: torch.cat([a, c], 2), LOST),
        "where_unrelated": (lambda a, b, c: torch.where(b == 0, a, c), LOST),
        "maximum_unrelated": (lambda a, b, c: torch.maximum(a, c), LOST),
        "shift": (lambda a, b, c: a - 300 * step, e, lo - 300, hi - 300),
        "shift_off_grid": (lambda a, b, c: a + 0.001, LOST),
        "scale": (lambda a, b, c: a * -0.375, 0.375 * e, -hi, -lo),
        "divide": (lambda a, b, c: a / 7, e / 7, lo, hi),
        "scale_channels": (
            lambda a, b, c: a * GAINS,
            e * (GAINS.abs() + (GAINS == 0)),
            -peak,
            peak,
        ),
        "mul": (lambda a, b, c: a * c, e * f, *products),
        "mask": (lambda a, b, c: a * (c > 0), *same),
        "square": (lambda a, b, c: a**2, e**2, -(peak**2), peak**2),
        "cube": (lambda a, b, c: a**3, e**3, -(peak**3), peak**3),
        "matmul": (lambda a, b, c: a @ c, e * f, *(4 * product for product in products)),
        "linear": (lambda a, b, c: F.linear(a, matrix(a)), mixed, *sum_bounds(rows, lo, hi)),
        "depthwise": (
            lambda a, b, c: F.conv2d(a, filters(a), groups=4),
            *(filtered, *sum_bounds(codes, lo, hi)),
        ),
        "padded_depthwise": (
            lambda a, b, c: F.conv2d(a.abs() + step, filters(a), padding=1, groups=4),
            *(filtered, *sum_bounds(codes, 0, peak + 1)),
        ),
        "sum": (lambda a, b, c: a.sum((2, 3), keepdim=True), e, 16 * lo, 16 * hi),
        "cumsum": (lambda a, b, c: (a.abs() + step).cumsum(3), e, 0, 4 * (peak + 1)),
        "mean": (lambda a, b, c: a[..., :3].mean(3, keepdim=True), e / 3, 3 * lo, 3 * hi),
        "average_pool": (
            lambda a, b, c: F.avg_pool2d(a.abs() + step, 3, 1, 1),
            e / 9,
            0,
            9 * (peak + 1),
        ),
        "uneven_pool": (lambda a, b, c: F.avg_pool2d(a, 3, 1, 1, count_include_pad=False), LOST),
        "compare": (lambda a, b, c: (a > c).float(), 1, 0, 1),
        "argmax": (lambda a, b, c: a.argmax(3).float(), 1, 0, 3),
        "sign": (lambda a, b, c: a.sign(), 1, -1, 1),
        "floor": (lambda a, b, c: a.floor(), *whole),
        "ceil": (lambda a, b, c: a.ceil(), *whole),
        "round": (lambda a, b, c: a.round(), *whole),
        "cast": (lambda a, b, c: a.int(), *whole),
        "quotient": (lambda a, b, c: a / (b.abs() + step), LOST),
        "sqrt": (lambda a, b, c: a.abs().sqrt(), LOST),
        "sigmoid": (lambda a, b, c: a.sigmoid(), LOST),
        "softmax": (lambda a, b, c: a.softmax(3), LOST),
        "quantize": (lambda a, b, c: Grid(1 / 512, 3).quantize(a + c, "qat"), 1 / 512, -3, 252),
    }


def per_tensor_laws(operands):
    e, (lo, hi) = operands.eps(0), operands.range(0)
    step, dense = e.item(), e * WEIGHT_STEPS.reshape(4, 1, 1)
    filters, codes = weights(WEIGHT_STEPS, 4, 4, 1, 1)
    least, most = sum_bounds(codes, lo, hi)

    def conv_with_bias(bias):
        return lambda a, b, c: F.conv2d(a, filters(a), bias.to(a.dtype))

    return {
        "clamp": (lambda a, b, c: a.clamp(-step, 2 * step), e, max(lo, -1), min(hi, 2)),
        "pad": (lambda a, b, c: F.pad(a, (1, 1), value=(hi + 9) * step), e, lo, hi + 9),
        "fill": (lambda a, b, c: a.masked_fill(c == 0, (lo - 9) * step), e, lo - 9, hi),
        "conv": (lambda a, b, c: F.conv2d(a, filters(a)), dense, least, most),
        "bias": (conv_with_bias(dense.flatten() * 77), dense, least + 77, most + 77),
        "bias_off_grid": (conv_with_bias(dense.flatten() * 77.25), LOST),
    }


def per_channel_laws(operands):
    e, f = operands.eps(0), operands.eps(2)
    (lo, hi), _, c = map(operands.range, range(3))
    filters, _ = weights(WEIGHT_STEPS, 4, 4, 1, 1)
    moves = {
        "permute": lambda x: x.permute(0, 3, 2, 1),
        "slice": lambda x: x[:, 1::2],
        "select": lambda x: x[:, 2],
        "flip": lambda x: x.flip(1),
        "roll": lambda x: x.roll(1, 1),
        "gather": lambda x: x[:, INDICES],
        "repeat": lambda x: x.repeat(1, 2, 1, 1),
        "merge_with_later_axes": lambda x: x.flatten(1),
        "merge_with_an_earlier_axis": lambda x: x.transpose(1, 2).flatten(1, 2),
        "channel_shuffle": lambda x: F.channel_shuffle(x, 2),
    }
    return {
        # The steps move as the elements do.
        **{
            name: (lambda a, b, c, move=move: move(a), move(e.expand(SHAPE)), lo, hi)
            for name, move in moves.items()
        },
        "cat": (lambda a, b, c: torch.cat([a, c], 1), torch.cat([e, f], 1), lo, hi, *c),
        "step_made_constant": (lambda a, b, c: (a / e.float()).sum(1), 1, 4 * lo, 4 * hi),
        "sum": (lambda a, b, c: a.sum(1), LOST),
        "cumsum": (lambda a, b, c: a.cumsum(1), LOST),
        "max": (lambda a, b, c: a.amax(1), LOST),
        "sort": (lambda a, b, c: a.sort(1).values, LOST),
        "gather_at_run_time": (lambda a, b, c: a.gather(1, c.argmax(1, keepdim=True)), LOST),
        "conv": (lambda a, b, c: F.conv2d(a, filters(a)), LOST),
        "add_across_axes": (lambda a, b, c: a + b.transpose(1, 2), LOST),
    }


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("per_channel", [False, True], ids=["per_tensor", "per_channel"])
def test_laws(per_channel, seed):
    operands = Operands(seed, per_channel, most_bits=15)
    check_laws(operands, shared_laws(operands))
    check_laws(operands, (per_channel_laws if per_channel else per_tensor_laws)(operands))


@pytest.mark.parametrize(("ulps", "bits", "agree"), [(0, 16, True), (2, 8, True), (64, 8, False)])
@pytest.mark.parametrize("step", [1e-9, 0.5])
def test_steps_agree_by_their_relative_difference(step, ulps, bits, agree):
    grids = [Grid(step * (1 + k * 2.0**-23), 0, 0, 2**bits - 1) for k in (0, ulps)]

    def model(x):
        return torch.cat([grid.quantize(x, "qat") for grid in grids])

    (claim,) = result_claims(qt.compile(model, (torch.ones(2),), target="reference"))
    assert (claim is not None) == agree


def draw_step(rng):
    """A continuous function of two tensors of SHAPE, which gives another."""
    axis, other = rng.sample([1, 2, 3], 2)
    constant = rng.choice([-2.0, 3.0, 0.375, 15 / 256, -77 / 256])
    gains = GAINS.movedim(0, axis - 1)
    filters, _ = weights(WEIGHT_STEPS, 4, 1, 3, 3)
    matrix, _ = weights(WEIGHT_STEPS, 4, 4)
    return rng.choice(
        [
            lambda x, y: x + y,
            lambda x, y: x - 2 * x.flip(axis),
            lambda x, y: x * y,
            lambda x, y: x**2,
            lambda x, y: x * constant,
            lambda x, y: x / constant,
            lambda x, y: constant - x,
            lambda x, y: x * gains,
            lambda x, y: x.abs(),
            lambda x, y: x.relu(),
            lambda x, y: x.clamp(max=constant),
            lambda x, y: torch.minimum(x, y),
            lambda x, y: torch.maximum(x, -x.roll(1, axis)),
            lambda x, y: x.transpose(axis, other),
            lambda x, y: x.flatten(1).roll(16, 1).reshape(SHAPE),
            lambda x, y: torch.cat([x, y], axis).narrow(axis, 2, 4),
            lambda x, y: F.pad(x, (1, -1, 0, 0, -1, 1), value=constant),
            lambda x, y: x.sort(axis).values,
            lambda x, y: x.cumsum(axis),
            lambda x, y: x.mean(axis, keepdim=True).expand(SHAPE),
            lambda x, y: F.max_pool2d(x, 3, 1, 1),
            lambda x, y: F.avg_pool2d(x, 3, 1, 1),
            lambda x, y: x @ y,
            lambda x, y: F.linear(x, matrix(x)),
            lambda x, y: F.conv2d(x, filters(x), padding=1, groups=4),
            lambda x, y: F.conv_transpose2d(x, filters(x), None, 2, 1, 1, 4)[..., :4, 1:5],
        ]
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_are_sound(seed):
    operands = Operands(seed, per_channel=seed % 2 == 1, most_bits=10)
    rng = operands.rng
    # Each value is at most three ops from the inputs, so that most keep an eps.
    plan = [
        (
            draw_step(rng),
            rng.randrange(6 * depth - 3 if depth else 0, 3 + 6 * depth),
            rng.randrange(3),
        )
        for depth in range(3)
        for _ in range(6)
    ]

    def program(*inputs):
        values = list(inputs)
        for step, first, second in plan:
            values.append(step(values[first], values[second]))
        return tuple(values[3:])

    claims, actual, exact = operands.evaluate(program)
    check_each(check_sound, range(len(plan)), claims, actual, exact)
    assert any(claims)
