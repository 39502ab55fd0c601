"""The modules of qtensor.named.nn, compared with torch's own on positional tensors."""

import copy

import pytest
import torch

import qtensor as qt
from qtensor import named
from qtensor.named import nn
from support.named_cases import assert_matches, shuffled

SIZES = {"m": 2, "n": 3, "c": 4, "d": 5, "h": 6, "w": 7}
# The arguments of each module and of its spec, and the axes that it takes and gives.
LAYERS = {
    "Linear": ((4, 2), ("c", "o"), "c", "o"),
    "LayerNorm": (((4, 5),), (("c", "d"),), "cd", "cd"),
    "Conv1d": ((4, 2, 3), ("c", "w"), "cw", "cw"),
    "Conv2d": ((4, 2, (2, 3)), ("c", ("h", "w"), "o"), "chw", "ohw"),
    "Conv3d": ((4, 2, 2), ("c", ("d", "h", "w"), "o"), "cdhw", "odhw"),
    **{
        f"{kind}{len(axes)}d": (args, (tuple(axes),), axes, axes)
        for kind, args in [("MaxPool", (2,)), ("AvgPool", (2,)), ("ConstantPad", (1, 0.5))]
        for axes in ("w", "hw", "dhw")
    },
}


def random_input(names):
    return named.randn([SIZES[name] for name in names], names=tuple(names))


def with_twin(kind, *args, **options):
    """A named module, and torch's own with the same weights."""
    module, twin = getattr(nn, kind)(*args, **options), getattr(torch.nn, kind)(*args, **options)
    twin.load_state_dict(module.state_dict())
    return module, twin


def layer_case(kind, batch):
    """A named layer, an input, and the result with its names. The twin runs on each sample."""
    args, spec, taken, given = LAYERS[kind]
    (layer, twin), x = with_twin(kind, *args), random_input(batch + taken)
    samples = x.values.reshape(-1, 1, *x.vshape[len(batch) :])
    results = torch.cat([twin(sample) for sample in samples])
    expected = results.view(*x.vshape[: len(batch)], *results.shape[1:])
    return layer.spec(*spec), x, expected, batch + given


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("batch", ["", "n", "mn"])
def test_layer(kind, batch):
    layer, x, expected, names = layer_case(kind, batch)
    assert_matches(layer(x), expected, names)
    assert_matches(layer(shuffled(x, 1)), expected, names, ordered=False)


def test_layers_compile():
    cases = [layer_case(kind, batch) for kind in LAYERS for batch in ("", "mn")]
    layers = [layer.requires_grad_(False) for layer, *_ in cases]
    inputs = [shuffled(x, 1) for _, x, *_ in cases]

    def model(inputs):
        return [layer(x) for layer, x in zip(layers, inputs, strict=True)]

    results = qt.compile(model, (inputs,), target="reference")(inputs)
    for result, (layer, _, expected, names) in zip(results, cases, strict=True):
        assert_matches(result, expected, names, ordered=False, where=layer)


def test_layers_without_a_spec_take_the_last_axes():
    (linear, twin), x = with_twin("Linear", 4, 2), random_input("nc")
    assert_matches(linear.rename(o="c")(x), twin(x.values), "no")
    dropped = nn.Dropout(0.5)(x)
    assert ((dropped == 0) | (dropped == x * 2)).all() and not dropped.all()


def test_embedding():
    embedding, twin = with_twin("Embedding", 9, 4)
    ids = named.randint(9, (2, 3), names=("t", "n"))
    assert_matches(embedding(ids), twin(ids.values), ("t", "n", "embedding"))
    assert_matches(embedding.spec("t", "e")(ids), twin(ids.values.T), "nte")


@pytest.mark.parametrize("kind", ["CrossEntropyLoss", "NLLLoss"])
@pytest.mark.parametrize(("reduction", "names"), [("mean", ""), ("none", "mn")])
def test_loss(kind, reduction, names):
    loss, twin = with_twin(kind, reduction=reduction)
    scores, target = random_input("mcn"), named.randint(4, (3, 2), names=("n", "m"))
    assert_matches(loss.spec("c")(scores, target), twin(scores.values, target.values.T), names)


