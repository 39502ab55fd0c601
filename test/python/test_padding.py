"""`padding=`, held to the same model without it."""

import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import qtensor as qt
from support.guarded import load_guarded
from support.running import assert_same_bits, run_tool
from support.transformers_models import TEXT_BOUNDS, Tiny

WIDTH, VOCABULARY = 12, 20
TOKENS, FEATURES = ("batch", "length"), ("batch", "length", None)
BOUNDS = {"batch": 12, "length": 48}
OPEN = {"names": [FEATURES, TOKENS], "dynamic": BOUNDS}


def mask_of(lengths, size, dtype=torch.int64):
    return (torch.arange(size) < torch.tensor(lengths, dtype=torch.int64)[:, None]).to(dtype)


def zero_padding(result, mask, *axes, rows=0):
    """`result` has the rows of `mask` along `rows`, and their positions along `axes`."""
    result = result.clone()
    for index, marks in enumerate(mask):
        length = max((place + 1 for place, mark in enumerate(marks) if mark), default=0)
        row = result.select(rows, index).unsqueeze(rows)
        for axis in axes:
            row.narrow(axis, length, len(marks) - length).zero_()
        if length == 0:
            row.zero_()
    return result


def compile_both(model, examples, padding="mask", **options):
    plain = qt.compile(model, examples, **options)
    return plain, qt.compile(model, examples, padding=padding, **options)


def example(rows=3, size=7):
    return torch.randn(rows, size, WIDTH), mask_of([size] + [2] * (rows - 1), size)


def masked_sum(x, mask):
    return (x * mask[..., None]).sum(1)


class Encoder(nn.Module):
    """Causal, so that a position of left padding attends to the whole row."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        # The weights of the second are cut into slices that stay in a cache.
        self.mix, self.widen = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 6000)

    def forward(self, ids, mask, bias):
        x = self.embed(ids) + bias
        places = torch.arange(ids.shape[1])
        is_seen = (mask[:, None] != 0) & (places <= places[:, None])
        maps = (self.mix(x) @ x.mT).masked_fill(~is_seen, -1e30).softmax(-1)
        x = functional.layer_norm(x + maps @ x, [WIDTH])
        return x.transpose(0, 1), maps, masked_sum(x, mask), self.widen(x).argmax(-1)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """The model without `padding`, and the path of the one with it."""
    torch.manual_seed(0)
    examples = torch.randint(VOCABULARY, (3, 7)), example()[1], torch.randn(WIDTH)
    options = {"names": [TOKENS, TOKENS, None], "dynamic": BOUNDS}
    plain, fast = compile_both(Encoder().eval(), examples, **options)
    path = tmp_path_factory.mktemp("padding") / "encoder.qtm"
    fast.save(path)
    return plain, path


def encode(plain, ids, mask, bias):
    states, maps, pooled, best = plain(ids, mask, bias)
    return (
        zero_padding(states, mask, 0, rows=1),
        zero_padding(maps, mask, 1, 2),
        zero_padding(pooled, mask),
        zero_padding(best, mask, 1),
    )


def draw_mask(draw):
    rows, size = draw.randint(0, BOUNDS["batch"]), draw.randint(1, BOUNDS["length"])
    mask = mask_of([draw.choice([0, size, *range(size)]) for _ in range(rows)], size)
    for row in mask:
        if draw.random() < 0.3:
            row[: draw.randint(1, 3)] = 0
        if draw.random() < 0.2:
            row[draw.randrange(size)] = draw.choice([0, 2])
    return mask


@pytest.mark.parametrize(
    ("load", "threads"), [(qt.load, 1), (qt.load, 3), (qt.load, 19), (load_guarded, 2)]
)
def test_random_masks_keep_their_bits(encoder, load, threads):
    plain, path = encoder
    fast, draw = load(path, threads=threads), random.Random(threads)
    for _ in range(25):
        mask = draw_mask(draw)
        inputs = torch.randint(VOCABULARY, mask.shape), mask, torch.randn(WIDTH)
        assert_same_bits(fast(*inputs), encode(plain, *inputs))


def test_the_limits_count_no_padding(encoder):
    fast = qt.load(encoder[1], threads=1)

    def share_of_widest(mask):
        """The ratio of a launch's two limits grows with its positions, at any measured rates."""
        launches = fast.profile(torch.zeros_like(mask), mask, torch.zeros(WIDTH))
        assert all(seconds > 0 for _, seconds in launches)
        compute = sorted(compute for _, compute, _ in fast.limits())
        return compute[-2] / compute[-1]

    padded, dense = mask_of([20] * 4, 48), mask_of([20] * 4, 20)
    assert share_of_widest(padded) == pytest.approx(share_of_widest(dense))
    assert share_of_widest(padded) != pytest.approx(share_of_widest(mask_of([48] * 4, 48)))


