"""Matmuls and tables whose steps cover blocks of an axis, against exact arithmetic."""

import pytest
import torch
from torch import nn

import qtensor as qt
from qtensor._entries import Entry, compile_entries
from support.blocks import QUANTIZED, Grouped, Layers, by_block, by_token
from support.running import Everywhere, assert_same_bits, batched, run_everywhere


def with_zero_point(x):
    grid = *QUANTIZED.choose_qparams_per_token_asymmetric(x, torch.int8), -128, 127, torch.int8
    return QUANTIZED.dequantize_per_token(
        QUANTIZED.quantize_per_token(x, *grid), *grid, torch.float32
    )


INPUTS = {
    "by token": by_token,
    "by block": by_block(8),
    "zero point": with_zero_point,
    "static": lambda x: torch.fake_quantize_per_tensor_affine(x, 1 / 32, 100, 0, 255),
    "float": lambda x: x,
}


def draw(*shape):
    x = torch.randn(shape)
    x[..., 0, :] = -3
    return x


def count_ops(fast):
    text = fast.mlir("integer", weights=False)
    return text.count("qtensor.contract_blocks "), text.count("qtensor.contract ")


@pytest.mark.parametrize("kind", INPUTS)
def test_matmuls(kind):
    # Nibbles and bytes, columns on both sides of a tile, and blocks of one and of several rounds.
    weights = [
        Grouped(37, 3, 32, short_steps=True),
        Grouped(5, 2, 64, bits=8, has_zero_points=True),
        Grouped(32, 2, 24, bits=2, has_zero_points=True),
    ]
    model = Layers(INPUTS[kind], *weights)
    inputs = [draw(rows, w.codes.shape[1]) for rows, w in zip((7, 1, 2), weights, strict=True)]
    fast = Everywhere(model, inputs, strict=kind != "float")
    assert count_ops(fast.interpreter) == (3, 0)
    model.check(inputs, fast(*inputs))


def test_blocks_that_no_dot_fits():
    model = Layers(by_token, Grouped(9, 3, 5), Grouped(1, 2, 8), Grouped(9, 3, 12))
    inputs = draw(3, 15), draw(3, 16), draw(3, 36)
    model.check(inputs, run_everywhere(model, *inputs))


def test_zero_points_far_from_their_codes():
    weights = Grouped(9, 2, 32), Grouped(9, 2, 32)
    weights[0].zero_points += 2**22
    weights[1].zero_points = weights[1].zero_points.long() + 2**31 + 2**30
    model, inputs = Layers(by_token, *weights), draw(2, 3, 64).unbind()
    model.check(inputs, qt.compile(model, inputs)(*inputs))


@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize("zero_point", [0.5, torch.nan])
def test_zero_points_must_be_whole(blocks, zero_point):
    weights = Grouped(9, blocks, 32)
    weights.steps, weights.zero_points = weights.steps.abs(), torch.full((9, blocks), zero_point)
    program = torch.export.export(Layers(by_token, weights), (draw(3, 32 * blocks),))
    with pytest.raises(qt.CompileError, match="must be whole numbers"):
        qt.compile(program, target="reference")


def test_any_number_of_rows_has_the_same_bits():
    model, x = Layers(by_block(32), Grouped(40, 2, 32, has_zero_points=True)), draw(14, 64)
    fast = Everywhere(model, (x,), **batched(x, bound=16))
    (whole,) = fast(x)
    model.check([x], [whole])
    for rows in (0, 1, 2, 4, 7, 9):
        assert_same_bits(fast(x[:rows])[0], whole[:rows])


def test_weights_in_either_order():
    weights, x = Grouped(9, 2, 16), draw(2, 3, 32)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = weights

        def forward(self, x):
            w = self.weights()
            return by_token(x) @ w.T, w @ x.mT, torch.einsum("nk,abk->bna", w, by_token(x))

    fast = qt.compile(Model(), (x,))
    assert count_ops(fast)[1] == 0
    torch.testing.assert_close(fast(x), Model()(x), rtol=0, atol=1e-4)


