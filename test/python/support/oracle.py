"""Checks every layer of a torch.ao model against exact arithmetic, without using qtensor.

One flipped tie changes all later rounding, so two right programs differ end to end. Layers are
therefore judged one at a time. `Oracle.tapped` is the model changed to also return the output of
every quantizer. `Oracle.check` takes what some implementation computed for that model, and walks
the graph in float64, feeding each layer the codes that the implementation itself had produced.

PyTorch supplies the grids and the weight codes. It supplies no activations: its converted kernels
saturate on AVX2, and its float kernels round as they accumulate.
"""

import copy

import torch
import torch.ao.nn.intrinsic as intrinsic
import torch.ao.nn.qat as qat
import torch.ao.nn.quantized as converted
import torch.ao.nn.quantized.reference as reference
import torch.nn.functional as F
from torch import fx, nn
from torch.ao.quantization import FakeQuantizeBase

from support.grids import Grid, assert_faithful


class Oracle:
    """The faithfulness check for one FX graph module, in any of the three states."""

    def __init__(self, model, inputs):
        self._model = _out_of_place(model)
        survey = _Survey(self._model)
        with torch.no_grad():
            survey.run(*inputs)
        self._constants = survey.constants
        self._grids = survey.grids
        assert self._grids, "the model has no quantizer"
        self.tapped = _with_taps(self._model, self._grids)

    @property
    def grids(self):
        """The grid of each tap by node name, in the order in which `tapped` returns them."""
        return {node.name: grid for node, grid in self._grids.items()}

    def check(self, inputs, outputs):
        """Checks `outputs`, the `(result, taps)` that `tapped` gave for `inputs`."""
        result, taps = outputs
        taps = dict(zip(self._grids, taps, strict=True))
        walk = _ExactWalk(self._model, self._constants, self._grids, taps)
        with torch.no_grad():
            expected = walk.run(*(x.double() for x in inputs))
        assert torch.equal(result, expected.float()), "the result is not the last tap's value"


def _out_of_place(model):
    """A copy in which no op overwrites a value that a tap is going to return."""
    model = copy.deepcopy(model)
    for module in model.modules():
        if getattr(module, "inplace", False):
            module.inplace = False
    for node in model.graph.nodes:
        if node.kwargs.get("inplace"):
            node.update_kwarg("inplace", False)
    model.recompile()
    return model


def _with_taps(model, nodes):
    graph, copies = fx.Graph(), {}
    result = graph.graph_copy(model.graph, copies)
    taps = [
        graph.call_method("dequantize", (copies[node],))
        if _fake_quantizer(model, node) is None
        else copies[node]
        for node in nodes
    ]
    graph.output((result, tuple(taps)))
    return fx.GraphModule(model, graph).eval()


def _fake_quantizer(model, node):
    module = model.get_submodule(node.target) if node.op == "call_module" else None
    return module if isinstance(module, FakeQuantizeBase) else None


class _Survey(fx.Interpreter):
    """Runs the model in PyTorch, to learn its constants and the grid of every quantized value."""

    def __init__(self, model):
        super().__init__(model)
        self.constants = {}
        self.grids = {}

    def run_node(self, node):
        value = super().run_node(node)
        if node.op in ("placeholder", "output"):
            return value
        # The fused fake quantizer derives its scale as it runs, so it is read only now.
        fake = _fake_quantizer(self.module, node)
        if all(operand in self.constants for operand in node.all_input_nodes):
            self.constants[node] = _exact(value) if fake is None else _snap(value, fake.scale)
        elif fake is not None:
            self.grids[node] = Grid(
                fake.scale.item(), fake.zero_point.item(), fake.quant_min, fake.quant_max
            )
        elif isinstance(value, torch.Tensor) and value.is_quantized:
            self.grids[node] = Grid.of(value)
        return value


class _ExactWalk(fx.Interpreter):
    """Runs the model in float64. At each tap it checks the given value and continues from it."""

    def __init__(self, model, constants, grids, taps):
        super().__init__(model)
        self.extra_traceback = False
        self.constants, self.grids, self.taps = constants, grids, taps

    def run_node(self, node):
        if node in self.constants:
            return self.constants[node]
        if node.target in _QUANTIZED_ADDS and not isinstance(node.args[1], fx.Node):
            # PyTorch defines this op to round the scalar to the tensor's grid first.
            step = self.grids[node.args[0]].scale
            exact = self.call_function(
                node.target, (self.env[node.args[0]], round(node.args[1] / step) * step), {}
            )
        else:
            exact = super().run_node(node)
        if node not in self.grids:
            return exact
        grid, actual = self.grids[node], self.taps[node]
        assert_faithful(actual, exact, grid, where=f"layer '{node.name}'")
        return grid.exact(grid.codes(actual))

    def call_function(self, target, args, kwargs):
        return _UNROUNDED.get(target, target)(*args, **kwargs)

    def call_method(self, target, args, kwargs):
        return args[0] if target == "dequantize" else super().call_method(target, args, kwargs)

    def call_module(self, target, args, kwargs):
        return _run_module(self.fetch_attr(target), *args)


