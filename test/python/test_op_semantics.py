"""The dtypes and shapes of results, numbers of each kind, and the errors that PyTorch raises."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import assert_equal, assert_near, check_each, together
from support.running import batched, interpret, run_everywhere

DTYPES = (torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, torch.float32)


class Function(torch.nn.Module):
    """An export keeps only the lines of `forward`, and errors must name this file."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def capture(model, route, *inputs):
    return model if route == "live" else torch.export.export(Function(model), inputs)


def reference(model, *examples, **options):
    return qt.compile(model, examples, target="reference", **options)


def runs(function, *inputs):
    try:
        function(*inputs)
    except RuntimeError:
        return False
    return True


@pytest.fixture(params=["live", "exported"])
def route(request):
    return request.param


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_numbers_and_single_elements_are_promoted_and_wrapped(dtype, route):
    others = {
        "minus_one": lambda: -1,
        "large": lambda: 300,
        "fraction": lambda: 2.5,
        "no_axes": lambda: torch.tensor(300),
        "three_axes": lambda: torch.tensor([[[3]]], dtype=torch.int16),
    }
    if route == "exported":
        others["true"] = lambda: True
    functions = {
        "add": lambda x, y: x + y,
        "floor_divide": lambda x, y: x // y,
        "less": lambda x, y: x < y,
        "where": lambda x, y: torch.where(x != 0, x, y),
        "clamp": lambda x, y: x.clamp(max=y),
        "of_one": lambda x, y: x[1] * y,
    }
    x = torch.tensor([0, 100, -1, 44]).to(dtype)
    ops = {
        f"{name} {kind}": lambda x, function=function, other=other: function(x, other())
        for (name, function), (kind, other) in itertools.product(functions.items(), others.items())
    }
    ops = {name: op for name, op in ops.items() if runs(op, x)}
    actual = interpret(capture(together(ops), route, x), x)
    check_each(assert_equal, ops, actual, together(ops)(x))


def test_booleans_stay_booleans(route):
    ops = {
        "where": lambda x: ~torch.where(x > 0, True, False),
        "one_side": lambda x: torch.where(x > 0, x < 2, True),
        "and": lambda x: (x > 0) & True,
        "and_one": lambda x: (x > 0) & 1,
        "square": lambda x: (x > 0).square(),
        "padded": lambda x: F.pad(x > 0, (1, 0), value=2),
    }
    x = torch.tensor([-1.0, 1.0, 3.0])
    check_each(assert_equal, ops, interpret(capture(together(ops), route, x), x), together(ops)(x))


def test_tests_of_floats(route):
    ops = {
        "isinf": lambda x: x.isinf(),
        "isfinite": lambda x: x.isfinite(),
        "isclose": lambda x: torch.isclose(x[:, None], x),
        "loosely": lambda x: torch.isclose(x[:, None], x, rtol=0.5, atol=0.25, equal_nan=True),
    }
    x = torch.tensor([0, 1e-9, 1, 1.000001, 1.6, 2.5, -1, 3e38, math.inf, -math.inf, math.nan])
    check_each(assert_equal, ops, interpret(capture(together(ops), route, x), x), together(ops)(x))


def test_full_of_a_boolean_along_a_dynamic_axis():
    x = torch.ones(3)
    actual = interpret(lambda x: torch.full((x.size(0),), True), x, **batched(x))
    assert_equal(actual, torch.full((3,), True))


def test_attention_takes_a_mask_made_by_where():
    def model(x, keep):
        return F.scaled_dot_product_attention(x, x, x, torch.where(keep > 0, True, False))

    x, keep = torch.randn(1, 5, 4), torch.tensor([[1, 0, 1, 1, 0]])
    assert_near(interpret(model, x, keep), model(x, keep))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64], ids=str)
def test_layers_of_integers_give_integers(dtype, route):
    weight = torch.randint(-99, 99, (2, 2, 2), dtype=dtype)
    ops = {
        "conv": lambda x: F.conv1d(x, weight, weight[0, 0]),
        "addmm": lambda x: torch.addmm(weight[0], weight[1], x[0, :, :2], beta=2.5, alpha=3),
        "baddbmm": lambda x: torch.baddbmm(x, weight, x),
        "hardtanh": lambda x: F.hardtanh(x, -1.5, 50.5),
        "threshold": lambda x: F.threshold(x, -0.5, 2.7),
        "shifts": lambda x: torch.stack([x << -1, x >> -1, x << 64, x >> 64, x << 3]),
    }
    x = torch.randint(-(2**30), 2**30, (2, 2, 5)).to(dtype)
    x[0, 0, 0] = 0
    check_each(assert_equal, ops, interpret(capture(together(ops), route, x), x), together(ops)(x))


def test_shapes_follow_pytorch(route):
    ops = {
        "power": lambda x: x ** torch.full((1, 1, 1), 2.0),
        "any": lambda x: torch.any(x > 0, dim=()),
        "all": lambda x: torch.all(x, dim=(), keepdim=True),
        "bound_of_nan": lambda x: x.clamp(min=math.nan).isnan(),
    }
    x = torch.tensor([[1.5, 0.0, -2.0]])
    check_each(assert_equal, ops, interpret(capture(together(ops), route, x), x), together(ops)(x))


