"""Indices that only a run can check."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support import cuda, gpu_arrays
from support.families import assert_equal, check_each, together
from support.grids import Grid
from support.running import Everywhere, assert_same_bits, trace
from support.sizes import Shapes, every_model

ROWS = 11
TABLE = torch.arange(ROWS * 5.0).reshape(ROWS, 5)
TOKENS = Shapes(("batch", "length"), ("batch", "length"), batch=3, length=40)

# The last three would be in range if they were cut to 32 bits.
BAD_IDS = (ROWS, -1, 2**31 - 1, -(2**31), 2**32 + 5, 2**63 - 2**32, -(2**63))


class Embeddings(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.kinds = nn.Embedding(ROWS, 5), nn.Embedding(2, 5)

    def forward(self, token_ids, kind_ids):
        return self.words(token_ids) + self.kinds(kind_ids)


def draw_tokens(*shape):
    return torch.randint(ROWS, shape), torch.randint(2, shape)


def with_id(ids, position, value):
    ids = ids.clone()
    ids.view(-1)[position] = value
    return ids


def assert_refused(fast, inputs, culprit, bystander=None):
    for one in every_model(fast):
        with pytest.raises(ValueError, match=culprit) as error:
            one(*inputs)
        assert bystander is None or bystander not in str(error.value)


def test_bad_id_names_its_input_and_leaves_the_model_usable():
    model = Embeddings().requires_grad_(False)
    fast = Everywhere(model, draw_tokens(2, 4), **TOKENS.options)
    tokens, kinds = draw_tokens(3, 37)
    # Each thread and each tail of a vector has its turn.
    for position, value in zip((0, -1, 36, 64, 55, 1, -2), BAD_IDS, strict=True):
        assert_refused(fast, (with_id(tokens, position, value), kinds), "token_ids", "kind_ids")
        assert_refused(fast, (tokens, with_id(kinds, position, value)), "kind_ids", "token_ids")
        assert_same_bits(fast(tokens, kinds), model(tokens, kinds))
    for shape in [(0, 5), (2, 0), (1, 1)]:
        inputs = draw_tokens(*shape)
        assert_same_bits(fast(*inputs), model(*inputs))


def test_exported_program():
    model, inputs = Embeddings().requires_grad_(False), draw_tokens(2, 4)
    fast = Everywhere(torch.export.export(model, inputs), inputs, ["cpu"])
    assert_refused(fast, (inputs[0], inputs[1] + 2), "kind_ids", "token_ids")
    assert_same_bits(fast(*inputs), model(*inputs))


def test_tensors_on_the_device(monkeypatch):
    cuda.load_software_gpu()
    gpu_arrays.install(monkeypatch)
    model = Embeddings().requires_grad_(False)
    fast = qt.compile(model, draw_tokens(2, 4), target="cuda", **TOKENS.options)
    tokens, kinds = draw_tokens(3, 37)
    for value in BAD_IDS:
        with pytest.raises(ValueError, match="token_ids"):
            fast(*map(gpu_arrays.to_gpu, (with_id(tokens, -1, value), kinds)))
        assert_same_bits(fast(*map(gpu_arrays.to_gpu, (tokens, kinds))).cpu(), model(tokens, kinds))


def test_each_op_takes_the_indices_that_pytorch_takes():
    grid = Grid(0.25)

    def model(plain, gathered, selected, embedded, quantized, shifted):
        return (
            TABLE[plain],
            TABLE.T.gather(1, gathered[None]),
            TABLE.index_select(0, selected),
            F.embedding(embedded, TABLE),
            F.embedding(quantized, grid.quantize(TABLE, "qat")).sum(1),
            TABLE[shifted * 2 + 1],
        )

    good = [torch.tensor([0, 4, 1]) for _ in range(6)]
    good[2] = good[2].int()
    labels = ("plain", "gathered", "selected", "embedded", "quantized", "shifted")
    fast = Everywhere(model, tuple(good), ["cpu"])
    for index, label in enumerate(labels):
        for value in (-ROWS - 1, -ROWS, -7, -6, -1, 4, 5, ROWS - 1, ROWS):
            inputs = [*good[:index], with_id(good[index], 1, value), *good[index + 1 :]]
            try:
                expected = model(*inputs)
            except (IndexError, RuntimeError):
                assert_refused(fast, inputs, label)
            else:
                assert_same_bits(fast(*inputs), expected)


def test_limit_is_the_actual_size_and_not_the_bound():
    def model(values, picks):
        return values[:, picks]

    shapes, picks = Shapes((2, "length"), (2,), length=40), torch.tensor([0, -1])
    fast = Everywhere(model, (torch.randn(2, 4), picks), ["cpu"], **shapes.options)
    for length in (40, 9, 1):
        x, ends = torch.randn(2, length), torch.tensor([length - 1, -length])
        assert_same_bits(fast(x, ends), model(x, ends))
        assert_refused(fast, (x, ends + 1), "picks")
        assert_refused(fast, (x, ends - 1), "picks")
    assert_refused(fast, (torch.randn(2, 0), picks), "picks|length")


def test_several_index_tensors():
    ops = {
        "adjacent": lambda x, rows, columns: x[rows, columns],
        "trailing": lambda x, rows, columns: x[:, rows, columns],
        "apart": lambda x, rows, columns: x[rows, :, columns],
        "broadcast": lambda x, rows, columns: x[rows[:, None], columns],
        "with_a_number": lambda x, rows, columns: x[rows, 2, columns],
        "three": lambda x, rows, columns: x[rows, columns[:, None], rows],
    }
    x, model = torch.randn(3, 4, 5), together(ops)
    shapes = Shapes(x.shape, ("count",), ("count",), count=20)
    examples = (x, torch.tensor([0, 2]), torch.tensor([3, 1]))
    fast = Everywhere(trace(model, *examples), examples, ["cpu"], **shapes.options)
    for count in (0, 1, 17):
        inputs = (x, torch.randint(-3, 3, (count,)), torch.randint(-4, 4, (count,)))
        actual = fast(*inputs)
        check_each(assert_equal, ops, actual, model(*inputs))
    shapes.check_export(model, examples, inputs, actual)


def test_column_past_its_row_is_refused_though_it_is_within_the_tensor():
    def model(rows, columns):
        return TABLE[rows, columns], TABLE[rows + columns]

    zero = torch.zeros(2, dtype=torch.int64)
    fast = Everywhere(model, (zero, zero + 1), ["cpu"])
    assert_refused(fast, (zero, zero + 5), "columns")
    assert_refused(fast, (zero + 8, zero + 4), "rows.*columns")


def look_up_if_known(table, ids):
    if bool((ids < table.size(0)).all()):
        return F.embedding(ids, table)
    return table[:2] * 0


def test_branch_that_is_not_taken_raises_nothing():
    ids = torch.tensor([3, 0])
    fast = Everywhere(torch.jit.script(look_up_if_known), (TABLE, ids), ["cpu"])
    for inputs in [(TABLE, ids), (TABLE, ids + ROWS)]:
        assert_equal(fast(*inputs), look_up_if_known(*inputs))
    assert_refused(fast, (TABLE, ids - 1), "ids")


def test_index_that_the_model_guards_raises_nothing():
    def model(ids):
        known = (ids >= 0) & (ids < ROWS)
        return F.embedding(torch.where(known, ids, 0), TABLE), TABLE[ids.clamp(0, 3)]

    ids = torch.tensor([-(2**31), -1, 0, ROWS - 1, ROWS, 2**31 - 1])
    assert_same_bits(Everywhere(model, (ids,), ["cpu"])(ids), model(ids))


def test_int64_input_must_fit_in_32_bits():
    def model(counts, flags):
        return torch.where(flags, counts + 1, counts * 2), ~flags

    counts = torch.tensor([-(2**31), 2**31 - 1, 2**31 - 1])
    flags = torch.tensor([False, True, False])
    fast = Everywhere(model, (counts, flags), ["cpu"])
    for value in (2**31, -(2**31) - 1):
        assert_refused(fast, (with_id(counts, 2, value), flags), "counts", "flags")
    assert_same_bits(fast(counts, flags), model(counts, flags))