def _exact(value):
    """A constant in float64. Quantized weights become code times step, with no rounding."""
    if not isinstance(value, torch.Tensor):
        return value
    if not value.is_quantized:
        return value.double()
    if value.qscheme() == torch.per_tensor_affine:
        return Grid.of(value).exact(value.int_repr())
    return _snap(value.dequantize(), value.q_per_channel_scales())


def _snap(weight, scale):
    """Undoes the float32 rounding in a dequantized weight whose steps lie along axis 0."""
    scale = _along(0, scale.float().double(), weight)
    return (weight.double() / scale).round() * scale


def _along(axis, vector, tensor):
    return vector.reshape([-1 if i == axis else 1 for i in range(tensor.dim())])


def _packed_linear(x, packed, *_):
    weight, bias = torch.ops.quantized.linear_unpack(packed)
    return F.linear(x, _exact(weight), _exact(bias))


_ops = torch.ops.quantized
_QUANTIZED_ADDS = (_ops.add, _ops.add_relu, _ops.add_scalar)

# What each quantized function computes before it rounds. The ignored arguments give its grid.
_UNROUNDED = {
    torch.quantize_per_tensor: lambda x, *_: x,
    _ops.add: lambda a, b, *_, **__: a + b,
    _ops.add_relu: lambda a, b, *_, **__: (a + b).relu(),
    _ops.add_scalar: lambda a, b: a + b,
    _ops.mul: lambda a, b, *_, **__: a * b,
    _ops.mul_scalar: lambda a, b: a * b,
    _ops.matmul: lambda a, b, *_, **__: a @ b,
    _ops.cat: lambda tensors, dim, **_: torch.cat(tensors, dim),
    _ops.linear: _packed_linear,
    _ops.linear_relu: lambda *args: _packed_linear(*args).relu(),
}

_ROUNDING_ONLY = (FakeQuantizeBase, converted.Quantize, converted.DeQuantize, converted.Dropout)
_QAT = (qat.Conv1d, qat.Conv2d, qat.Linear)
_QAT_WITH_NORM = (intrinsic.qat.ConvBn1d, intrinsic.qat.ConvBn2d, intrinsic.qat.LinearBn1d)
_REFERENCE = (reference.Conv1d, reference.Conv2d, reference.Linear)
_CONVERTED = (converted.Conv1d, converted.Conv2d, converted.Linear)


def _run_module(module, x):
    """What a leaf module computes before its output is rounded."""
    if isinstance(module, _ROUNDING_ONLY):
        return x
    if isinstance(module, converted.ReLU6):
        return F.relu6(x)

    if isinstance(module, _QAT + _QAT_WITH_NORM):
        y = _qat_layer(module, x)
    elif isinstance(module, _REFERENCE):
        weight = _snap(module.get_weight(), module.weight_scale)
        y = _contract(module, x, weight, module.bias)
    elif isinstance(module, _CONVERTED):
        y = _contract(module, x, _exact(module.weight()), module.bias())
    elif isinstance(module, (nn.BatchNorm1d, nn.BatchNorm2d, converted.BatchNorm2d)):
        y = _batch_norm(module, x)
    elif isinstance(module, nn.Sequential):  # Only now: fused QAT layers are Sequentials too.
        for child in module:
            x = _run_module(child, x)
        return x
    else:
        assert type(module).__module__.startswith("torch.nn."), f"no rule for {type(module)}"
        return copy.deepcopy(module).double()(x)
    # torch.ao marks a fused activation only in the name, as in ConvBnReLU2d.
    return y.relu() if "ReLU" in type(module).__name__ else y


def _qat_layer(module, x):
    quantizer, norm = module.weight_fake_quant, getattr(module, "bn", None)
    if norm is None:
        weight = _snap(quantizer(module.weight), quantizer.scale)
        return _contract(module, x, weight, module.bias)
    # The weight is quantized with the batch norm's factor in it, which is then divided out again.
    factor = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    weight = _snap(quantizer(module.weight * _along(0, factor, module.weight)), quantizer.scale)
    weight = weight / _along(0, factor.double(), weight)
    return _batch_norm(norm, _contract(module, x, weight, module.bias))


def _contract(module, x, weight, bias):
    if weight.dim() == 2:
        return F.linear(x, weight, _exact(bias))
    conv = F.conv1d if weight.dim() == 3 else F.conv2d
    return conv(
        x, weight, _exact(bias), module.stride, module.padding, module.dilation, module.groups
    )


def _batch_norm(norm, x):
    statistics = (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    return F.batch_norm(x, *map(_exact, statistics), eps=norm.eps)


class _QuantizerTracer(fx.Tracer):
    def is_leaf_module(self, module, name):
        leaves = (FakeQuantizeBase, *_QAT_WITH_NORM)
        return isinstance(module, leaves) or super().is_leaf_module(module, name)


def eager_to_graph(model):
    """An eager-mode model as an FX graph, with each quantizer that a hook calls made a node."""
    model = copy.deepcopy(model)
    for name, module in list(model.named_modules()):
        if module._forward_hooks and hasattr(module, "activation_post_process"):
            module._forward_hooks.clear()
            model.set_submodule(name, nn.Sequential(module, module.activation_post_process))
    return fx.GraphModule(model, _QuantizerTracer().trace(model)).eval()
