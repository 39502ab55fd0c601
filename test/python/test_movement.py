"""Pads, resizes, shuffles and gathers put each element where PyTorch does."""

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt
from support.families import (
    assert_equal,
    check_converted,
    check_each,
    check_floats,
    check_quantized,
    run_with_dynamic_batch,
    together,
)
from support.grids import Grid
from support.running import run_everywhere

SHAPE = (3, 12, 5, 7)


def line(x):
    return x[:, :, 2]


def volume(x):
    """Splits the rows, so that a per-channel eps survives."""
    return x[:, :, 1:].unflatten(2, (2, 2))


PADS = {
    "zeros": lambda x: F.pad(x, (1, 2, 0, 3)),
    "off_grid": lambda x: F.pad(x, (2, 0, 1, 1), value=0.3),
    "channels": lambda x: F.pad(x, (0, 0, 0, 0, 1, 2)),
    "cropping": lambda x: F.pad(x, (-1, 2, 1, -2), value=-1.0),
    "reflect": lambda x: F.pad(x, (2, 6, 4, 1), "reflect"),
    "reflect_cropping": lambda x: F.pad(x, (-1, 2, 3, -1), "reflect"),
    "reflect_1d": lambda x: F.pad(line(x), (3, 1), "reflect"),
    "replicate": lambda x: F.pad(x, (3, 0, 9, 1), "replicate"),
    "replicate_cropping": lambda x: F.pad(x, (2, -3, -1, 2), "replicate"),
    "replicate_3d": lambda x: F.pad(volume(x), (1, 2, 2, 0, 1, 1), "replicate"),
    "circular": lambda x: F.pad(x, (2, 7, 1, 3), "circular"),
    "circular_cropping": lambda x: F.pad(x, (-2, 3, 2, -1), "circular"),
}

NEAREST = {
    "double": lambda x: F.interpolate(x, scale_factor=2),
    "to_size": lambda x: F.interpolate(x, (13, 3)),
    "fraction": lambda x: F.interpolate(x, scale_factor=(1.7, 0.6)),
    "recomputed": lambda x: F.interpolate(x, scale_factor=(1.7, 0.6), recompute_scale_factor=True),
    "exact": lambda x: F.interpolate(x, (13, 3), mode="nearest-exact"),
    "exact_fraction": lambda x: F.interpolate(x, scale_factor=1.7, mode="nearest-exact"),
    "1d": lambda x: F.interpolate(line(x), 17),
    "3d": lambda x: F.interpolate(volume(x), (3, 5, 4)),
}

CHANNELS = torch.tensor([11, 0, 3, 3, 7])
COLUMNS = torch.tensor([[6, -7], [-1, 2]])
SCATTERED = (torch.arange(12 * 5 * 3) ** 2 % 7).reshape(1, 12, 5, 3)

SHUFFLES = {
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
    "pixel_unshuffle": lambda x: F.pixel_unshuffle(x[:, :, 2:, 1:], 3),
    "channel_shuffle": lambda x: F.channel_shuffle(x, 3),
    "flip": lambda x: x.flip(1, -1),
    "roll": lambda x: x.roll((5, -9), (1, 3)),
    "repeat": lambda x: x.repeat(1, 2, 1, 3),
    "expand": lambda x: x[:, :, 1:2, None].expand(-1, -1, 3, 2, -1),
    "expand_as": lambda x: x[:, 4:5].expand_as(x),
    "unbind": lambda x: torch.stack(x.unbind(1)[1::3], -1),
    "movedim": lambda x: x.movedim((1, 2), (3, 1)),
    "index_select": lambda x: x.index_select(1, CHANNELS),
    "index_by_list": lambda x: x[:, [2, -1, 2]],
    "index_by_matrix": lambda x: x[..., COLUMNS],
    "gather": lambda x: x.gather(3, SCATTERED.expand(x.size(0), -1, -1, -1)),
    "slice_scatter": lambda x: x.slice_scatter(x[..., :3], 3, 1, 7, 2),
    "select_scatter": lambda x: x.select_scatter(x[:, :, 0], 2, -2),
}

