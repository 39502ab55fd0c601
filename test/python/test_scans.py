"""Products, scans, modes, triangles, einsums and scatters, on floats, integers and codes."""

import math

import pytest
import torch

import qtensor as qt
from support.families import (
    assert_equal,
    assert_near,
    check_each,
    check_floats,
    check_quantized,
    together,
)
from support.running import interpret, run_everywhere

SHAPE = (2, 3, 5, 7)

SUMS = {
    "prod": lambda x: x.prod(1),
    "prod_of_all": lambda x: x[:, :2, 0, 0].prod(),
    "prod_keepdim": lambda x: x.prod(-2, keepdim=True),
    "cumprod": lambda x: x.cumprod(1),
    "nansum": lambda x: x.nansum((1, 3)),
    "nansum_keepdim": lambda x: x.nansum(-1, keepdim=True),
}

MEANS = {
    "nanmean": lambda x: x.nanmean(3),
    "nanmean_keepdim": lambda x: x.nanmean((1, 2), keepdim=True),
    "logsumexp": lambda x: x.logsumexp(3),
    "logsumexp_keepdim": lambda x: x.logsumexp((1, -2), keepdim=True),
    "logcumsumexp": lambda x: x.logcumsumexp(-1),
    "logcumsumexp_of_channels": lambda x: x.logcumsumexp(1),
    "renorm": lambda x: x.renorm(2, 2, 6.5),
    "l1_renorm": lambda x: x.renorm(1, -1, 24),
}

# Each of these has one right answer even where values are equal.
ORDERS = {
    "cummax": lambda x: x.cummax(3).values,
    "cummax_indices": lambda x: x.cummax(3).indices,
    "cummin": lambda x: x.cummin(-3).values,
    "cummin_indices": lambda x: x.cummin(-3).indices,
    "aminmax_min": lambda x: x.aminmax(dim=2).min,
    "aminmax_max": lambda x: x.aminmax(dim=1, keepdim=True).max,
    "count_nonzero": lambda x: x.relu().count_nonzero((1, 3)),
    "nanmedian_of_odd": lambda x: x.nanmedian(3).values,
    "nanmedian_of_even": lambda x: x[:, :, 1:].nanmedian(2, keepdim=True).values,
}

MODES = {
    "mode": lambda x: x.mode(3).values,
    "mode_keepdim": lambda x: x.mode(1, keepdim=True).values,
}

TRIANGLES = {
    "tril": lambda x: x.tril(),
    "tril_below": lambda x: x.tril(-2),
    "triu_above": lambda x: x.triu(3),
    "triu_of_nothing": lambda x: x.triu(9),
    "triu_in_place": lambda x: x.clone().triu_(-1),
    "diagonal": lambda x: x.diagonal(0, 2, 3),
    "diagonal_above": lambda x: x.diagonal(3, -2, -1),
    "diagonal_of_swapped_axes": lambda x: x.diagonal(-1, 3, 1),
}

EINSUMS = {
    "batched": lambda x: torch.einsum("bhqf,bhkf->bhqk", x, x.flip(2)),
    "two_axes": lambda x: torch.einsum("bhqf,bgqf->bgh", x, x[:, 1:]),
    "implicit": lambda x: torch.einsum("...kf,...jf", x, x[:, :, :2]),
    "outer": lambda x: torch.einsum("bi, bj -> bji", x[:, 0, 0], x[:, :, 1, 1]),
    "sum_of_one_operand": lambda x: torch.einsum("bhqf,bf->bq", x, x[:, 0, 0]),
    "broadcast": lambda x: torch.einsum("bhqf,bhqf->bhq", x, x[:, :1]),
    "permute": lambda x: torch.einsum("bhqf->bfhq", x),
    "trace": lambda x: torch.einsum("bhii->bh", x[..., :5]),
    "three": lambda x: torch.einsum("bij,bjk,bk->bi", x[..., 0], x[:, 0], x[:, 1, 1]),
}

PLACES = torch.tensor([4, 0, 2])
# No row has an index twice, since PyTorch does not say which write wins.
INDEX = torch.tensor([[6, 1, 3], [0, 5, 2], [2, 1, 0], [4, 6, 5]]).expand(2, 2, 4, 3)
MASK = torch.arange(35).view(5, 7) % 3 == 1