class Tied(nn.Module):
    def __init__(self, table):
        super().__init__()
        self.table = table

    def forward(self, ids):
        rows = nn.functional.embedding(ids, self.table())
        return rows, nn.functional.linear(by_block(32)(rows), self.table())


@pytest.mark.parametrize(
    ("options", "bits"),
    [
        ({"short_steps": True}, 4.5),
        ({"has_zero_points": True}, 5.25),
        ({"bits": 6, "short_steps": True}, 8.5),
    ],
)
def test_a_tied_table_is_stored_once_and_packed(tmp_path, options, bits):
    model, ids = Tied(Grouped(2001, 4, 32, **options)), torch.tensor([[0, 2000, 1985, 77]])
    rows, _ = Everywhere(model, (ids,))(ids)
    assert torch.equal(rows, model(ids)[0])

    def measure(model):
        qt.compile(model, (ids,)).save(tmp_path / "model.qtm")
        return (tmp_path / "model.qtm").stat().st_size

    added = measure(Tied(Grouped(2001 + 4096, 4, 32, **options))) - measure(model)
    assert added == pytest.approx(4096 * 128 * bits / 8, abs=4096)


@pytest.mark.parametrize("quantize", [by_block(32), INPUTS["static"]], ids=["blocks", "bytes"])
@pytest.mark.parametrize("looks_up_first", [True, False])
def test_a_table_is_tied_to_a_layer_of_another_entry(tmp_path, quantize, looks_up_first):
    grouped = Grouped(2001, 4, 32, bits=8, has_zero_points=True)
    ids, x = torch.tensor([0, 2000, 1985, 77]), draw(3, 128)

    def table():
        if quantize is INPUTS["static"]:
            return QUANTIZED.dequantize_per_tensor(grouped.codes, 0.5, 0, -128, 127, torch.int8)
        return grouped()

    embed = Entry("embed", lambda ids: nn.functional.embedding(ids, table()), (ids,))
    score = Entry("score", lambda x: nn.functional.linear(quantize(x), table()), (x,))
    path = tmp_path / "model.qtm"
    compile_entries([embed, score] if looks_up_first else [score, embed]).save(path)
    assert path.stat().st_size < 1.5 * grouped.codes.numel()
    fast = qt.load(path)
    assert torch.equal(fast.embed(ids), table()[ids])
    torch.testing.assert_close(fast.score(x), score.model(x), rtol=0, atol=1e-4)


def test_a_tied_table_is_stored_once_where_dots_saturate(tmp_path):
    codes = (35 * torch.randn(2001, 128)).clamp(-127, 127).to(torch.int8)
    ids, steps = torch.tensor([0, 2000, 1985, 77]), torch.rand(2001) + 0.5

    def model(ids):
        table = QUANTIZED.dequantize_per_channel(codes, steps, None, 0, -127, 127, torch.int8)
        rows = nn.functional.embedding(ids, table)
        return rows, nn.functional.linear(INPUTS["static"](rows), table)

    for target in qt.available_targets():
        fast = qt.compile(model, (ids,), target=target)
        assert torch.equal(fast(ids)[0], model(ids)[0])
        fast.save(tmp_path / "model.qtm")
        assert (tmp_path / "model.qtm").stat().st_size < 1.5 * codes.numel(), target


def test_a_table_of_its_own_has_nibbles(tmp_path):
    table, ids = Grouped(2001, 3, 15), torch.tensor([0, 2000, 1985, 77])
    fast = Everywhere(lambda ids: nn.functional.embedding(ids, table()), (ids,))
    assert torch.equal(fast(ids), table()[ids])
    next(iter(fast.executables.values())).save(tmp_path / "model.qtm")
    assert (tmp_path / "model.qtm").stat().st_size < 0.95 * table.codes.numel()