INTERPOLATIONS = {
    "linear": lambda x: F.interpolate(line(x), 17, mode="linear"),
    "bilinear": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "bilinear_corners": lambda x: F.interpolate(x, (9, 4), mode="bilinear", align_corners=True),
    "bilinear_fraction": lambda x: F.interpolate(x, scale_factor=(1.7, 0.6), mode="bilinear"),
    "bilinear_to_one": lambda x: F.interpolate(x, (1, 7), mode="bilinear", align_corners=True),
    "bilinear_from_one": lambda x: F.interpolate(x[:, :, :1], (3, 10), mode="bilinear"),
    "trilinear": lambda x: F.interpolate(volume(x), (3, 5, 4), mode="trilinear"),
    "bicubic": lambda x: F.interpolate(x, (8, 5), mode="bicubic"),
    "bicubic_corners": lambda x: F.interpolate(x, (3, 11), mode="bicubic", align_corners=True),
    "area": lambda x: F.interpolate(x, (2, 3), mode="area"),
}

FAMILIES = {
    "pads": PADS,
    "nearest": NEAREST,
    "shuffles": SHUFFLES,
    "interpolations": INTERPOLATIONS,
}


@pytest.mark.parametrize("family", FAMILIES)
def test_floats(family):
    check_floats(FAMILIES[family], torch.randn(SHAPE), exact=family != "interpolations")


@pytest.mark.parametrize("per_channel", [False, True], ids=["per_tensor", "per_channel"])
@pytest.mark.parametrize("family", FAMILIES)
def test_between_quantizers(family, per_channel):
    check_quantized(FAMILIES[family], SHAPE, per_channel=per_channel, strict=True)


def test_quantized_kernels():
    ops = {
        **{name: PADS[name] for name in ("zeros", "off_grid", "reflect", "reflect_1d")},
        **{name: NEAREST[name] for name in ("double", "exact", "3d")},
        **{name: SHUFFLES[name] for name in ("channel_shuffle", "expand", "movedim")},
        **{name: INTERPOLATIONS[name] for name in ("bilinear", "bilinear_corners")},
    }
    check_converted(ops, SHAPE)


def test_filled_tensors():
    ops = {
        "zeros_like": lambda x: torch.cat([torch.zeros_like(x), x], 1),
        "ones_like": lambda x: torch.ones_like(x, dtype=torch.int32),
        "full_like": lambda x: torch.full_like(x, -2.5),
        "new_zeros": lambda x: torch.cat([x, x.new_zeros(x.size(0), 2)], 1),
        "new_ones": lambda x: x.new_ones(x.size(0), 1) - x,
        "new_full": lambda x: x.new_full((x.size(0), 3), 0.1),
        "zeros": lambda x: torch.zeros(x.size(0), 2, dtype=torch.bool),
        "ones": lambda x: torch.ones(x.size(0), 4, 1) * x[:, None],
        "full": lambda x: torch.full((x.size(0),), 7),
    }
    check_floats(ops, torch.tensor([[1.5, -torch.inf, torch.nan]] * 3), exact=True)


def test_indices_known_only_at_run_time():
    grid = Grid(0.02, 0, -128, 127)
    table = torch.randn(256, 5)
    ops = {
        "embedding": lambda ids, x: F.embedding(ids.long(), table),
        "quantized_embedding": lambda ids, x: F.embedding(ids.int(), grid.quantize(table, "qat")),
        "index": lambda ids, x: table[ids.long()],
        "clamped_index": lambda ids, x: table[:11, 0][(ids.long() - 100).clamp(0, 10)],
        "gather": lambda ids, x: x.gather(1, ids.long().clamp(max=8)),
        "gather_best": lambda ids, x: x.gather(1, x.argmax(1, keepdim=True)),
    }
    ids, x = torch.randint(256, (3, 19), dtype=torch.uint8), torch.randn(3, 9)
    ids[0, :2] = torch.tensor([0, 255])
    model = together(ops)
    check_each(assert_equal, ops, run_with_dynamic_batch(model, ids, x), model(ids, x))


def test_index_select_by_an_input():
    def model(x, ids):
        return x.index_select(1, ids.long().clamp(0, 6))

    x, ids = torch.randn(3, 7, 5), torch.tensor([6, -3, 2, 99, 2], dtype=torch.int8)
    assert_equal(run_everywhere(model, x, ids), model(x, ids))


@pytest.mark.parametrize(("rows", "dtype"), [(255, torch.uint8), (256, torch.int8)])
def test_index_that_might_not_fit_is_checked(rows, dtype):
    table, ids = torch.randn(rows, 4), torch.tensor([0, 127, -1]).to(dtype)

    def model(ids):
        return F.embedding(ids.long(), table)

    fast = qt.compile(model, (ids[:2],), target="reference")
    assert_equal(fast(ids[:2]), model(ids[:2]))
    with pytest.raises(ValueError, match="out of range"):
        fast(ids[1:])
