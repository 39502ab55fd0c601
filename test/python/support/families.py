"""Checks for a family of ops: a dict of functions, by name, of the same inputs.

A family is compiled as one model with many results, which is far quicker than one model each.
The checks share the targets out, so that each op meets them all and no check pays for them all.
"""

import torch

import qtensor as qt
from support.grids import ChannelGrid, Grid, assert_faithful
from support.running import (
    WIDEST_TARGET,
    Everywhere,
    assert_same_bits,
    batched,
    interpret,
    run_everywhere,
    trace,
)


def together(ops):
    return lambda *inputs: tuple(op(*inputs) for op in ops.values())


def check_each(check, ops, *columns):
    """Calls `check` on each op's entries in `columns`, and names every op for which it fails."""
    failures = []
    for name, *entries in zip(ops, *columns, strict=True):
        try:
            check(*entries)
        except AssertionError as error:
            failures.append(f"{name}: {' '.join(str(error).split())}")
    assert not failures, "\n".join(failures)


def assert_equal(actual, expected):
    """Checks the dtype, the shape and every value. Zeros of either sign are equal."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_near(actual, exact):
    """Checks a float32 result against float64, to some tens of roundings of values near 1."""
    expected = exact.float() if exact.is_floating_point() else exact
    torch.testing.assert_close(actual, expected, rtol=4e-6, atol=4e-6, equal_nan=True)


def run_with_dynamic_batch(model, *inputs, **options):
    """The result everywhere, after checking that a smaller batch gives the same first rows."""
    fast = Everywhere(model, inputs, **batched(*inputs), **options)
    results = fast(*inputs)
    assert_same_bits(fast(*(x[:1] for x in inputs)), tuple(y[:1] for y in results))
    return results


def check_floats(ops, *inputs, exact=False):
    """On floats, each op is near float64, or equal to PyTorch. Both readers give the same bits."""
    model = together(ops)
    actual = run_everywhere(model, *inputs, targets=qt.available_targets())
    if exact:
        check_each(assert_equal, ops, actual, model(*inputs))
    else:
        check_each(assert_near, ops, actual, model(*(x.double() for x in inputs)))
    check_each(assert_same_bits, ops, interpret(trace(model, *inputs), *inputs), actual)


def check_between_quantizers(ops, sources, codes, run, **options):
    """Between fake quantizers, each op is faithful. Integer and bool results must be exact."""
    exact = together(ops)(*(grid.exact(q) for grid, q in zip(sources, codes, strict=True)))
    results = [Grid.covering(y) if y.is_floating_point() else None for y in exact]

    def model(*inputs):
        values = (grid.quantize(x, "qat") for grid, x in zip(sources, inputs, strict=True))
        pairs = zip(results, together(ops)(*values), strict=True)
        return tuple(y if grid is None else grid.quantize(y, "qat") for grid, y in pairs)

    def check(actual, exact, grid):
        return assert_equal(actual, exact) if grid is None else assert_faithful(actual, exact, grid)

    inputs = [grid.values(q) for grid, q in zip(sources, codes, strict=True)]
    actual = run(trace(model, *inputs), *inputs, **options)
    check_each(check, ops, actual, exact, results)


def draw_source(shape, per_channel):
    """A grid of values up to about 4, with steps per tensor or along axis 1, and codes on it."""
    if per_channel:
        steps = torch.empty(shape[1]).uniform_(0.005, 0.025)
        grid = ChannelGrid(steps, torch.randint(-40, 41, (shape[1],)), 1, -128, 127)
    else:
        grid = Grid(
            torch.empty(()).uniform_(0.015, 0.025).item(), torch.randint(90, 170, ()).item()
        )
    codes = grid.random_codes(*shape)
    ends = torch.where(codes % 2 == 0, grid.low, grid.high)
    return grid, torch.where(torch.rand(shape) < 0.1, ends, codes)


def check_quantized(ops, *shapes, per_channel, **options):
    """`check_between_quantizers` on drawn inputs. The per-channel ones have a dynamic batch."""
    sources, codes = zip(*(draw_source(shape, per_channel) for shape in shapes), strict=True)
    if per_channel:
        check_between_quantizers(
            ops, sources, codes, run_with_dynamic_batch, targets=["cpu"], **options
        )
    else:
        check_between_quantizers(
            ops, sources, codes, run_everywhere, targets=[WIDEST_TARGET], **options
        )


def check_converted(ops, shape, exact_ops=None):
    """On a quantized tensor, each op rounds `exact_ops` to the grid that PyTorch's result has."""
    source, codes = draw_source(shape, per_channel=False)
    x = source.values(codes)
    grids = map(Grid.of, together(ops)(source.quantize(x, "converted")))

    def model(x):
        return tuple(y.dequantize() for y in together(ops)(source.quantize(x, "converted")))

    exact = together(exact_ops or ops)(source.exact(codes))
    actual = run_everywhere(trace(model, x), x, targets=["cpu"], strict=True)
    check_each(assert_faithful, ops, actual, exact, grids)
