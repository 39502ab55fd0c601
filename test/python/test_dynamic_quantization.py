"""Quantizers whose eps is computed at run time."""

import copy

import pytest
import torch
import torch.ao.nn.intrinsic.quantized.dynamic as fused
import torch.ao.quantization as ao
import torch.nn.functional as F
from torch import nn
from torch.ao.nn.quantized import dynamic
from torchao import quantization as torchao
from torchao.quantization import quant_primitives as affine
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

import qtensor as qt
from support.families import assert_equal, assert_near, check_each, together
from support.grids import Grid
from support.running import WIDEST_TARGET, Everywhere, assert_same_bits, exact_int_mm, interpret
from support.sizes import Shapes, check_static

ops = torch.ops.quantized_decomposed

WIDTH = 40
TOKENS = Shapes(("batch", "length", WIDTH), batch=3, length=35)
COUPLES = "couples the rows of a batch"


def draw_ties():
    """With either range, many of these lie on a rounding boundary or next to one."""
    ties = [torch.randint(2 * top + 1, (2, 9, WIDTH)) * 0.15 - 3 for top in (127, 255)]
    for y, top in zip(ties, (127, 255), strict=True):
        y[..., 0], y[..., 1] = -3, top * 0.3 - 3
    return ties


def awkward_inputs():
    x = torch.randn(2, 9, WIDTH)
    # The ends of this one fall on ties, and with `reduce_range` it has the code 128.
    balanced = x.clamp(-1, 1)
    scaled = [x * gain for gain in (0, 1e-41, 1e-6, 1e-3, 1e30)]
    one_signed = [x.abs() + 1, -x.abs() - 1, x.abs() * 1e-5, x.abs() * -1e-5]
    return [*scaled, *one_signed, balanced, x[:1, :1], torch.randn(3, 35, WIDTH), x]


def aten(dtype, reduce_range):
    return lambda x: torch.quantize_per_tensor_dynamic(x, dtype, reduce_range).dequantize()


def per_tensor(choose, low, high, dtype):
    def round_trip(x):
        grid = (*choose.tensor(x, low, high, 2.0**-12, dtype), low, high, dtype)
        return ops.dequantize_per_tensor.tensor(ops.quantize_per_tensor.tensor(x, *grid), *grid)

    return round_trip


def per_token(choose):
    def round_trip(x):
        grid = (*choose(x, torch.int8), -128, 127, torch.int8)
        return ops.dequantize_per_token(ops.quantize_per_token(x, *grid), *grid, torch.float32)

    return round_trip


def by_blocks(mapping, size=WIDTH, low=-128, high=127):
    def round_trip(x):
        block, codes = (1, 1, size), (torch.int8, low, high)
        grid = affine.choose_qparams_affine(x, affine.MappingType[mapping], block, *codes, 1e-7)
        quantized = affine.quantize_affine(x, block, *grid, *codes)
        return affine.dequantize_affine(quantized, block, *grid, *codes)

    return round_trip


def step_of(x, *axes):
    return x.abs().amax(axes, keepdim=True).clamp(min=1e-5) / 127


def by_hand(x, step):
    return (x / step).round().clamp(-127, 127) * step


ATEN = {
    "unsigned": aten(torch.quint8, False),
    "reduced": aten(torch.quint8, True),
    "signed": aten(torch.qint8, False),
    "signed_and_reduced": aten(torch.qint8, True),
}
PER_TENSOR = {
    "affine": per_tensor(ops.choose_qparams, 0, 255, torch.uint8),
    "affine_in_7_bits": per_tensor(ops.choose_qparams, -64, 63, torch.int8),
    "symmetric": per_tensor(ops.choose_qparams_symmetric, -127, 127, torch.int8),
    "symmetric_unsigned": per_tensor(ops.choose_qparams_symmetric, 0, 255, torch.uint8),
    "by_hand": lambda x: by_hand(x, step_of(x, 0, 1, 2)),
}
PER_TOKEN = {
    "symmetric": per_token(ops.choose_qparams_per_token),
    "asymmetric": per_token(ops.choose_qparams_per_token_asymmetric),
    "torchao_symmetric": by_blocks("SYMMETRIC", low=-127),
    "torchao_asymmetric": by_blocks("ASYMMETRIC"),
    "torchao_unclipped": by_blocks("SYMMETRIC_NO_CLIPPING_ERR", low=-8, high=7),
    "by_hand": lambda x: by_hand(x, step_of(x, 2)),
}
QUANTIZERS = {"aten": ATEN, "per_tensor": PER_TENSOR, "per_token": PER_TOKEN}


# PyTorch applies these with a fused multiply-add or in float64, so a tie may go the other way.
FINER = {*ATEN, "asymmetric"}


def assert_equally_near(actual, expected, x):
    """Checks that each value is PyTorch's, or its neighbour on the other side of a tie."""
    middle, step = (actual + expected) / 2, (actual - expected).abs()
    assert ((actual == expected) | ((x - middle).abs() < 0.001 * step)).all()


