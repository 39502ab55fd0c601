"""Traces and exports of code with dims, as PyTorch runs them."""

import io

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from qtensor import dims
from support.dim_programs import CONSTRUCTS, Function, LargestTensor, attention, scatter
from support.running import trace

pytestmark = pytest.mark.filterwarnings("error::torch.jit.TracerWarning")


def reloaded(traced):
    archive = io.BytesIO()
    torch.jit.save(traced, archive)
    archive.seek(0)
    return torch.jit.load(archive)


def ops_of(traced):
    return [node.kind() for node in traced.graph.nodes() if "prim::" not in node.kind()]


@pytest.mark.parametrize("case", [*CONSTRUCTS, scatter], ids=lambda case: case.__name__)
def test_captured_graphs_give_the_right_values(case):
    example, x = torch.randn(2, 4, 6).unbind()
    traced = reloaded(trace(lambda x: case(x)[0], example))
    exported = torch.export.export(Function(lambda x: case(x)[0]), (example,)).module()
    actual, expected = case(x)
    assert_close(actual, expected)
    assert_close(exported(x), expected)
    # TorchScript optimizes a graph after it has run.
    for _ in range(3):
        assert_close(traced(x), expected)


def test_multiply_then_sum_is_recorded_plainly_and_still_contracts():
    def matmul(a, b):
        i, j, k = dims()
        return (a[i, k] * b[k, j] * 0.5).sum(k).order(i, j)

    a, b = torch.randn(2, 32, 32).unbind()
    traced = trace(matmul, a, b)
    markers = [op.partition("::")[2] for op in ops_of(traced) if op != "aten::size"]
    assert " ".join(op for op in markers if op not in ("Int", "dim")) == (
        "bind bind mul mul order sum order"
    )
    assert markers.count("dim") == 3
    with LargestTensor() as largest, torch.jit.optimized_execution(False):
        assert_close(traced(a, b), a @ b / 2)
    assert largest.bytes <= 2 * a.nbytes


def test_sizes_follow_the_inputs():
    example, x = torch.randn(2, 3, 8), torch.randn(5, 7, 12)
    auto = torch.export.Dim.AUTO
    shapes = (({0: auto, 1: auto, 2: auto},),)
    exported = torch.export.export(Function(attention), (example,), dynamic_shapes=shapes)
    for graph in (reloaded(torch.jit.trace(attention, example)), exported.module()):
        assert_close(graph(x), attention(x))


def test_a_graph_checks_sizes_when_it_runs():
    def add(x, y):
        i = dims()
        return (x[i] + y[i]).order(i)

    traced = trace(add, torch.zeros(3), torch.zeros(3))
    with pytest.raises(RuntimeError, match="'i' has size 3, and cannot be bound to size 1"):
        traced(torch.zeros(3), torch.zeros(1))


def test_dims_and_tensors_from_before_the_capture():
    w, x = torch.randn(3, 4), torch.randn(2, 8)
    b, half, k, o = dims(sizes=[None, 2, None, None])
    weight = w[o, k] * (k <= o) * torch.ones(3)[o]

    def layer(x):
        return (x[b, (half, k)] * weight).sum(k).order(b, half, o)

    expected = x.view(2, 2, 4) @ w.tril().T
    for _ in range(2):
        traced = torch.jit.trace(layer, x)
        assert_close(traced(x.repeat(2, 1)), expected.repeat(2, 1, 1))
        assert_close(torch.export.export(Function(layer), (x,)).module()(x), expected)
        assert_close(layer(x), expected)


def test_a_tensor_cannot_outlive_its_capture():
    kept = []

    def leak(x):
        kept.append(x[dims(1)])
        return x + 1

    trace(leak, torch.zeros(3))
    with pytest.raises(ValueError, match="made while tracing"):
        kept[0] + 1


def test_backward_through_a_graph_is_refused():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 2)

        def forward(self, x):
            i = dims()
            return self.linear(x[i]).order(i).relu_()

    model, x = Model(), torch.randn(4, 3)
    for graph in (torch.jit.trace(model, x), torch.export.export(model, (x,)).module()):
        for _ in range(3):
            assert_close(graph(x), model.linear(x).relu())
            with pytest.raises(RuntimeError, match="cannot be differentiated"):
                graph(x).sum().backward()


def test_the_fuser_skips_tensors_with_dims_and_stays_on():
    def chain(x):
        i = dims()
        return (x[i].exp() + x[i]).tanh().order(i)

    x = torch.randn(3, 4)
    with torch.jit.fuser("fuser1"):
        traced = trace(chain, x)
        for _ in range(3):
            assert_close(traced(x), chain(x))
        assert "TensorExprGroup" not in str(torch.jit.last_executed_optimized_graph())
        assert torch._C._jit_texpr_fuser_enabled()


def test_quantized_dtypes_are_refused_in_a_trace():
    def quantize(x):
        i = dims()
        return torch.quantize_per_tensor(x[i], 0.1, 0, torch.qint8).dequantize().order(i)

    with pytest.raises(RuntimeError, match="dequantize it"):
        trace(quantize, torch.randn(3))