def test_loss_on_probabilities():
    loss, twin = with_twin("CrossEntropyLoss")
    scores, target = random_input("nc"), random_input("cn").softmax("c")
    assert_matches(loss.spec("c")(scores, target), twin(scores.values, target.values.T), "")


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_layer_resumes_from_its_state(kind):
    (layer, twin), x = with_twin(kind, 4, 5, 2), random_input("hnc")
    expected, expected_state = twin(x.values)
    first, second = shuffled(x, 1).chunk(2, "h")
    _, state = layer.spec("c", "h", "o")(first)
    output, state = layer(second, state)
    assert_matches(output, expected[3:].transpose(0, 1), "nho")
    if kind == "LSTM":
        state, expected_state = state[1], expected_state[1]
    assert_matches(state, expected_state.transpose(0, 1), ("n", "layers", "o"))


def test_recurrent_layer_stops_at_each_length():
    (layer, twin), x = with_twin("RNN", 4, 5), random_input("mnhc")
    output, state = layer.spec("c", "h")(x, lengths=named.tensor([2, 5, 1], "n"))
    expected, expected_state = twin(x.values[1, 0, :2])
    assert_matches(output[{"m": 1, "n": 0}], torch.cat([expected, torch.zeros(4, 5)]), "hc")
    assert_matches(state[{"m": 1, "n": 0}], expected_state, ("layers", "c"))
    assert layer(x[{"m": 0, "n": 0}])[0].shape == {"h": 6, "c": 5}


class Affine(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_parameter("weight", random_input("cd"))
        self.bias = qt.NamedTensor(torch.nn.Parameter(torch.randn(5)), "d")
        self.register_buffer("scale", random_input("d"))
        self.layers = nn.ModuleList([nn.Linear(5, 5), nn.Linear(5, 5)]).spec("d")

    def forward(self, x):
        y = x.dot("c", self.weight) * self.scale + self.bias
        return self.layers[1](self.layers[0](y))


def test_named_parameters_train_and_convert():
    model, x = Affine(), random_input("cn")
    assert (len(list(model.parameters())), len(list(model.buffers()))) == (6, 1)
    twin = copy.deepcopy(model).double()
    model(x).sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()
    assert_matches(model.weight, twin.weight.values.float() - model.weight.grad.values / 2, "cd")
    twin.load_state_dict(model.state_dict())
    assert_matches(twin(x.double()).float(), model(x).values, "nd")
    model.scale = model.scale * 0
    assert not next(model.buffers()).any()


def test_named_parameters_compile():
    model, x = Affine(), random_input("cn")
    for captured in (model, torch.export.export(model, (x,))):
        assert_matches(qt.compile(captured, (x,), target="reference")(x), model(x).values, "nd")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: nn.Linear(5, 2).spec("c")(x), r"'c' should have size 5 in \[n: 3, c: 4\]"),
        (lambda x: nn.Linear(4, 2).spec("z")(x), "no axis 'z'"),
        (lambda x: nn.Linear(4, 2).spec("c", "n")(x), "'n' is repeated"),
        (lambda x: nn.Conv2d(4, 2, 1).spec("c", "n"), "Conv2d works on 2 axes"),
        (lambda x: nn.NLLLoss()(x, x), "call spec"),
        (lambda x: nn.NLLLoss().spec("c")(x, x.sum("n")), r"\[c: 4\] .* \[n: 3, c: 4\]"),
        (lambda x: nn.RNN(4, 2)(x), "call spec"),
        (lambda x: nn.RNN(4, 2).spec("c", "n")(x, x), "no axis 'layers'"),
    ],
)
def test_errors(mistake, words):
    with pytest.raises(named.AxisError, match=words):
        mistake(random_input("nc"))
