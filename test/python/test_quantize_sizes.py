"""The sizes that a quantized model holds for, and the sizes that no compiled model can have."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qtensor as qt
from support.float_networks import relative_error

IMAGES = {"names": [("batch", None, "h", "w")], "dynamic": {"batch": 4, "h": 64, "w": 64}}
ROWS = {"names": [("batch", "length", None)], "dynamic": {"batch": 4, "length": 32}}


class Calls(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            self.add_module(name, part)
        self.eval()

    def forward(self, x):
        return self.function(self, x)


def interpret(model, x, **options):
    return qt.compile(model, (x,), target="reference", **options)


def pad_to(x, skip):
    rows, columns = skip.size(2) - x.size(2), skip.size(3) - x.size(3)
    return F.pad(x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])


# Each with whether it takes any size.
UPSAMPLINGS = {
    "transposed": (lambda net, x, _: net.up(x), False),
    "nearest": (lambda _, x, __: F.interpolate(x, scale_factor=2), False),
    "bilinear": (lambda _, x, __: F.interpolate(x, scale_factor=2, mode="bilinear"), False),
    "to_size": (lambda _, x, skip: F.interpolate(x, skip.shape[2:], mode="bilinear"), True),
    "padded": (lambda net, x, skip: pad_to(net.up(x), skip), True),
}


@pytest.mark.parametrize("name", UPSAMPLINGS)
def test_u_net(name):
    upsample, takes_any_size = UPSAMPLINGS[name]

    def forward(net, x):
        skips = [x := net.stem(x).relu(), x := F.max_pool2d(x, 2)]
        x = F.max_pool2d(x, 2)
        for skip in reversed(skips):
            x = net.join(torch.cat([skip, upsample(net, x, skip)], 1))
        return x

    stem, join = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(8, 4, 1)
    model = Calls(forward, stem=stem, join=join, up=nn.ConvTranspose2d(4, 4, 2, 2))
    example = torch.rand(4, 1, 16, 16)
    fast = interpret(qt.quantize(model, [example]), example, **IMAGES)
    even, odd = torch.rand(1, 1, 20, 12), torch.rand(1, 1, 11, 12)
    assert relative_error(fast(even), model(even)) < 0.05
    if takes_any_size:
        assert relative_error(fast(odd), model(odd)) < 0.05
    else:
        with pytest.raises(ValueError, match=r"'h'.* multiple of 4"):
            fast(odd)


def test_size_whose_formula_would_grow_without_end_is_fixed():
    def forward(net, x):
        for window in (3, 5, 7) * 4:
            x = F.pad(x, (0, 0, 0, -x.size(1) % window))
            x = net.layer(x).unflatten(1, (-1, window)).flip(2).flatten(1, 2)
        return x

    model, x = Calls(forward, layer=nn.Linear(2, 2)), torch.randn(4, 10, 2)
    int8 = qt.quantize(model, [x])
    fast = interpret(int8, x, names=ROWS["names"], dynamic={"batch": 4})
    assert relative_error(fast(x[:1]), model(x[:1])) < 0.05
    with pytest.raises(qt.CompileError, match="for size 10 alone; quantize it on a first batch"):
        interpret(int8, x[:, :9])


@pytest.mark.parametrize(
    ("before", "after"), [(False, True), ("sparse", "full"), (nn.Identity(), nn.ReLU())]
)
def test_switch_that_a_short_input_throws_for_good_bounds_the_length(before, after):
    def forward(net, x):
        if x.size(1) < 12:
            net.switch = after
        return net.layer(x) * (2 if net.switch is after else 3)

    model, x = Calls(forward, layer=nn.Linear(4, 4)), torch.randn(3, 11, 4)
    model.switch = before
    int8 = qt.quantize(model, [x[:, :8]])
    with pytest.raises(qt.CompileError, match="exported for at most 11"):
        interpret(int8, x, **ROWS)
    assert relative_error(interpret(int8, x)(x), model(x)) < 0.03


def test_size_that_is_a_key_is_fixed():
    model = Calls(lambda net, x: net.layer(x) * {5: 2, 6: 3}[x.size(1)], layer=nn.Linear(4, 4))
    x = torch.randn(3, 6, 4)
    int8 = qt.quantize(model, [x[:, :5]])
    assert relative_error(int8(x[:2, :5]), model(x[:2, :5])) < 0.03
    with pytest.raises(qt.CompileError, match="for size 5 alone"):
        interpret(int8, x)


def test_other_way_for_a_size_of_one_is_refused():
    model = Calls(lambda net, x: net.layer(x if x.size(1) > 1 else -x), layer=nn.Linear(4, 4))
    x = torch.randn(3, 5, 4)
    int8 = qt.quantize(model, [x])
    fast = interpret(int8, x, **ROWS)
    assert relative_error(fast(x[:1, :2]), model(x[:1, :2])) < 0.03
    with pytest.raises(ValueError, match=r"'length' has size 1, but .* at least 2"):
        fast(x[:, :1])
    with pytest.raises(qt.CompileError, match=r"needs x.size\(\)\[1\] >= 2"):
        interpret(int8, x[:, :1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True, proj_size=2),
        lambda: nn.GRU(4, 4, batch_first=True),
        lambda: nn.RNN(4, 4, nonlinearity="relu"),
    ],
    ids=["lstm", "gru", "rnn"],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_recurrent_layer_keeps_an_open_length(make):
    model = Calls(lambda net, x: net.head(net.layer(x)[0]), layer=make(), head=nn.Linear(4, 3))
    example, x = torch.randn(4, 12, 4), torch.randn(3, 17, 4)
    int8 = qt.quantize(model, [example])
    assert relative_error(int8(x), model(x)) < 0.05
    assert relative_error(interpret(int8, example, **ROWS)(x), model(x)) < 0.05


class Select(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.score = function, nn.Linear(4, 4)

    def forward(self, x):
        return self.function(self.score(x))


def suppress(x):
    torchvision = pytest.importorskip("torchvision")
    return x[torchvision.ops.nms(x, x[:, 0], 0.5)]


@pytest.mark.parametrize("take", [lambda model, x: qt.quantize(model, [x]), interpret])
@pytest.mark.parametrize(
    "function",
    [lambda x: x[x > 0], torch.nonzero, lambda x: x.masked_select(x > 0).sum(), suppress],
)
def test_size_that_depends_on_the_data(function, take, capfd):
    model = Calls(lambda net, x: net.tail(net.body(x)), body=nn.Linear(4, 4), tail=Select(function))
    with pytest.raises(qt.CompileError) as caught:
        take(model, torch.randn(6, 4))
    caught.match(
        r"^\S+py:\d+: error: .* on the data \(in module tail\); cut .*: body, tail\.score$"
    )
    assert not capfd.readouterr().err


def test_mask_that_is_constant_or_only_counted():
    def forward(net, x):
        _ = x[x > 0]
        return net.layer(x)[:, torch.tensor([True, False, True])]

    model, x = Calls(forward, layer=nn.Linear(4, 3)), torch.randn(6, 4)
    assert relative_error(qt.quantize(model, [x])(x), model(x)) < 0.03


def test_branch_on_the_data_gets_a_short_error(capfd):
    model = Calls(lambda net, x: net.layer(x) if x.sum() > 0 else x, layer=nn.Linear(4, 4))
    with pytest.raises(qt.CompileError, match=r"py:\d+: error: [^\n]* branches on [^\n]* line$"):
        qt.quantize(model, [torch.ones(2, 4)])
    assert not capfd.readouterr().err
