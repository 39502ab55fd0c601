"""QDQ graphs in upstream's linalg compile to integer code, and give PyTorch's values.

Every scale is a power of two, so float arithmetic on the grids is exact, and results must be equal.
"""

import re
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F

import qtensor as qt

BOUND = 5


def tensor_type(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


@dataclass
class Value:
    name: str
    shape: tuple
    data: torch.Tensor

    @property
    def type(self):
        return tensor_type(self.shape)


def typed(*values):
    return f"{', '.join(v.name for v in values)} : {', '.join(v.type for v in values)}"


class Graph:
    """Writes a function. Each op is given the values that PyTorch computes for it."""

    def __init__(self, path, dynamic):
        self.path, self.dynamic = path, dynamic
        self.lines, self.arguments, self.inputs = [], [], []

    def emit(self, text):
        self.lines.append(f"%{len(self.lines)} = {text}")
        return f"%{len(self.lines) - 1}"

    def op(self, text, data, batched=True):
        """Emits `text`, in which RESULT stands for the type of `data`."""
        shape = ("?", *data.shape[1:]) if self.dynamic and batched else tuple(data.shape)
        return Value(self.emit(text.replace("RESULT", tensor_type(shape))), shape, data)

    def input(self, *shape, scale=0.125, zero_point=100):
        x = Value(f"%x{len(self.inputs)}", shape, torch.randn(shape) * 40 * scale)
        self.inputs.append(x.data)
        attributes = ""
        if self.dynamic:
            x.shape = ("?", *shape[1:])
            axes = [f'{{name = "batch", size = 1, times = [["batch", {BOUND}]]}}']
            axes += [f"{{size = {size}}}" for size in shape[1:]]
            attributes = f" {{qtensor.axes = [{', '.join(axes)}]}}"
        self.arguments.append(f"{x.name}: {x.type}{attributes}")
        return self.quantized(x, scale, zero_point)

    def quantized(self, x, scale=0.5, zero_point=128):
        codes = tensor_type(x.shape, f"!quant.uniform<u8:f32, {scale}:{zero_point}>")
        name = self.emit(f"quant.qcast {typed(x)} to {codes}")
        counts = (x.data / scale + zero_point).round().clamp(0, 255) - zero_point
        return self.op(f"quant.dcast {name} : {codes} to RESULT", counts * scale, "?" in x.shape)

    def weights(self, *shape, axis=None, storage="i8", zero_points=None):
        counts = torch.randint(-20, 21, shape)
        scales = 2.0 ** -torch.randint(4, 7, (1 if axis is None else shape[axis],))
        zero_points = zero_points or [0] * len(scales)
        steps = ", ".join(f"{s}:{z}" for s, z in zip(scales.tolist(), zero_points, strict=True))
        steps = f", {steps}" if axis is None else f":{axis}, {{{steps}}}"
        along = [-1 if index == axis else 1 for index in range(len(shape))]
        stored = tensor_type(shape, f"i{storage[1:]}")
        codes = tensor_type(shape, f"!quant.uniform<{storage}:f32{steps}>")
        elements = (counts + torch.tensor(zero_points).view(along)).tolist()
        name = self.emit(f"arith.constant dense<{elements}> : {stored}")
        name = self.emit(f"quant.scast {name} : {stored} to {codes}")
        data = counts * scales.view(along)
        return self.op(f"quant.dcast {name} : {codes} to RESULT", data, batched=False)

    def constant(self, data):
        return self.op(f"arith.constant dense<{data.tolist()}> : RESULT", data, batched=False)

    def scalar(self, number):
        return self.emit(f"arith.constant {'0xFF800000' if number == -torch.inf else number} : f32")

    def batch(self):
        axis = self.emit("arith.constant 0 : index")
        shape = ("?", *self.inputs[0].shape[1:])
        return self.emit(f"tensor.dim %x0, {axis} : {tensor_type(shape)}")

    def empty(self, like):
        return self.op(f"tensor.empty({self.batch() if self.dynamic else ''}) : RESULT", like)

    def filled(self, like, number=0.0):
        text = f"linalg.fill ins({self.scalar(number)} : f32) outs({typed(self.empty(like))})"
        return self.op(f"{text} -> RESULT", torch.full_like(like, number))

    def named(self, op, inputs, data, first=None):
        first = first or self.filled(data)
        return self.op(f"linalg.{op} ins({typed(*inputs)}) outs({typed(first)}) -> RESULT", data)

    def mapped(self, inputs, body, data):
        """A `linalg.map`, whose body computes %r from %a and %b."""
        arguments = ", ".join(f"%{name}: f32" for name in "ab"[: len(inputs)])
        head = f"linalg.map ins({typed(*inputs)}) outs({typed(self.empty(data))})"
        return self.op(f"{head} ({arguments}) {{\n{body}\nlinalg.yield %r : f32 }}", data)

    def broadcast(self, row, like, axis):
        added = [index for index in range(like.dim()) if index != axis]
        data = row.data.view([1 if index in added else -1 for index in range(like.dim())])
        text = f"linalg.broadcast ins({typed(row)}) outs({typed(self.empty(like))})"
        return self.op(f"{text} dimensions = {added}", data.expand_as(like))

    def padded(self, x, low, high, number=0.0):
        indices = ", ".join(f"%i{axis}: index" for axis in range(len(low)))
        body = f"{{ ^bb0({indices}): tensor.yield {self.scalar(number)} : f32 }}"
        widths = [n for pair in zip(low[::-1], high[::-1], strict=True) for n in pair]
        data = F.pad(x.data, widths, value=number)
        return self.op(f"tensor.pad {x.name} low{low} high{high} {body} : {x.type} to RESULT", data)

    def check(self, result, integer_sums=0):
        head = f"func.func @main({', '.join(self.arguments)}) -> {result.type} {{"
        self.path.write_text("\n".join([head, *self.lines, f"return {typed(result)}", "}"]))
        fast = qt.compile(self.path, strict=True)
        sums = re.findall(r"qtensor\.(?:conv|contract) .*-> (.*)", fast.mlir("integer"))
        assert len(sums) == integer_sums
        assert all(re.search(r"\], u?i\d+,", result_type) for result_type in sums), sums
        assert result.data.unique().numel() > 2, "the quantizers hide the values"
        torch.testing.assert_close(fast(*self.inputs), result.data, rtol=0, atol=0)
        if self.dynamic:
            assert torch.equal(fast(*(x[:1] for x in self.inputs)), result.data[:1])


@pytest.fixture(params=["static", "dynamic"])
def g(request, tmp_path):
    return Graph(tmp_path / "model.mlir", request.param == "dynamic")


@pytest.fixture
def static(tmp_path):
    return Graph(tmp_path / "model.mlir", dynamic=False)


def maps(equation):
    parts = re.split(",|->", equation)
    loops = ", ".join(dict.fromkeys(parts[2] + parts[0] + parts[1]))
    listed = ", ".join(f"affine_map<({loops}) -> ({', '.join(part)})>" for part in parts)
    return f"indexing_maps = [{listed}]"


@pytest.mark.parametrize(
    ("op", "equation"),
    [
        ("matmul", "ik,kj->ij"),
        ("matmul_transpose_a", "ki,kj->ij"),
        ("matmul_transpose_b", "ik,jk->ij"),
        ("matmul MAPS", "ik,jk->ij"),
        ("batch_matmul", "bik,bkj->bij"),
        ("batch_reduce_matmul", "bik,bkj->ij"),
        ("matvec", "ik,k->i"),
        ("vecmat", "k,kj->j"),
        ("batch_matvec", "bik,bk->bi"),
        ("mmt4d", "bkil,ckjl->bcij"),
        ("contract MAPS", "bikl,ljk->jbi"),
    ],
)
def test_sums_of_products(static, op, equation):
    g, sizes = static, {"b": 2, "c": 3, "i": 5, "j": 6, "k": 7, "l": 4}
    lhs, rhs, _ = ([sizes[letter] for letter in part] for part in re.split(",|->", equation))
    x, w = g.input(*lhs), g.weights(*rhs)
    y = g.named(op.replace("MAPS", maps(equation)), (x, w), torch.einsum(equation, x.data, w.data))
    g.check(g.quantized(y), integer_sums=1)


def test_a_product_of_two_activations(g):
    a, b = g.input(3, 4, 6), g.input(3, 6, 5, scale=0.03125, zero_point=131)
    g.check(g.quantized(g.named("batch_matmul", (a, b), a.data @ b.data)), integer_sums=1)


@pytest.mark.parametrize(
    "weights",
    [
        {"axis": 1},
        {"storage": "u8", "zero_points": [128]},
        {"axis": 1, "storage": "u8", "zero_points": [100, 128, 30, 200]},
    ],
    ids=["per_channel", "shifted", "shifted_per_channel"],
)
def test_kinds_of_weights(g, weights):
    x, w = g.input(3, 9), g.weights(9, 4, **weights)
    g.check(g.quantized(g.named("matmul", (x, w), x.data @ w.data)), integer_sums=1)


def test_float_weights_that_are_quantized_in_the_graph(g):
    x, w = g.input(3, 9), g.quantized(g.constant(torch.randn(9, 4)), scale=0.03125)
    g.check(g.quantized(g.named("matmul", (x, w), x.data @ w.data)), integer_sums=1)


@pytest.mark.parametrize("place", ["first_value", "added"])
@pytest.mark.parametrize("kind", ["floats", "codes"])
def test_a_bias(g, place, kind):
    x, w = g.input(3, 9), g.weights(9, 4, axis=1)
    product = x.data @ w.data
    row = g.weights(4, storage="i32") if kind == "codes" else g.constant(torch.arange(4) * 1.25 - 2)
    bias = g.broadcast(row, product, axis=1)
    if place == "first_value":
        y = g.named("matmul", (x, w), product + bias.data, first=bias)
    else:
        y = g.named("add", (g.named("matmul", (x, w), product), bias), product + bias.data)
    g.check(g.quantized(y, scale=0.125), integer_sums=1)


def steps(strides, dilations):
    vector = f"tensor<{len(strides)}xi64>"
    return f"{{strides = dense<{strides}> : {vector}, dilations = dense<{dilations}> : {vector}}}"


def arranged(data, layout, wanted):
    """Permutes `data`, and gives it an axis of size 1 for each letter that `layout` lacks."""
    missing = [letter for letter in wanted if letter not in layout]
    data, layout = data[(..., *[None] * len(missing))], layout + "".join(missing)
    return data.permute([layout.index(letter) for letter in wanted])


# The layouts of the input, the filter and the result. There are g groups of c inputs and f outputs.
CONVOLUTIONS = {
    "conv_1d_nwc_wcf": "nwc wcf nwf",
    "conv_1d_ncw_fcw": "ncw fcw nfw",
    "conv_2d_nhwc_hwcf": "nhwc hwcf nhwf",
    "conv_2d_nhwc_fhwc": "nhwc fhwc nhwf",
    "conv_2d_nchw_fchw": "nchw fchw nfhw",
    "conv_2d_ngchw_gfchw": "ngchw gfchw ngfhw",
    "conv_2d_ngchw_fgchw": "ngchw fgchw ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgc gfhwc nhwgf",
    "conv_3d_ndhwc_dhwcf": "ndhwc dhwcf ndhwf",
    "depthwise_conv_1d_nwc_wc": "nwg wg nwg",
    "depthwise_conv_2d_nhwc_hwc": "nhwg hwg nhwg",
    "depthwise_conv_2d_nchw_chw": "nghw ghw nghw",
    "depthwise_conv_2d_nhwc_hwcm": "nhwg hwgf nhwgf",
}


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_convolutions(g, op):
    """The dynamic ones are also strided, dilated and padded."""
    image, taps, result = CONVOLUTIONS[op].split()
    space = "".join(letter for letter in "dhw" if letter in image)
    sizes = {"n": 2, "g": 2, "c": 3, "f": 4, "d": 4, "h": 7, "w": 8}
    x = g.input(*(sizes[letter] for letter in image))
    sizes |= {"d": 2, "h": 3, "w": 2}
    w = g.weights(*(sizes[letter] for letter in taps), axis=taps.index("f" if "f" in taps else "g"))
    strides = dilations = [1] * len(space)
    if g.dynamic:
        strides, dilations = [1, 2, 3][-len(space) :], [2, 1, 2][-len(space) :]
        x = g.padded(x, *([width * (letter in space) for letter in image] for width in (1, 2)))
    groups = sizes["g"] if "g" in image else 1
    data = getattr(F, f"conv{len(space)}d")(
        arranged(x.data, image, "ngc" + space).flatten(1, 2),
        arranged(w.data, taps, "gfc" + space).flatten(0, 1),
        stride=strides,
        dilation=dilations,
        groups=groups,
    )
    data = torch.einsum(f"ngf{space}->{result}", data.unflatten(1, (groups, -1))).contiguous()
    y = g.named(f"{op} {steps(strides, dilations)}", (x, w), data)
    g.check(g.quantized(y), integer_sums=1)


def test_a_convolution_with_no_batch_and_no_channels(static):
    x, w = static.input(5, 6), static.weights(2, 3)
    data = F.conv2d(x.data[None], w.data[None, None])[0]
    static.check(static.quantized(static.named("conv_2d", (x, w), data)), integer_sums=1)


@pytest.mark.parametrize("number", [0.0, 1.5])
def test_a_convolution_that_leaves_some_of_its_padded_input_unread(static, number):
    g = static
    x, w = g.padded(g.input(1, 2, 9), [0, 0, 2], [0, 0, 1], number), g.weights(3, 2, 3)
    data = F.conv1d(x.data, w.data)[..., :6]
    g.check(g.quantized(g.named("conv_1d_ncw_fcw", (x, w), data)), integer_sums=1)


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@pytest.mark.parametrize(
    ("kind", "padding", "first"),
    [
        ("max", -torch.inf, -torch.inf),
        ("max", 0.0, -torch.inf),
        ("max", -torch.inf, 2.0),
        ("sum", 0.0, 0.0),
        ("sum", 0.5, 1.0),
    ],
)
def test_pools(g, layout, kind, padding, first):
    widths = [int(letter in "hw") for letter in layout]
    x = g.padded(g.input(2, 6, 5, 7), widths, widths, padding)
    windows = arranged(x.data, layout, "nchw").unfold(2, 3, 2).unfold(3, 2, 1).flatten(-2)
    data = windows.amax(-1).clamp(min=first) if kind == "max" else windows.sum(-1) + first
    data = arranged(data, "nchw", layout)
    window = g.op("tensor.empty() : RESULT", torch.empty(3, 2), batched=False)
    op = f"pooling_{layout}_{kind} {steps([2, 1], [1, 1])}"
    y = g.named(op, (x, window), data, g.filled(data, first))
    g.check(g.quantized(y))
    assert re.search(r"qtensor\.pool .*\], u?i\d+,", qt.compile(g.path).mlir("integer"))


def test_an_average_pool(g):
    x, window = g.input(2, 3, 8), g.op("tensor.empty() : RESULT", torch.empty(4), batched=False)
    sums = x.data.unflatten(2, (2, 4)).sum(3)
    y = g.named(f"pooling_ncw_sum {steps([4], [1])}", (x, window), sums)
    y = g.mapped((y,), f"%r = arith.divf %a, {g.scalar(4.0)} : f32", sums / 4)
    g.check(g.quantized(y, scale=0.125))


@pytest.mark.parametrize("axes", [[1], [2], [1, 2]], ids=str)
@pytest.mark.parametrize(
    ("combiner", "first", "reference"),
    [("addf", 0.0, torch.sum), ("maximumf", -torch.inf, torch.amax)],
    ids=["sum", "max"],
)
def test_reductions(g, axes, combiner, first, reference):
    x = g.input(4, 3, 5)
    data = reference(x.data, axes)
    text = f"linalg.reduce {{ arith.{combiner} }} ins({typed(x)})"
    y = g.op(f"{text} outs({typed(g.filled(data, first))}) dimensions = {axes}", data)
    g.check(g.quantized(y, scale=0.25))
    assert re.search(r"qtensor\.reduce .*\], u?i\d+,", qt.compile(g.path).mlir("integer"))


@pytest.mark.parametrize(
    ("op", "reference"),
    [
        ("add", torch.add),
        ("sub", torch.sub),
        ("mul", torch.mul),
        ("max", torch.maximum),
        ("min", torch.minimum),
        ("elementwise kind=#linalg.elementwise_kind<sub>", torch.sub),
    ],
)
def test_binary_ops(g, op, reference):
    a, b = g.input(3, 16), g.input(3, 16, scale=0.0625, zero_point=7)
    g.check(g.quantized(g.named(op, (a, b), reference(a.data, b.data))))


@pytest.mark.parametrize(
    ("op", "reference"),
    [
        ("abs", torch.abs),
        ("negf", torch.neg),
        ("ceil", torch.ceil),
        ("floor", torch.floor),
        ("square", torch.square),
        ("exp", torch.exp),
        ("tanh", torch.tanh),
        ("erf", torch.erf),
    ],
)
def test_unary_ops(static, op, reference):
    x = static.input(3, 16)
    static.check(static.quantized(static.named(op, (x,), reference(x.data)), scale=0.125))


def choice(test, if_true, if_false):
    return f"%t = arith.cmpf {test} : f32\n%r = arith.select %t, {if_true}, {if_false} : f32"


ACTIVATIONS = {
    "maximumf": ("%r = arith.maximumf %a, %zero : f32", F.relu),
    "maximumf_reversed": ("%r = arith.maximumf %zero, %a : f32", F.relu),
    "maxnumf": ("%r = arith.maxnumf %a, %zero : f32", F.relu),
    "ugt": (choice("ugt, %a, %zero", "%a", "%zero"), F.relu),
    "ogt": (choice("ogt, %a, %zero", "%a", "%zero"), F.relu),
    "olt": (choice("olt, %a, %zero", "%zero", "%a"), F.relu),
    "ule": (choice("ule, %a, %zero", "%zero", "%a"), F.relu),
    "upper_limit": (choice("ogt, %a, %six", "%six", "%a"), lambda x: x.clamp(max=6)),
    "relu6": (
        "%m = arith.minimumf %a, %six : f32\n%r = arith.maximumf %m, %zero : f32",
        F.relu6,
    ),
    "leaky": (
        "%m = arith.mulf %a, %quarter : f32\n" + choice("oge, %a, %zero", "%a", "%m"),
        lambda x: F.leaky_relu(x, 0.25),
    ),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_between_two_layers(static, name):
    g, (body, reference) = static, ACTIVATIONS[name]
    numbers = {"zero": 0.0, "six": 6.0, "quarter": 0.25}
    body = "".join(f"%{n} = arith.constant {v} : f32\n" for n, v in numbers.items()) + body
    x, w, v = g.input(3, 9), g.weights(9, 8, axis=1), g.weights(8, 4)
    y = g.named("matmul", (x, w), x.data @ w.data)
    y = g.quantized(g.mapped((y,), body, reference(y.data)), scale=0.125)
    g.check(g.named("matmul", (y, v), y.data @ v.data), integer_sums=2)


def test_a_network(g):
    x, w = g.input(2, 5, 5, 3), g.weights(3, 3, 3, 4, axis=3)
    data = F.conv2d(x.data.permute(0, 3, 1, 2), w.data.permute(3, 2, 0, 1)).permute(0, 2, 3, 1)
    bias = g.broadcast(g.constant(torch.arange(4.0)), data, axis=3)
    y = g.named("conv_2d_nhwc_hwcf", (x, w), data + bias.data, first=bias)
    y = g.quantized(g.named("max", (y, g.filled(data)), y.data.relu()), zero_point=0)
    data = y.data.permute(0, 3, 1, 2)
    text = f"linalg.transpose ins({typed(y)}) outs({typed(g.empty(data))})"
    y = g.op(f"{text} permutation = [0, 3, 1, 2]", data)
    text = f"tensor.collapse_shape {y.name} [[0], [1, 2, 3]] : {y.type} into RESULT"
    y, v = g.op(text, data.flatten(1)), g.weights(36, 5, axis=1)
    g.check(g.named("matmul", (y, v), y.data @ v.data), integer_sums=2)


def test_moves_keep_the_grid(static):
    g = static
    x = g.input(4, 12)
    text = f"tensor.expand_shape {x.name} [[0], [1, 2]] output_shape [4, 2, 6]"
    x = g.op(f"{text} : {x.type} into RESULT", x.data.view(4, 2, 6))
    text = f"tensor.extract_slice {x.name}[0, 1, 1] [4, 1, 3] [1, 1, 2]"
    a, b = g.op(f"{text} : {x.type} to RESULT", x.data[:, 1, 1::2]), g.input(4, 2)
    text = f"tensor.concat dim(1) {a.name}, {b.name} : ({a.type}, {b.type}) -> RESULT"
    y, w = g.op(text, torch.cat([a.data, b.data], 1)), g.weights(5, 3)
    g.check(g.named("matmul", (y, w), y.data @ w.data), integer_sums=1)