SCATTERS = {
    "scatter": lambda x: x.scatter(3, INDEX, x.flip(1)),
    "scatter_number": lambda x: x.scatter(-1, INDEX, 0),
    "scatter_in_place": lambda x: x.clone().scatter_(2, INDEX[..., :1, :] // 2, x),
    "scatter_at_run_time": lambda x: x.scatter(2, x.argmax(2, keepdim=True), x.flip(3)),
    "index_fill": lambda x: x.index_fill(2, PLACES, 0),
    "index_fill_in_place": lambda x: x.clone().index_fill_(-1, PLACES - 3, 0),
    "index_copy": lambda x: x.index_copy(3, PLACES, x[..., 4:]),
    "masked_scatter": lambda x: x.masked_scatter(MASK, x.flip(3)),
    "masked_scatter_at_run_time": lambda x: x.masked_scatter(x > 0, x.flip(3)),
}

REMAINDERS = {
    "fmod": lambda x: x.fmod(2),
    "fmod_by_negative": lambda x: x.fmod(-3),
    "fmod_of_large": lambda x: (x * 50).fmod(7),
}

EXACT = ORDERS | MODES | TRIANGLES | SCATTERS


def check_on_cpu(check, ops, x, source):
    actual = run_everywhere(together(ops), x, targets=["cpu"])
    check_each(check, ops, actual, together(ops)(source))


@pytest.mark.parametrize(
    ("ops", "exact"),
    [(SUMS | MEANS | EINSUMS, False), (EXACT | REMAINDERS, True)],
    ids=["rounded", "exact"],
)
def test_floats(ops, exact):
    check_floats(ops, torch.randn(SHAPE), exact=exact)


def test_integers_with_ties():
    ops = EXACT | SUMS | EINSUMS | REMAINDERS
    ops["fmod_by_tensor"] = lambda x: (x * 5).fmod(x.flip(3).abs() + 1)
    # PyTorch makes the sum of one operand int64, which it then cannot multiply by int8.
    del ops["sum_of_one_operand"], ops["trace"]
    x = torch.randint(-2, 3, SHAPE, dtype=torch.int8)
    check_on_cpu(assert_equal, ops, x, x)


def test_einsum_widens_the_sum_of_one_integer_operand():
    x = torch.full(SHAPE, 100, dtype=torch.int8)
    assert_equal(interpret(EINSUMS["trace"], x), EINSUMS["trace"](x))


@pytest.mark.filterwarnings("ignore::qtensor.CompileWarning")
@pytest.mark.parametrize("per_channel", [False, True], ids=["per_tensor", "per_channel"])
def test_between_quantizers(per_channel):
    ops = ORDERS | TRIANGLES | MEANS | {name: EINSUMS[name] for name in ("batched", "trace")}
    # These mix the rows of a batch.
    ops = {name: op for name, op in ops.items() if "renorm" not in name}
    check_quantized(ops, SHAPE, per_channel=per_channel)


def test_nan_and_infinities():
    ops = ORDERS | TRIANGLES | SCATTERS | SUMS | MEANS | REMAINDERS
    x = torch.randint(-2, 3, SHAPE).float()
    for value in (math.nan, math.inf, -math.inf):
        x[0][torch.rand(SHAPE[1:]) < 0.08] = value
    x[1, 0, 0], x[1, 1, 1], x[1, 2, 2] = math.nan, -math.inf, math.inf
    check_on_cpu(assert_near, ops, x, x.double())


def test_indices_point_at_their_values():
    x = torch.randint(-2, 3, SHAPE).float()
    with_nans = x.masked_fill(MASK, math.nan)

    def model(x, with_nans):
        return tuple(x.mode(3, keepdim=True)), tuple(with_nans.nanmedian(3, keepdim=True))

    results = interpret(model, x, with_nans)
    for source, (values, indices) in zip((x, with_nans), results, strict=True):
        assert_equal(source.gather(3, indices), values)


def test_whole_tensors_and_long_axes():
    ops = {
        "aminmax": lambda x: torch.stack(tuple(x.aminmax())),
        "count_nonzero": lambda x: x.round().count_nonzero(),
        "nanmedian": lambda x: x.nanmedian(),
        "nanmean": lambda x: x.nanmean(),
        "mode": lambda x: (x * 4).round().mode(1).values,
        "cummax_indices": lambda x: x.cummax(1).indices,
        "prod": lambda x: (x / 16).exp().prod(1),
        "cumprod_of_one": lambda x: x[:, :1].cumprod(1),
        "large_logsumexp": lambda x: (x * 1024).logsumexp(1),
        "large_logcumsumexp": lambda x: (x * 1024).logcumsumexp(1),
    }
    x = torch.randn(2, 131)
    check_on_cpu(assert_near, ops, x, x.double())


@pytest.mark.parametrize(
    "function",
    [lambda x: x.nonzero(), lambda x: x.unique(), lambda x: x.masked_select(x > 0)],
    ids=["nonzero", "unique", "masked_select"],
)
def test_size_that_depends_on_the_data_is_refused(function):
    with pytest.raises(qt.CompileError, match=r"test_scans\.py:\d+: error: .*depends on"):
        interpret(function, torch.randn(SHAPE))