@pytest.mark.parametrize("family", QUANTIZERS)
def test_quantizers_give_pytorchs_values(family):
    forms = QUANTIZERS[family]
    model, examples = together(forms), TOKENS.draw(batch=2, length=5)
    fast = TOKENS.compile(model, examples, targets=["cpu"], strict=True)
    for x in draw_ties():
        for name, actual, expected in zip(forms, fast(x), model(x), strict=True):
            if name in FINER:
                assert_equally_near(actual, expected, x)
            else:
                assert_equal(actual, expected)
    for x in awkward_inputs():
        actual = fast(x)
        check_each(assert_equal, forms, actual, model(x))
    # An empty tensor has no maximum.
    if family != "per_tensor":
        assert all(y.shape == (2, 0, WIDTH) for y in fast(x[:, :0]))
    if family != "aten":
        TOKENS.check_export(model, examples, (x,), actual, strict=True)


def assert_near_sum(actual, exact):
    """Checks a result whose sum is exact, so that its error scales with the result."""
    largest = exact.abs().max().clamp(min=1e-30)
    assert_near(actual / largest.float(), exact / largest)


def exact_values(quantized):
    if quantized.qscheme() == torch.per_tensor_affine:
        return Grid.of(quantized).exact(quantized.int_repr())
    return quantized.int_repr().double() * quantized.q_per_channel_scales()[:, None]


class DynamicLinears(nn.Module):
    """`linear_dynamic` in each of its forms, side by side."""

    def __init__(self):
        super().__init__()
        weight = torch.randn(19, WIDTH)
        # Pairs of these products are the largest that a byte dot instruction can meet.
        weight[0], weight[1] = -9, 9
        steps, zeros = torch.rand(19) / 100 + 0.02, torch.zeros(19, dtype=torch.int64)
        by_channel = torch.quantize_per_channel(weight, steps, zeros, 0, torch.qint8)
        shifted = torch.quantize_per_tensor(weight, 0.03, 5, torch.qint8)
        self.layers = nn.ModuleList()
        for kind, codes, bias, version in [
            (dynamic.Linear, by_channel, torch.randn(19), 4),
            (dynamic.Linear, shifted, None, 4),
            (fused.LinearReLU, by_channel, None, 4),
            # Modules older than version 4 do not reduce the range.
            (dynamic.Linear, by_channel, None, 3),
        ]:
            self.layers.append(kind(WIDTH, 19))
            self.layers[-1].set_weight_bias(codes, bias)
            self.layers[-1].version = version

    def forward(self, x):
        return tuple(layer(x) for layer in self.layers)

    def exact(self, x):
        for layer in self.layers:
            codes = torch.quantize_per_tensor_dynamic(x, torch.quint8, layer.version >= 4)
            bias = None if layer.bias() is None else layer.bias().double()
            y = F.linear(exact_values(codes), exact_values(layer.weight()), bias)
            yield y.relu() if isinstance(layer, fused.LinearReLU) else y


def test_linear_dynamic():
    model = DynamicLinears()
    fast = TOKENS.compile(model, TOKENS.draw(batch=2, length=5), strict=True)
    peaks = torch.ones(1, 2, WIDTH) * torch.tensor([[1.0], [-1.0]])
    for x in [peaks, *awkward_inputs()]:
        actual = fast(x)
        check_each(assert_near_sum, range(4), actual, model.exact(x))
    # Without `reduce_range`, PyTorch's own sums can saturate.
    check_each(assert_near_sum, range(3), actual[:3], model(x)[:3])
    check_static(model, (x,), actual, strict=True)
    assert all(y.shape == (0, 9, 19) for y in fast(x[:0]))


def test_qnnpack_ignores_reduce_range(monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", "qnnpack")
    model, x = ao.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(16, 4))), torch.randn(3, 16)
    actual = qt.compile(model, (x,), target="reference")(x)
    torch.testing.assert_close(actual, model(x))


def by_torch_ao(model, x):
    return ao.quantize_dynamic(model)


def by_pt2e(model, x):
    config = x86.get_default_x86_inductor_quantization_config(is_dynamic=True)
    axes = ({0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO},)
    program = torch.export.export(model, (x,), dynamic_shapes=axes)
    prepared = prepare_pt2e(program.module(), x86.X86InductorQuantizer().set_global(config))
    prepared(x)
    return convert_pt2e(prepared)


def by_torchao(model, x):
    model = copy.deepcopy(model)
    config = torchao.Int8DynamicActivationInt8WeightConfig(set_inductor_config=False)
    torchao.quantize_(model, config)
    return model


