"""What `qt.quantize` does about layers that lose much, and about tables and attention."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from qtensor._quantize.rounding import round_to_nearest, round_with_feedback
from qtensor._quantize.sampling import Reservoir
from qtensor._quantize.windows import Windows
from support.float_networks import Residual, images, relative_error


class Network(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        self.eval().requires_grad_(False)

    def forward(self, x):
        return self.function(self, x)


def remedies(int8):
    return {remedy for layer in int8.summary.layers for remedy in layer.remedies}


def compile_strictly(int8, x, **options):
    return qt.compile(int8, (x,), strict=True, target="reference", **options)


def test_ordinary_network_gets_only_free_remedies():
    model, x = Residual(), images(16)
    with torch.inference_mode():
        int8 = qt.quantize(model, [x])
    assert remedies(int8) <= {"equalized", "centered"}
    assert tuple(layer.module for layer in int8.summary.layers) == Residual.LAYERS
    assert int8.summary.integer_share == 1
    assert int8.summary.layers[0].multiplies == 16 * 8 * 8 * 8 * 27


def test_estimated_error_is_near_the_true_one():
    model = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 4)).requires_grad_(False)
    x = torch.randn(512, 32)
    int8 = qt.quantize(model, [x])
    assert int8.summary.error == pytest.approx(relative_error(int8(x), model(x)), rel=0.3)


def test_outliers_and_offsets_move_into_the_layer():
    model = nn.Linear(32, 16).requires_grad_(False)
    scales, offsets = torch.ones(32), torch.zeros(32)
    scales[3], offsets[7] = 100, 500
    model.weight /= scales
    model.bias -= model.weight @ offsets
    seen, unseen = torch.randn(2, 4, 16, 32) * scales + offsets
    int8 = qt.quantize(model, [seen])
    assert remedies(int8) == {"equalized", "centered"}
    assert relative_error(compile_strictly(int8, unseen)(unseen), model(unseen)) < 0.015


def test_product_of_masks_stays_exact():
    def count_overlaps(model, x):
        mask = (model.layer(x).argsort() < 8).float()
        return mask, mask @ mask.T

    x = torch.randn(32, 16)
    mask, counts = qt.quantize(Network(count_overlaps, layer=nn.Linear(16, 16)), [x])(x)
    assert torch.equal(counts, mask @ mask.T)


@pytest.mark.parametrize(
    "mix",
    [F.scaled_dot_product_attention, lambda q, k, v: (q @ k.mT).softmax(-1) @ v],
    ids=["attention", "matmul"],
)
def test_small_channel_of_values_survives(mix):
    scales = torch.tensor([1000.0] * 7 + [1.0])
    model = Network(lambda model, x: mix(model.layer(x), x, x * scales), layer=nn.Linear(8, 8))
    x = torch.rand(2, 16, 8)
    assert relative_error(qt.quantize(model, [x])(x)[..., -1], model(x)[..., -1]) < 0.02


@pytest.mark.parametrize(
    "function",
    [
        lambda model, x: model.first(x) + model.second(x.new_zeros(x.shape)),
        lambda model, x: model.first(x) + model.second(torch.zeros(x.shape[0], 8)),
        lambda model, x: torch.cat([model.first(x), model.second(x[:0])]),
    ],
    ids=["new_zeros", "zeros", "empty"],
)
def test_layer_that_reads_only_zeros_or_nothing(function):
    model, x = Network(function, first=nn.Linear(8, 4), second=nn.Linear(8, 4)), torch.randn(32, 8)
    assert relative_error(qt.quantize(model, [x])(x), model(x)) < 0.02


@pytest.mark.parametrize("copies", [1, 8])
def test_single_example_does_not_narrow_the_range(copies):
    model = nn.Linear(16, 8).requires_grad_(False)
    seen = torch.linspace(-1, 1, 16) ** 3
    unseen = torch.rand(32, 16) * 2 - 1
    int8 = qt.quantize(model, [seen.expand(copies, 16)])
    assert relative_error(int8(unseen), model(unseen)) < 0.02


@pytest.mark.parametrize("layer", [nn.Linear(6, 4), nn.Conv2d(2, 4, 3, 2, 1, groups=2)], ids=str)
def test_bias_keeps_the_mean_of_each_channel(layer):
    x = torch.rand(64, 6) if isinstance(layer, nn.Linear) else torch.rand(16, 2, 6, 6)
    errors = (
        (qt.quantize(layer, [x], weight_bits=3)(x) - layer(x)).detach().movedim(1, 0).flatten(1)
    )
    assert (errors.mean(1).abs() < 0.15 * errors.std(1)).all()


@pytest.mark.parametrize("shape", [(1, 8, 40), (3, 2, 131)], ids=["whole", "cut_in_pieces"])
def test_rounding_errors_cancel_on_unseen_inputs(shape):
    groups, _, width = shape
    weights = 20 * torch.randn(shape)
    seen, unseen = torch.randn(2, groups, 500, 3) @ torch.randn(groups, 3, width)
    nearest, fed_back = (
        (unseen @ (codes - weights).mT).norm()
        for codes in (round_to_nearest(weights, 127), round_with_feedback(weights, seen, 127))
    )
    assert fed_back < 0.5 * nearest


def test_channels_that_fire_for_one_example_are_not_equalized():
    model = nn.Linear(64, 16, bias=False).requires_grad_(False)
    x = torch.randn(8, 32, 64)
    for number, example in enumerate(x):
        example[:, number] *= 300
    assert relative_error(qt.quantize(model, [x[:4]])(x[4:]), model(x[4:])) < 0.025


def test_sample_is_bounded_and_even():
    reservoir = Reservoir()
    for number in range(40):
        reservoir.add_rows(torch.full((2, 100, 512), float(number)))
    counts = (reservoir.rows[:, 0] // 10).long().bincount()
    assert counts.sum() == 1024 and counts.tolist() == pytest.approx([256] * 4, abs=50)


def test_range_has_room_for_what_few_examples_do_not_show():
    model, seen = nn.Linear(16, 4).requires_grad_(False), torch.randn(4, 16)
    unseen = 1.5 * seen
    roomy, tight = (qt.quantize(model, [seen], ranges=own)(unseen) for own in ("auto", "minmax"))
    assert relative_error(roomy, model(unseen)) < 0.02 < relative_error(tight, model(unseen))


def of_any_loudness(*shape):
    """Each row has its own scale, over three powers of ten."""
    return torch.randn(shape) * 1e-3 ** torch.rand(*shape[:-1], 1)


@pytest.mark.parametrize(("quietest", "has_bits_to_spare"), [(0.05, True), (0.003, False)])
def test_wide_input_leaves_room_for_winograd(quietest, has_bits_to_spare):
    # Beside the time of the second layer, a wide input for the first is cheap.
    layers = {"first": nn.Conv2d(8, 16, 3, padding=1, bias=False), "second": nn.Conv2d(16, 256, 3)}
    model = Network(lambda m, x: m.second(F.normalize(m.first(x))), **layers)
    loudness = quietest ** torch.linspace(0, 1, 32).view(32, 1, 1, 1)
    seen, unseen = torch.randn(2, 32, 8, 12, 12) * loudness
    int8 = qt.quantize(model, [seen])
    fast = qt.compile(int8, (unseen,))
    assert "wide input" in remedies(int8)
    assert ("largest_code = 8191" in fast.mlir("linalg", weights=False)) == has_bits_to_spare
    in_bytes = qt.quantize(model, [seen], activations="static")
    wide, narrow = (relative_error(own(unseen), model(unseen)) for own in (fast, in_bytes))
    assert wide < narrow / 2


def test_wide_input_for_rows_of_any_loudness():
    model = Network(lambda m, x: F.normalize(m.layer(x)), layer=nn.Linear(16, 8, bias=False))
    seen, unseen = of_any_loudness(2, 256, 16)
    int8 = qt.quantize(model, [seen])
    fast = compile_strictly(int8, unseen)
    assert "wide input" in remedies(int8)
    assert any("i16 x i8 -> i32" in row.precision for row in fast.report().rows)
    assert relative_error(fast(unseen), model(unseen)) < 0.04
    static = qt.quantize(model, [seen], activations="static")
    assert relative_error(static(unseen), model(unseen)) > 0.3


def test_step_for_each_window_of_speech_with_pauses():
    def function(model, x):
        return F.layer_norm(model.layer(x).mT, [8], eps=1e-20)

    model = Network(function, layer=nn.Conv1d(4, 8, 3, stride=2, bias=False))
    seen, unseen = torch.randn(2, 2, 4, 200)
    seen[..., 50:120] *= 1e-6
    unseen[..., 100:] *= 1e-6
    int8 = qt.quantize(model, [seen])
    assert "step for each window" in remedies(int8)
    fast = compile_strictly(int8, unseen, names=[("b", "c", "time")], dynamic={"time": 200})
    for x in (unseen, unseen[..., :131]):
        assert relative_error(fast(x), model(x)) < 0.02


@pytest.mark.parametrize(
    "options", [{"stride": (2, 1), "padding": (1, 0)}, {"dilation": (2, 3), "padding": "same"}]
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_windows_are_those_of_the_convolution(options):
    layer, x = nn.Conv2d(3, 4, (3, 2), bias=False, **options), images(2, 9)
    graph = torch.export.export(layer, (x,)).graph
    (node,) = (own for own in graph.nodes if own.op == "call_function")
    windows, weights = Windows.of(node, (3, 2)), layer.weight
    for rows, matrix in [
        (windows.view(x).flatten(3), weights),
        (windows.join(x), weights.movedim(1, -1)),
    ]:
        torch.testing.assert_close((rows @ matrix.flatten(1).T).movedim(-1, 1), layer(x))


def test_float_is_the_last_resort():
    # The first layer takes the small differences of large inputs, by weights that round badly.
    model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.Linear(4, 4)).requires_grad_(False)
    model[0].weight[:, 2] = -model[0].weight[:, :2].sum(1)
    x = torch.randn(256, 3) + 1e6 * torch.randn(256, 1)
    int8 = qt.quantize(model, [x])
    assert [layer.is_integer for layer in int8.summary.layers] == [False, True]
    assert "left in float (1): 0" in str(int8.summary)
    assert relative_error(int8(x), model(x)) < 0.03


@pytest.mark.parametrize(
    "project",
    [lambda m, x: m.head(x), lambda m, x: x @ m.table.weight.T],
    ids=["linear", "matmul"],
)
def test_tied_table_is_stored_once(project):
    table, head, norm = nn.Embedding(500, 64), nn.Linear(64, 500, bias=False), nn.LayerNorm(64)
    head.weight = table.weight
    # An outlier, so that the lookup has an equalization to undo.
    norm.weight.data[5] = 50
    table.weight.data[:, 5] /= 10
    model = Network(lambda m, x: project(m, m.norm(m.table(x))), table=table, head=head, norm=norm)
    seen, unseen = torch.randint(500, (2, 4, 32))
    int8 = qt.quantize(model, [seen])
    large = [x for x in int8.state_dict().values() if x.numel() >= table.weight.numel()]
    assert [x.dtype for x in large] == [torch.int8]
    assert "equalized" in remedies(int8)
    assert relative_error(compile_strictly(int8, unseen)(unseen), model(unseen)) < 0.04


def test_table_is_compiled_as_codes(tmp_path):
    model, ids = nn.Embedding(2000, 64).requires_grad_(False), torch.randint(2000, (4, 8))
    model.weight *= 10 ** torch.randn(2000, 1)
    fast = qt.compile(qt.quantize(model, [ids]), (ids,), strict=True)
    assert ((fast(ids) - model(ids)).abs() <= model(ids).abs().amax(-1, True) / 253).all()
    fast.save(tmp_path / "table.qtm")
    assert (tmp_path / "table.qtm").stat().st_size < 0.3 * model.weight.nbytes


def test_table_that_rounding_would_ruin_stays_in_float():
    table = nn.Embedding(100, 16)
    # The one row that is looked up has an outlier, which the model then drops.
    table.weight.data[7, 0] = 1000
    model = Network(lambda m, x: m.layer(m.table(x)[..., 1:]), table=table, layer=nn.Linear(15, 4))
    ids = torch.full((2, 3), 7)
    int8 = qt.quantize(model, [ids])
    assert [own.is_integer for own in int8.summary.layers] == [False, True]
    assert relative_error(int8(ids), model(ids)) < 0.02


def test_bag_reads_codes():
    model, ids = nn.EmbeddingBag(100, 16).requires_grad_(False), torch.randint(100, (4, 5))
    int8 = qt.quantize(model, [ids])
    assert [x.dtype for x in int8.state_dict().values() if x.numel() == 1600] == [torch.int8]
    assert relative_error(compile_strictly(int8, ids)(ids), model(ids)) < 0.01


MATMULS = {
    "addmm": lambda m, x: torch.addmm(m.weights[0, 0], x, m.weights[1]),
    "scaled_addmm": lambda m, x: torch.addmm(x, x, m.weights[1], beta=2, alpha=3),
    "weights_on_the_left": lambda m, x: m.weights[0] @ x.view(-1, 8, 2),
    "batch_of_weights": lambda m, x: x @ m.weights,
    "einsum": lambda m, x: torch.einsum("hdo,...d->o...h", m.weights, x),
    "einsum_of_two_axes": lambda m, x: torch.einsum("nhd,hod->no", x.view(-1, 2, 8), m.weights),
}


@pytest.mark.parametrize("name", MATMULS)
def test_matmuls_with_constants_are_layers(name):
    model = Network(MATMULS[name], weights=nn.Parameter(torch.randn(2, 8, 8)))
    x = torch.randn(64, 8) * torch.tensor([30, *[1] * 7])
    fast = compile_strictly(qt.quantize(model, [x]), x)
    assert any("i8 -> i32" in row.precision for row in fast.report().rows)
    assert relative_error(fast(x), model(x)) < 0.03


def is_earlier(x):
    return torch.ones(x.shape[-2], x.shape[-2], dtype=torch.bool).tril()


def additive_mask(x):
    return torch.where(is_earlier(x), 0, -torch.inf)


attend = F.scaled_dot_product_attention
CAUSAL_ATTENTIONS = {
    "flag_and_groups": lambda q, k, v: attend(
        q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True
    ),
    "boolean_mask": lambda q, k, v: attend(q, k, v, is_earlier(q), scale=0.7),
    "additive_mask": lambda q, k, v: attend(q, k, v, additive_mask(q)),
    "spelled_out": lambda q, k, v: (q @ k.mT + additive_mask(q)).softmax(-1) @ v,
    "baddbmm": lambda q, k, v: (
        torch.baddbmm(additive_mask(q), q.flatten(0, 1), k.flatten(0, 1).mT, alpha=0.3)
        .softmax(-1)
        .unflatten(0, (-1, 4))
        @ v
    ),
    "einsums": lambda q, k, v: torch.einsum(
        "bhij,bhjd->bhid",
        (torch.einsum("...id,...jd->...ij", q, k) + additive_mask(q)).softmax(-1),
        v,
    ),
}


@pytest.mark.parametrize("name", CAUSAL_ATTENTIONS)
def test_attention_in_integers(name):
    def function(model, x):
        heads = model.layer(x).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        return CAUSAL_ATTENTIONS[name](*heads)

    model = Network(function, layer=nn.Linear(16, 96))
    seen, unseen = torch.randn(2, 2, 24, 16)
    int8 = qt.quantize(model, [seen])
    assert int8.summary.integer_share == 1
    fast = compile_strictly(int8, seen, names=[("b", "length", "c")], dynamic={"length": 64})
    assert not any("f32 x" in row.precision for row in fast.report().rows)
    assert relative_error(fast(unseen), model(unseen)) < 0.02
    # No step depends on later tokens, or on other rows.
    unseen[:, 10:] *= 100
    assert torch.equal(fast(unseen)[:, :, :10], fast(unseen[:, :10]))


def test_op_without_a_derivative():
    model = Network(
        lambda m, x: torch.special.zeta(2 + m.layer(x).sigmoid(), 1.0), layer=nn.Linear(4, 4)
    )
    units = torch.tensor([1e3, 1, 1, 1])
    model.layer.weight /= units
    x = torch.randn(64, 4) * units
    assert relative_error(qt.quantize(model, [x])(x), model(x)) < 0.01


def test_a_flag_that_calibration_never_saw_cleared():
    model = nn.Linear(16, 32).requires_grad_(False)
    seen, unseen = F.pad(torch.randn(2, 64, 15) * 0.05, (0, 1), value=1)
    unseen[:, -1] = 0
    assert relative_error(qt.quantize(model, [seen])(unseen), model(unseen)) < 0.02