def test_floor_division_of_floats_is_that_of_the_exact_quotient():
    special = torch.tensor([0.0, -0.0, 1.0, -5.0, 1e-44, -1e-30, math.inf, -math.inf, math.nan])
    b = torch.randn(400) * 10.0 ** torch.randint(-40, 32, (400,))
    a = b * torch.randint(-3000, 3000, (400,))
    pairs = torch.cartesian_prod(special, special)
    pairs = pairs[~((pairs[:, 0] / pairs[:, 1]).abs().nan_to_num(0, 0, 0) > 2**22)]
    a, b = torch.cat([a, pairs[:, 0]]), torch.cat([b, pairs[:, 1]])
    tenths = torch.arange(len(a)) / 10

    def model(a, b, tenths):
        return a // b, tenths // 0.1, tenths.long() // -0.1, a // 0.5

    actual = run_everywhere(model, a, b, tenths)
    torch.testing.assert_close(actual, model(a, b, tenths), rtol=0, atol=0, equal_nan=True)


def test_floor_division_of_a_clamp_is_a_quantizer():
    weight = torch.randn(3, 4)

    def model(x):
        weights = torch.fake_quantize_per_tensor_affine(weight, 2**-5, 0, -127, 127)
        return F.linear(x.clamp(0, 25) // 0.25, weights)

    x = 10 * torch.randn(2, 4)
    assert_equal(reference(model, x, strict=True)(x), model(x))


def test_a_tensor_with_no_axes_is_no_number():
    offset, x = torch.tensor(300), torch.tensor([255], dtype=torch.uint8)
    assert_equal(interpret(lambda x: x.max() + offset, x), torch.tensor(555))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_halves_can_be_moved_but_not_computed_in(dtype, route):
    table, ids = torch.randn(5, 4).to(dtype), torch.tensor([4, 0])

    def look_up(ids):
        return F.embedding(ids, table).t()

    def widened(ids):
        return look_up(ids).float() * 3, look_up(ids) + ids.float()

    assert_equal(interpret(capture(widened, route, ids), ids), widened(ids))
    for model in (
        look_up,
        lambda ids: (look_up(ids) * 3).float(),
        lambda ids: look_up(ids).exp().float(),
        lambda ids: look_up(ids).sum(0).float(),
        lambda ids: look_up(ids) > 0.1,
    ):
        with pytest.raises(qt.CompileError, match=r"semantics\.py:\d+: error: .*float16"):
            reference(capture(model, route, ids), ids)


def test_float64_is_refused_where_it_decides_the_dtype(route):
    factor, x = torch.nn.Buffer(torch.tensor(0.1, dtype=torch.float64)), torch.ones(3)
    scales = Function(None)
    scales.factor = factor
    scales.function = lambda x: x * factor.clone()
    assert_equal(interpret(capture(scales, route, x), x), scales(x))
    scales.function = lambda x: (x.sum() * factor.clone()).float()
    with pytest.raises(qt.CompileError, match=r"semantics\.py:\d+: error: .*float64"):
        reference(capture(scales, route, x), x)


def test_a_recorded_type_that_a_rewrite_has_outdated_is_passed_over():
    x = torch.ones(2, 3)
    for recorded in (x.double(), x.t()):
        program = torch.export.export(Function(lambda x: -x * 2), (x,))
        for node in program.graph.nodes:
            if node.op == "call_function":
                node.meta["val"] = recorded
        assert_equal(interpret(program, x), -x * 2)


def subtracts_masks(x):
    return (x > 0) - (x > 1)


def averages_integers(x):
    return x.long().mean()


def adds_floats_to_integers(x):
    return x.long().add_(x)


def multiplies_two_dtypes(x):
    return x @ x.long()


def views_as_a_dtype(x):
    return x.view(torch.float32)


@pytest.mark.parametrize(
    "model",
    [
        subtracts_masks,
        averages_integers,
        adds_floats_to_integers,
        multiplies_two_dtypes,
        views_as_a_dtype,
    ],
)
def test_a_saved_script_that_was_never_run_is_refused_on_its_line(model, tmp_path):
    torch.jit.script(model).save(str(tmp_path / "model.pt"))
    with pytest.raises(qt.CompileError, match=r"semantics\.py:\d+: error: (PyTorch|the bits)"):
        reference(tmp_path / "model.pt", torch.ones(6))


def test_a_pool_points_to_the_last_nan_of_its_window():
    def model(x):
        return F.max_pool1d(x, 3, 2, 1, return_indices=True)[1]

    x = torch.tensor([[math.nan, math.nan, 5, math.nan, 2, 2, 1]])
    assert_equal(interpret(model, x), model(x))


def test_masked_scatter_needs_enough_elements():
    x, source = torch.zeros(3), torch.tensor([7.0, 8.0])
    mask = torch.tensor([True, False, True])
    fast = reference(lambda x, mask, source: x.masked_scatter(mask, source), x, mask, source)
    assert fast(x, mask, source).tolist() == [7, 0, 8]
    with pytest.raises(ValueError, match="more true elements"):
        fast(x, torch.ones_like(mask), source)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_an_index_that_is_no_number_fails(bad):
    table = torch.arange(5.0)
    for cast in (torch.Tensor.long, torch.Tensor.int):
        fast = reference(lambda x, cast=cast: table[cast(x)], torch.ones(1))
        assert fast(torch.tensor([-1.5])).item() == 4
        with pytest.raises(ValueError, match=r"NaN|out of range"):
            fast(torch.tensor([bad]))


def test_a_maximum_needs_an_element_from_any_part():
    def model(past, x):
        return torch.cat([past, x]).amax(0)

    x = torch.tensor([1.0, 2.0])
    fast = reference(model, x, x, names=[("past",), ("new",)], dynamic={"past": 4, "new": 4})
    assert fast(x[:0], x).item() == 2
    with pytest.raises(ValueError, match="no maximum"):
        fast(x[:0], x[:0])
