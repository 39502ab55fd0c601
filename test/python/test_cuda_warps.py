"""CUDA kernels that unpack their factors in registers, against exact arithmetic."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support import cuda
from support.blocks import Grouped, Layers, by_block, by_token
from support.running import Everywhere, assert_same_bits, batched

# The type that stores some codes, their range, and their zero point.
CODES = [
    (torch.int8, -128, 127, 0),
    (torch.int8, -128, 127, -3),
    (torch.uint8, 0, 255, 0),
    (torch.uint8, 0, 255, 131),
    (torch.int16, -2000, 2000, 0),
    (torch.int16, 0, 2047, 0),
]


def on_a_gpu(model, *inputs, **options):
    """Returns the model for one CUDA target, and its PTX."""
    fast = Everywhere(model, inputs, (), **options)
    return fast, "".join(fast.ptx.values())


def assert_on_tensor_cores(ptx):
    # There is none if the software GPU is switched off.
    assert not ptx or "mma.sync" in ptx


def draw_codes(kind, *shape):
    dtype, low, high, _ = kind
    codes = torch.randint(low, high + 1, shape, dtype=dtype)
    codes[..., :1, :], codes[..., -1:, :] = low, high
    return codes


def centre(codes, kind):
    _, low, high, zero_point = kind
    return codes.int().clamp(low, high) - zero_point


@pytest.mark.parametrize("seed", range(12))
def test_two_activations(seed):
    draw = random.Random(seed)
    left, right = CODES[seed % len(CODES)], draw.choice(CODES[1::2])
    is_transposed = draw.random() < 0.5
    sizes = {"rows": draw.choice([5, 16, 37]), "columns": draw.choice([8, 21, 64, 70])}
    sizes["terms"] = draw.choice([9, 32, 40, 67])
    names = [(None, "rows", "terms"), (None, "columns", "terms")]
    if is_transposed:
        names[1] = (None, "terms", "columns")
    # Tiles are chosen for the bounds, so a few rows can test those of many.
    bounds = {name: 100 if name == "terms" else 4000 for name in sizes if draw.random() < 0.5}

    def model(a, b):
        return centre(a, left) @ centre(b if is_transposed else b.mT, right)

    def make(sizes):
        shapes = [[sizes.get(name, 2) for name in own] for own in names]
        return draw_codes(left, *shapes[0]), draw_codes(right, *shapes[1])

    fast, ptx = on_a_gpu(model, *make(sizes), names=names, dynamic=bounds)
    assert_on_tensor_cores(ptx)
    for smaller in (None, 0, 1, 3, 33):
        inputs = make(sizes | ({} if smaller is None else dict.fromkeys(bounds, smaller)))
        assert torch.equal(fast(*inputs), model(*inputs))


@pytest.mark.parametrize(("channels", "outputs", "kernel"), [(3, 20, 5), (40, 33, 3), (64, 64, 1)])
@pytest.mark.parametrize("kind", [CODES[3], CODES[4]], ids=["bytes", "words"])
def test_weights_of_nine_bits(channels, outputs, kernel, kind):
    weights = torch.randint(-255, 256, (outputs, channels, kernel, kernel), dtype=torch.int32)

    def model(x):
        return F.conv2d(centre(x, kind), weights, padding=1)

    x = draw_codes(kind, 2, channels, 5, 6)
    fast, ptx = on_a_gpu(model, x, **batched(x, bound=outputs**2))
    assert_on_tensor_cores(ptx)
    assert torch.equal(fast(x), model(x))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(64, 3 * 64)

    def forward(self, x):
        heads = self.project(x).unflatten(-1, (3, 2, 32)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(*heads)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_attention_with_the_defaults_is_one_kernel_on_tensor_cores(is_dynamic):
    x = torch.randn(2, 37, 64)
    model = qt.quantize(Attention().eval(), [x])
    options = {"names": [(None, "tokens", None)], "dynamic": {"tokens": 128}} if is_dynamic else {}
    fast = Everywhere(model, (x,), (), cuda.CUDA_TARGETS, **options)
    torch.testing.assert_close(fast(x), model(x), rtol=0, atol=1e-3)
    for tokens in (1, 16, 33) if is_dynamic else ():
        fast(x[:, :tokens])
    for ptx in fast.ptx.values():
        # The projection has a kernel of its own, and only the softmax has shuffles and a barrier.
        kernels = [own for own in ptx.split(".entry") if "mma.sync" in own]
        (fused,) = (own for own in kernels if "cp.async" not in own)
        assert "shfl.sync" in fused and "bar.sync" in fused
    report = qt.compile(model, (x,), target="cuda:sm_80", **options).report()
    assert not any(row.slow_reason for row in report.rows)


@pytest.mark.parametrize(
    ("quantize", "shape", "options"),
    [
        (by_block(32), (64, 6, 32), {"short_steps": True}),
        (by_block(32), (45, 3, 32), {"has_zero_points": True}),
        (by_token, (96, 2, 128), {}),
        (by_token, (34, 3, 24), {"bits": 3, "has_zero_points": True}),
        (by_token, (40, 2, 36), {"bits": 8}),
        (lambda x: x, (37, 2, 32), {"short_steps": True}),
    ],
    ids=["blocks", "zero points", "long blocks", "short blocks", "bytes", "float"],
)
def test_steps_by_block_for_any_number_of_rows(quantize, shape, options, request):
    model, x = Layers(quantize, Grouped(*shape, **options)), torch.randn(105, shape[1] * shape[2])
    fast, ptx = on_a_gpu(model, x, **batched(x, bound=512))
    if request.node.callspec.id != "float":
        assert_on_tensor_cores(ptx)
    (whole,) = fast(x)
    model.check([x], [whole])
    for rows in (0, 1, 9, 32, 33, 66):
        assert_same_bits(fast(x[:rows])[0], whole[:rows])


def test_nibbles_are_stored_as_such_and_a_tied_table_once(tmp_path):
    def measure(rows):
        table = Grouped(rows, 4, 32, short_steps=True)

        def model(ids):
            return F.linear(by_block(32)(F.embedding(ids, table())), table())

        qt.compile(model, (torch.tensor([0]),), target="cuda:sm_80").save(tmp_path / "model.qtm")
        return (tmp_path / "model.qtm").stat().st_size

    assert measure(1024 + 4096) - measure(1024) == pytest.approx(4096 * 128 * 4.5 / 8, abs=4096)