def test_checks_hold_in_every_group_and_skipped_padding_is_not_read(encoder):
    plain, fast = encoder[0], qt.load(encoder[1])
    mask, bias = mask_of([2, 40, 20], 48), torch.randn(WIDTH)
    ids = torch.randint(VOCABULARY, mask.shape)
    for row in range(len(mask)):
        with pytest.raises(ValueError, match=r"'ids'.*out of range"):
            fast(ids.index_fill(0, torch.tensor(row), VOCABULARY), mask, bias)
    assert_same_bits(fast(ids.where(mask == 1, 999), mask, bias), encode(plain, ids, mask, bias))


def test_qt_run_skips_padding(encoder, tmp_path):
    mask = mask_of([5, 30, 0], 31)
    inputs = torch.randint(VOCABULARY, mask.shape), mask, torch.randn(WIDTH)
    expected, flags = encode(encoder[0], *inputs), []
    for index, x in enumerate(inputs):
        np.save(tmp_path / f"x{index}.npy", x)
        flags += ["--input", tmp_path / f"x{index}.npy"]
    outputs = [tmp_path / f"y{index}.npy" for index in range(len(expected))]
    run_tool("qt-run", encoder[1], *flags, *(x for path in outputs for x in ("--output", path)))
    assert_same_bits(tuple(torch.from_numpy(np.load(path)) for path in outputs), expected)


def test_only_a_file_with_a_mask_needs_a_later_runtime(encoder, tmp_path):
    encoder[0].save(tmp_path / "model.qtm")
    contents = bytearray(encoder[1].read_bytes())
    assert ((tmp_path / "model.qtm").read_bytes()[8], contents[8]) == (2, 3)
    contents[8] = 2
    (tmp_path / "model.qtm").write_bytes(contents)
    with pytest.raises(qt.LoadError, match="version does not match"):
        qt.load(tmp_path / "model.qtm")


def test_a_quantized_bert_with_keywords():
    tiny = Tiny("Bert", "sdpa")
    int8 = qt.quantize(tiny.model, [tiny.batch(8, 33)])
    options = {"names": [TOKENS] * 2, "dynamic": TEXT_BOUNDS}
    plain, fast = compile_both(int8, tiny.batch(3, 9), "attention_mask", **options)
    batch = tiny.batch(8, 40)
    actual, expected = fast(**batch), plain(**batch)
    states = zero_padding(expected["last_hidden_state"], batch["attention_mask"], 1)
    assert_same_bits(actual["last_hidden_state"], states)
    assert_same_bits(actual["pooler_output"], expected["pooler_output"])


def test_the_interpreter_zeroes_the_same_results():
    def model(x, mask):
        return x.cumsum(1).transpose(0, 1), x @ x.mT > 0, masked_sum(x, mask) + 1

    fast, reference = (
        qt.compile(model, example(), padding="mask", target=target, **OPEN)
        for target in ("cpu", "reference")
    )
    draw = random.Random(0)
    for mask in [mask_of([0, 0], 0), *(draw_mask(draw) for _ in range(10))]:
        x = torch.randn(*mask.shape, WIDTH)
        assert_same_bits(fast(x, mask), reference(x, mask))


def running_sum(x, mask):
    return x.cumsum(1) + mask.float().sum(1)[:, None, None]


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int16, torch.int32, torch.float32]
)
def test_dtypes_of_a_mask(dtype):
    x, mask = torch.randn(3, 30, WIDTH), mask_of([30, 1, 17], 30, dtype)
    plain, fast = compile_both(running_sum, (x, mask), padding=1, **OPEN)
    assert_same_bits(fast(x, mask), zero_padding(plain(x, mask), mask, 1))


@pytest.mark.parametrize("rows", [1, 3, WIDTH])
def test_a_static_batch(rows):
    plain, fast = compile_both(running_sum, example(rows), **OPEN | {"dynamic": {"length": 48}})
    x, mask = torch.randn(rows, 40, WIDTH), mask_of([9, 0, 33, *range(9)][:rows], 40)
    assert_same_bits(fast(x, mask), zero_padding(plain(x, mask), mask, 1))


def test_a_mask_of_one_row_in_a_dict():
    def model(batch):
        return batch["x"].cumsum(0) * batch["mask"].sum()

    batch = {"x": torch.randn(9, 4), "mask": mask_of([4], 9)[0]}
    options = {"names": [("length", None), ("length",)], "dynamic": {"length": 9}}
    plain, fast = compile_both(model, (batch,), **options)
    assert_same_bits(fast(batch), zero_padding(plain(batch)[None], batch["mask"][None], 1)[0])


def test_least_sizes():
    class Model(nn.Module):
        def forward(self, x, mask):
            return running_sum(x, mask)

    axes = {0: Dim("batch", min=3, max=12), 1: Dim("length", min=5, max=48)}
    program = torch.export.export(Model(), example(), dynamic_shapes=(axes, axes))
    plain, fast = compile_both(program, None, **OPEN)
    x, mask = torch.randn(5, 48, WIDTH), mask_of([1, 47, 2, 0, 3], 48)
    assert_same_bits(fast(x, mask), zero_padding(plain(x, mask), mask, 1))