def test_large_weights_stay_packed_under_a_float_input(tmp_path):
    codes, steps = torch.randint(-127, 128, (256, 256), dtype=torch.int8), torch.rand(256) + 0.5

    def model(x):
        w = QUANTIZED.dequantize_per_channel(codes, steps, None, 0, -127, 127, torch.int8)
        return nn.functional.linear(x, w)

    x = torch.randint(-9, 10, (3, 256)).float()
    with pytest.warns(qt.CompileWarning, match="its input is not quantized"):
        fast = Everywhere(model, (x,))
    assert torch.equal(fast(x), (x @ codes.float().T) * steps)
    next(iter(fast.executables.values())).save(tmp_path / "model.qtm")
    assert (tmp_path / "model.qtm").stat().st_size < 1.5 * codes.numel()


def test_report_and_refusals():
    model, x = Layers(by_token, Grouped(64, 4, 32)), draw(2, 128)
    (row,) = qt.compile(model, (x,)).report().rows
    assert row.is_integer
    assert row.multiplies == 2 * 64 * 128
    assert row.weight_bytes == pytest.approx(64 * 128 * 5 / 8, abs=32)
    with pytest.raises(qt.CompileError, match="its input is not quantized to 8 bits"):
        qt.compile(Layers(INPUTS["float"], Grouped(8, 2, 8)), (draw(2, 16),), strict=True)
    static = Layers(INPUTS["static"], Grouped(8, 2, 8))
    with pytest.raises(qt.CompileError, match="a step for each block of its sum"):
        qt.compile(lambda x: INPUTS["static"](static(x)[0]), (draw(2, 16),), requantize="integer")


@pytest.mark.parametrize("mask", [None, "causal", "shared", "by head", "by key"])
def test_grouped_queries_on_a_cache_of_codes(mask):
    masks = {"shared": (2, 1, 3, 21), "by head": (6, 1, 21), "by key": (21,)}
    options = {"is_causal": mask == "causal", "enable_gqa": mask != "shared"}

    def model(query, keys, key_steps, values, value_steps, allowed):
        cache = [keys.float() * key_steps, values.float() * value_steps]
        if mask == "shared":
            cache = [x[:, :, None].expand(2, 2, 3, 21, 16).reshape(2, 6, 21, 16) for x in cache]
        allowed = allowed.expand(3, 21) if mask == "by key" else allowed
        return nn.functional.scaled_dot_product_attention(
            query, *cache, allowed if mask in masks else None, **options
        )

    inputs = [torch.randn(2, 6, 3, 16)]
    for top, dtype in ((32767, torch.int16), (127, torch.int8)):
        inputs += [torch.randint(-top, top, (2, 2, 21, 16), dtype=dtype)]
        inputs += [torch.rand(2, 2, 21, 1) / top]
    inputs.append(torch.rand(masks.get(mask, 1)) < 0.7)
    fast = Everywhere(model, inputs)
    torch.testing.assert_close(fast(*inputs), model(*inputs))
    # Neither the heads nor the floats of the cache are ever made.
    assert "[2, 6, 21, 16]" not in fast.interpreter.mlir("integer")
    assert "tensor<2x2x21x16xf32>" not in qt.compile(model, inputs).mlir("target")


def test_layers_of_one_input_are_merged():
    weights = [Grouped(9, 2, 32), Grouped(20, 2, 32, bits=8), Grouped(3, 2, 32)]
    weights += [Grouped(size, 2, 32, has_zero_points=True) for size in (33, 7)]
    layers, x = Layers(lambda x: x, *weights), draw(3, 64)
    fast = Everywhere(lambda x: layers(*[by_block(32)(x)] * 5), (x,))
    # Those with nibbles and one zero point, those with more, and that with bytes.
    assert count_ops(fast.interpreter) == (3, 0)
    layers.check([by_block(32)(x)] * 5, fast(x))