@pytest.mark.parametrize("quantize", [by_torch_ao, by_pt2e, by_torchao])
def test_front_ends(quantize):
    (x,) = TOKENS.draw(batch=2, length=5)
    layers = nn.Sequential(nn.Linear(WIDTH, 24), nn.GELU(), nn.Linear(24, 7))
    model = quantize(layers.eval().requires_grad_(False), x)
    fast = Everywhere(model, (x,), ["cpu"], strict=True, **TOKENS.options)
    (x,) = TOKENS.draw(batch=3, length=4)
    with exact_int_mm():
        assert_near(fast(x), model(x))

    report = fast.interpreter.report()
    rows = [row for row in report.rows if row.has_weights]
    assert len(rows) == 2, report
    for row in rows:
        assert row.is_integer and "run time" in row.eps, report
        assert (COUPLES in row.eps) == (quantize is not by_torchao), report


WEIGHT = Grid(1 / 64, 0, -128, 127)
CODES = (torch.arange(WIDTH * 9).reshape(9, WIDTH) ** 2) % 251 - 125


def project(x):
    return F.linear(x, WEIGHT.quantize(WEIGHT.values(CODES), "qat").to(x.dtype))


# Under `strict`, the matmul after each of these compiles only if the eps has come through.
LAWS = {
    "matmul": lambda a, b: a,
    "views": lambda a, b: a.transpose(0, 1).reshape(-1, WIDTH),
    "slice": lambda a, b: a[:, 1:],
    "relu": lambda a, b: a.relu(),
    "constant_factor": lambda a, b: a * -0.75,
    "add_of_one_step": lambda a, b: a + b,
    "sub_of_one_step": lambda a, b: a - b.relu(),
}


@pytest.mark.parametrize("axes", [(0, 1, 2), (2,)], ids=["per_tensor", "per_token"])
def test_laws(axes):
    laws = LAWS if axes == (2,) else {**LAWS, "sum": lambda a, b: a.sum(1) / 4}

    def operands(x):
        step = step_of(x, *axes)
        return by_hand(x, step), by_hand(x.sin(), step)

    def model(x):
        return tuple(map(project, together(laws)(*operands(x))))

    fast = TOKENS.compile(
        model, TOKENS.draw(batch=2, length=5), targets=[WIDEST_TARGET], strict=True
    )
    for batch, length in [(3, 35), (1, 2)]:
        (x,) = TOKENS.draw(batch=batch, length=length)
        exact = map(project, together(laws)(*(y.double() for y in operands(x))))
        check_each(assert_near_sum, laws, fast(x), exact)


UNLAWFUL = {
    "step_varies_along_the_sum": lambda x: by_hand(x, step_of(x, 0, 1)),
    "add_of_two_steps": lambda x: by_hand(x, step_of(x, 2)) + by_hand(x, step_of(x, 1, 2)),
    "sum_of_tokens": lambda x: by_hand(x, step_of(x, 2)).sum(1),
    "offset": lambda x: by_hand(x, step_of(x, 2)) + 0.3,
}


@pytest.mark.parametrize("name", UNLAWFUL)
def test_lost_eps_is_reported_and_the_values_stay_right(name):
    def model(x):
        return project(UNLAWFUL[name](x))

    x = torch.randn(2, 5, WIDTH)
    with pytest.raises(qt.CompileError, match=r"test_dynamic_quantization\.py:\d+: error"):
        interpret(model, x, strict=True)
    with pytest.warns(qt.CompileWarning):
        actual = interpret(model, x)
    assert_near_sum(actual, project(UNLAWFUL[name](x).double()))


def test_step_of_either_sign():
    def model(x, step):
        y = by_hand(x, step)
        return y.relu(), y.amax(2), y.abs(), y > 0, project(y)

    x, step = torch.randn(1, 2, WIDTH), torch.tensor([[0.02], [-0.03]])
    actual, expected = Everywhere(model, (x, step), ["cpu"])(x, step), model(x, step)
    check_each(assert_equal, range(4), actual[:4], expected[:4])
    assert_near_sum(actual[4], expected[4].double())


def test_masked_tokens_are_zero_whatever_their_step():
    def model(x, keep):
        y = by_hand(x, step_of(x, 2))
        return torch.where(keep, y, 0.0), F.pad(y, (1, 0))[..., 0]

    x, keep = torch.randn(1, 3, WIDTH), torch.tensor([[True], [False], [False]])
    x[0, 1, 0], x[0, 2, 0] = torch.inf, torch.nan
    check_each(assert_equal, range(2), interpret(model, x, keep), model(x, keep))


def test_per_token_results_do_not_depend_on_other_tokens():
    def model(x):
        return tuple(map(project, together(PER_TOKEN)(x)))

    (x,) = TOKENS.draw(batch=3, length=9)
    x[0, 0], x[2, 3, 5] = 1e20, torch.nan
    fast = TOKENS.compile(model, (x,), targets=["cpu"], strict=True)
    assert_same_bits(fast(x[1:2, 2:7]), tuple(y[1:2, 2:7] for y in fast(x)))
    assert any("run time" in row.eps for row in fast.interpreter.report().rows)
    assert COUPLES not in str(fast.interpreter.report())