class Recurrent(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.gru = nn.GRU(WIDTH, 5, batch_first=True, **options)

    def forward(self, x, mask):
        return self.gru(x)[0]


def test_each_group_leaves_a_loop_by_itself():
    plain, fast = compile_both(Recurrent(num_layers=2).eval(), example(), **OPEN)
    x, mask = torch.randn(4, 48, WIDTH), mask_of([20, 3, 48, 20], 48)
    assert_same_bits(fast(x, mask), zero_padding(plain(x, mask), mask, 1))


def step_for_the_tensor(x, mask):
    x = x * mask[..., None]
    step = x.abs().amax() / 127
    return (x / step).round() * step


def convolve(x, mask):
    return functional.conv1d(x.mT, torch.ones(1, WIDTH, 3), padding=1)


def in_pairs(x, mask):
    return x + functional.max_pool1d(x.mT, 2).repeat_interleave(2, 2).mT * 0


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x, mask: (x, x.mean(1)), "result 1 depends on the values in the padding"),
        (lambda x, mask: (x @ x.mT).softmax(-1) @ x, "depends on the values in the padding"),
        (convolve, "depends on the values in the padding"),
        (Recurrent(bidirectional=True).eval(), "depends on the values in the padding"),
        (lambda x, mask: masked_sum(x, mask) / x.shape[1], "depends on how long the padding is"),
        (
            lambda x, mask: x.where(mask[..., None] == 1, 0)[:, -1],
            "depends on how long the padding is",
        ),
        (lambda x, mask: x * (torch.ones_like(mask).sum(1) > 45)[:, None, None], "how long"),
        (step_for_the_tensor, "depends on the other rows"),
        (lambda x, mask: x.flip(0), "depends on the other rows"),
        (in_pairs, "fails for a mask of shape .*multiple of 2"),
        (lambda x, mask: masked_sum(x, mask).sum(0), "result 0 has no batch axis"),
        (lambda x, mask: x.flatten(0, 1), "axis 0 of result 0 grows with the batch or the length"),
        (lambda x, mask: x[:, 1:], "axis 1 of result 0 grows with the batch or the length"),
    ],
)
def test_a_model_that_sees_its_padding_is_refused(model, cause):
    with pytest.raises(qt.CompileError, match=f"padding that 'mask' marks: .*{cause}"):
        qt.compile(model, example(size=8), padding="mask", **OPEN)


def test_an_example_of_zeros_hides_nothing():
    x, mask = map(torch.zeros_like, example())
    with pytest.raises(qt.CompileError, match="values in the padding"):
        qt.compile(lambda x, mask: x.sum(1), (x, mask), padding="mask", **OPEN)


def test_results_that_are_nan_hide_nothing():
    x, mask = map(torch.ones_like, example())
    with pytest.raises(qt.CompileError, match="values in the padding"):
        qt.compile(lambda x, mask: x.log().sum(1), (x, mask), padding="mask", **OPEN)
    with pytest.raises(qt.CompileError, match="result 0 is NaN for all rows"):
        qt.compile(lambda x, mask: (-1 - x * x).log().sum(1), (x, mask), padding="mask", **OPEN)


def test_late_positions_are_compared():
    def model(x, mask):
        is_late = torch.arange(x.size(1))[:, None] >= 80
        return torch.where(is_late, x.sum(1, keepdim=True), x)

    options = OPEN | {"dynamic": {"batch": 4, "length": 200}}
    with pytest.raises(qt.CompileError, match="values in the padding"):
        qt.compile(model, example(), padding="mask", **options)


def test_a_static_batch_of_many_rows():
    x, mask = torch.randn(2100, 3), torch.ones(2100, 3)
    options = {"names": [(None, "length")] * 2, "dynamic": {"length": 4}}
    fast = qt.compile(lambda x, mask: x + 1, (x, mask), padding="mask", **options)
    mask[:, 2] = 0
    assert torch.equal(fast(x, mask), (x + 1) * mask)


@pytest.mark.parametrize("target", ["cpu:neon", "reference"])
def test_other_targets_are_checked_on_this_cpu(target):
    with pytest.raises(qt.CompileError, match="values in the padding"):
        qt.compile(convolve, example(), padding="mask", target=target, **OPEN)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"padding": "masks"}, ValueError, "the input tensors are x, mask"),
        ({"padding": 2}, ValueError, "has 2 input tensors"),
        ({"padding": True}, TypeError, "the name or the index"),
        ({"padding": "x"}, qt.CompileError, "last axis must be dynamic"),
        ({"dynamic": {"batch": 8}}, qt.CompileError, "last axis must be dynamic"),
        ({"target": ["cpu", "cuda:sm_80"]}, ValueError, "for CPUs.*'cuda:sm_80'"),
    ],
)
def test_bad_options(options, error, cause):
    with pytest.raises(error, match=cause):
        qt.compile(running_sum, example(), **OPEN | {"padding": "mask"} | options)


def test_the_cache_tells_a_model_with_a_mask_apart(tmp_path):
    x, mask = example()
    for _ in range(2):
        plain, fast = compile_both(running_sum, (x, mask), cache=tmp_path, **OPEN)
        assert plain(x, mask).all()
        assert_same_bits(fast(x, mask), zero_padding(plain(x, mask), mask, 1))
        assert len(list(tmp_path.iterdir())) == 2
