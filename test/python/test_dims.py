"""First-class dims in eager execution, against positional PyTorch."""

import copy
import gc
import operator
import pickle
import subprocess
import sys
import types
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import qtensor as qt
from qtensor import DimensionBindError, dimlists, dims
from support.dim_programs import LargestTensor


def same_dims(tensor, *expected):
    return list(map(id, tensor.dims)) == list(map(id, expected))


def test_import_is_lazy():
    code = "import qtensor, sys; assert 'torch' not in sys.modules and 'dims' in dir(qtensor)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_dims_take_count_and_names_from_the_assignment():
    one = dims()
    row, column = dims()
    (alone,) = dims()
    holder = types.SimpleNamespace()
    holder.left, holder.right = dims(sizes=[2, None])
    pair = dims(2)
    made = [one, row, column, alone, holder.left, holder.right, *pair, dims(1)]
    assert " ".join(map(repr, made)) == "one row column alone left right d0 d1 d0"
    assert holder.left.size == 2 and not holder.right.is_bound
    with pytest.raises(SyntaxError):
        print(dims())
    with pytest.raises(ValueError, match="expected 2 sizes, but got 1"):
        dims(2, sizes=[3])


def test_size_is_set_once():
    i, j = dims()
    with pytest.raises(ValueError, match="'i' has no size"):
        _ = i.size
    with pytest.raises(ValueError, match="negative"):
        i.size = -1
    with pytest.raises(TypeError):
        i.size = 2.5
    i.size = 3
    torch.zeros(3, 4)[i, j]
    assert (i.size, j.size) == (3, 4)
    with pytest.raises(DimensionBindError, match="'i' has size 3, and cannot be bound to size 4"):
        i.size = 4
    with pytest.raises(DimensionBindError, match="'j' has size 4"):
        torch.zeros(5)[j]


def test_identity_is_the_object():
    first, second = qt.Dim("i"), qt.Dim("i")
    x, y = torch.randn(2), torch.randn(3)
    assert_close((x[first] + y[second]).order(first, second), x[:, None] + y)
    assert {first: 1, second: 2}[second] == 2
    with pytest.raises(ValueError, match="another dim of the same name"):
        x[first].order(second)
    with pytest.raises(ValueError, match="compare dims with `is`"):
        bool(first == second)


def test_a_tensor_shows_its_positional_axes():
    x = torch.randn(2, 3, 4, dtype=torch.float64)
    i = dims()
    t = x[:, i]
    assert same_dims(t, i) and isinstance(t, qt.DimTensor)
    assert (t.ndim, t.dim(), t.shape, t.size(), t.numel()) == (2, 2, (2, 4), (2, 4), 8)
    assert (t.size(-1), t.size(i), t.dtype, t.device) == (4, 3, x.dtype, x.device)
    assert_close(t.T.order(i), x.permute(1, 2, 0))
    assert_close([row.order(i) for row in t], list(x))
    assert type(t.order(i)) is torch.Tensor
    assert "with dims (i: 3)" in repr(t)
    for read in (t.item, t.tolist, t.numpy, t.backward):
        with pytest.raises(ValueError, match=r"call order\(\) first"):
            read()


def test_copies_keep_dims_linked():
    x = torch.randn(2, 3)
    i, j, k = dims()
    for twin in (copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))):
        t, own_i, own_k = twin(((x[i, j] * x[k, j]), i, k))
        assert own_i is not i
        assert_close(t.sum(t.dims[1]).order(own_i, own_k), x @ x.T)


@pytest.mark.filterwarnings("error")
def test_dim_lists():
    x = torch.randn(2, 3, 4, 5)
    batch, pair, none = dimlists(sizes=[None, [2, None], 0])
    i = dims()
    with pytest.raises(ValueError, match="no length"):
        len(batch)
    assert_close(x[batch, i].sum(batch).order(i), x.sum((0, 1, 2)))
    assert [dim.size for dim in batch] == [2, 3, 4] and repr(batch[1:]) == "(batch1, batch2)"
    assert_close(x[batch].order(batch), x)
    assert_close(x[batch, i].order(i, (batch,)), x.flatten(0, 2).T)
    assert_close(x[..., (pair,), i].order(pair[1], i, pair[0])[:, :, 1, 0, 0], x[0, 0, 2:])
    assert_close(x[none, ..., i].sum(none).order(i), x.movedim(-1, 0))
    with pytest.raises(DimensionBindError, match="has length 3"):
        batch.bind_len(2)
    with pytest.raises(DimensionBindError, match="has size 2"):
        batch.bind([3, 3, 4])
    first, second = dimlists()
    for index in ((first, second), (first, ...)):
        with pytest.raises(DimensionBindError, match="only one"):
            x[index]


def test_binding_gives_views():
    x = torch.randn(4, 4, 6)
    i, j, k, half = dims(sizes=[None, None, None, 2])
    cases = [
        (x[i, j].order(j, i), x.transpose(0, 1)),
        (x[1, None, j, 1::2].order(j), x[1, :, None, 1::2]),
        (x[i, i].order(i), x.diagonal().T),
        (x[i][i].order(i), x.diagonal().T),
        (x[..., (half, k)].order(k, half), x.unflatten(2, (2, 3)).permute(3, 2, 0, 1)),
        (x[i, j].order((i, j)), x.flatten(0, 1)),
        (x[i].order(1, i), x.permute(2, 0, 1)),
        (x[i].order((), i), x[None]),
        (x[i].expand(k).order(k, i), x.expand(3, 4, 4, 6)),
        (x.expand((k, half)).order(half, k), x.expand(2, 3, 4, 4, 6)),
    ]
    for actual, expected in cases:
        assert_close(actual, expected)
        assert actual.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
    assert_close(x[i, j].order((j, i)), x.transpose(0, 1).flatten(0, 1))
    assert same_dims(x[i, j].order(i), j)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([None, None], "only one size"), ([4, None], "no multiple of 4"), ([2, 2], "product is 4")],
)
def test_bad_splits(sizes, message):
    i, j = dims(sizes=sizes)
    with pytest.raises(DimensionBindError, match=message):
        torch.zeros(6)[(i, j),]


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("t.order(k)", ValueError, r"has the dims \(i, j\), but not 'k'"),
        ("t.order(i, (j, i))", ValueError, "'i' is listed twice"),
        ("t.order('i')", TypeError, "expected a Dim"),
        ("t.sum(k)", ValueError, "but not 'k'"),
        ("t.sum((i, i))", ValueError, "twice"),
        ("t.sum(0)", IndexError, "0 positional axes"),
        ("x[i].sum(-2)", IndexError, "out of range"),
        ("(t * x[k, j]).sum(0)", IndexError, "0 positional axes"),
        ("t.sum(i, keepdim=True)", ValueError, "keepdim"),
        ("(t * x[k, j]).sum(j, True)", ValueError, "keepdim"),
        ("t.std(i, True, True)", ValueError, "keepdim"),
        ("t.argmax((i, j))", ValueError, "takes one dim"),
        ("t[k]", ValueError, "takes 1 axes, but the tensor has 0"),
        ("x[i, i]", DimensionBindError, "has size 2"),
        ("x[(k, 2),]", TypeError, "dims alone"),
        ("x[i][i:]", TypeError, "slice"),
        ("x[i][x[i] > 0]", ValueError, "torch.where"),
        ("x[i].nonzero()", RuntimeError, "dynamic shape"),
        ("x[i + 1]", IndexError, "out of bounds"),
        ("t.expand(k)", ValueError, "no size"),
        ("t.expand(i)", ValueError, "already has"),
        ("t.index([i, j], [0])", ValueError, "2 dims, but 1 indices"),
        ("x[i].index([0, -1], [0, 0])", ValueError, "twice"),
        ("x[i].add_(x[k])", ValueError, r"the dim 'k' to a tensor with the dims \(i\)"),
        ("x.add_(t)", ValueError, "cannot write"),
        ("i.add_(1)", ValueError, "in place"),
        ("x[i].unsqueeze_(0)", ValueError, "in place"),
        ("torch.add(t, t, out=x)", ValueError, "out="),
        ("x[i] * x.T[k]", RuntimeError, "broadcast"),
        ("t.split(1, i)", TypeError, "list of dims"),
        ("t.split([k, 1], i)", TypeError, "list of dims"),
        ("t.split([i, i], j)", DimensionBindError, r"size 3 into \(i: 2, i: 2\)"),
        ("t.split([j, k], i)", DimensionBindError, "cannot cut"),
        ("qt.stack([t, t], i)", DimensionBindError, "already have"),
        ("qt.stack([t, t], 0)", TypeError, "needs a Dim"),
        ("torch.cat([t, t], i)", ValueError, r"cat\(\) takes no Dim.*takes_dims"),
    ],
)
def test_errors(code, error, message):
    x = torch.zeros(2, 3)
    i, j, k = dims()
    with pytest.raises(error, match=message):
        eval(code, globals(), {"x": x, "t": x[i, j], "i": i, "j": j, "k": k})


def test_dims_as_values():
    x, table, ids = torch.randn(5), torch.randn(7, 3), torch.randint(7, (2, 4))
    i, j, n, b, f = dims(sizes=[4, 4, 2, None, None])
    assert_close((i <= j).order(i, j), torch.ones(4, 4, dtype=torch.bool).triu())
    assert_close((x[i + 1] - x[i + 0]).order(i), x.diff())
    assert_close(x[i - 1].order(i), x[[-1, 0, 1, 2]])
    assert_close(x[i + n].order(i, n), x.unfold(0, 2, 1))
    assert_close((2**i / 2).order(i), torch.tensor([0.5, 1, 2, 4]))
    assert same_dims(table[ids[b], f], b, f)
    assert_close(table[ids[b], f].order(b, 0, f), table[ids])
    shifted = i
    shifted += 1
    assert_close((shifted - i).order(i), torch.ones(4, dtype=torch.int64))


def test_a_dim_moves_to_the_device_that_it_meets():
    x = torch.empty(4, 4, device="meta")
    i, j = dims(sizes=[4, 4])
    mask = (i <= j).float() * torch.tensor(2.0)
    results = [x[i, j] + i, mask * x[i], (mask * x[j]).sum(j), torch.where(i < j, x[i, j], 0)]
    results += [x[3 - i], x[i, (i + j) % 4], torch.stack([i + 0.0, x[i, 0]]), i.to("meta")]
    assert {result.order(*result.dims).device.type for result in results} == {"meta"}
    with pytest.raises(RuntimeError, match="device"):
        x[i, j] + torch.zeros(4)[i]


INDICES = [
    lambda a, b: (a,),
    lambda a, b: (slice(None), a),
    lambda a, b: (slice(None), a, b),
    lambda a, b: (a, slice(1, None), b),
    lambda a, b: (None, ..., a),
    lambda a, b: (1, slice(None), b[0]),
    lambda a, b: (slice(None), [0, 2], a[:, :1]),
    lambda a, b: (np.array([2, 0]), b),
]


@pytest.mark.parametrize("make_index", INDICES)
def test_indices_with_dims_act_as_in_a_loop(make_index):
    x = torch.randn(2, 4, 4, 4)
    a = torch.stack([torch.randperm(4).view(2, 2) for _ in range(2)])
    b = torch.randint(-4, 4, (3, 2))
    i, j = dims()
    loops = [[x[m][make_index(a[m], b[n])] for n in range(3)] for m in range(2)]
    expected = torch.stack([torch.stack(row) for row in loops])
    read = x[i][make_index(a[i], b[j])]
    assert_close((read + 0 * j).order(i, j), expected)

    values, written = torch.randn_like(expected[:, 0]), x.clone()
    written[i][make_index(a[i], b[0])] = values[i]
    for m in range(2):
        x[m][make_index(a[m], b[0])] = values[m]
    assert_close(written, x)


def test_plain_indices_and_masks_batch():
    x = torch.randn(2, 3, 4, 3)
    mask = torch.tensor([True, False, True])
    i, j = dims()
    assert_close(x[i, [0, 2], :, [1, 0]].order(i), x[:, [0, 2], :, [1, 0]].transpose(0, 1))
    assert_close(x[i, mask, j].order(i, 0, j), x[:, mask])
    expected = x.clone()
    x[i, mask] = torch.arange(3.0) + i
    expected[:, mask] = torch.arange(3.0) + torch.arange(2).view(2, 1, 1, 1)
    assert_close(x, expected)


def test_index():
    x, ids = torch.randn(2, 6, 4), torch.tensor([5, 0, 0])
    i, j, k, m, n, a, b = dims(sizes=[None] * 5 + [2, None])
    t = x[i, j]
    assert_close(t.index(j, 2).order(i), x[:, 2])
    assert_close(t.index(j, k).order(i, k), x)
    assert_close(t.index(j, ids[n]).order(i, n), x[:, ids])
    assert_close(t.index(j, (a, b)).order(i, a, b), x.view(2, 2, 3, 4))
    assert_close(t.index((j, i), m).order(m), x.transpose(0, 1).flatten(0, 1))
    assert_close(t.index([0, i], [3, 1]).order(j), x[1, :, 3])
    assert_close(t.index((i, 0), 5).order(j), x[1, :, 1])


def test_assignment():
    x, v = torch.zeros(3, 3), torch.tensor([1.0, 2.0, 3.0])
    i, j, n = dims(sizes=[None, None, 2])
    x[i, j] = v[j]
    assert_close(x, v.expand(3, 3))
    x[i, i] = 0
    x[i, j] += i
    expected = v * (1 - torch.eye(3)) + torch.arange(3)[:, None]
    assert_close(x, expected)
    x[n + 1, 0] = -v[n + 0]
    expected[1:, 0] = -v[:2]
    t = x[i]
    t[t > 3] = v[i]
    assert_close(x, torch.where(expected > 3, v[:, None], expected))
    for index in ((i, 0), n + 1):
        with pytest.raises(ValueError, match="the dim 'j'"):
            x[index] = v[j]


def test_in_place_ops_write_through():
    x = torch.randn(3, 4)
    expected = x.relu().cumsum(0) * 2
    i, j = dims()
    t = x[i, j]
    assert nn.ReLU(inplace=True)(t) is t
    t.cumsum_(i)
    t *= 2
    assert_close(x, expected)


def test_stack_cat_and_split():
    x, y = torch.randn(2, 7), torch.randn(7)
    i, j, s, joined, a, b, c = dims(sizes=[None] * 4 + [2, None, None])
    stacked = qt.stack([x[i, j], y[j]], s, j)
    assert same_dims(stacked, i, s, j)
    assert_close(stacked.order(s, i, j), torch.stack([x, y.expand(2, 7)]))
    assert_close(torch.stack([y[j], -y[j]], s).order(s, j), torch.stack([y, -y]))
    assert_close(qt.stack([y, -y], s).order(s), torch.stack([y, -y]))
    assert_close(qt.cat([x[i, j], -x[i, j]], j, joined).order(i, joined), torch.cat([x, -x], 1))
    assert_close(qt.cat([x[i], -x[i]], 0, joined).order(i, joined), torch.cat([x, -x], 1))
    for pieces in (x[i, j].split([a, b, c], j), x[i].split([a, b, c]), x.split([a, b, c], 1)):
        pieces = [t if t.ndim == 0 else t[i] for t in pieces]
        ordered = [t.order(i, dim) for t, dim in zip(pieces, (a, b, c), strict=True)]
        assert_close(ordered, x.split([2, 3, 2], 1))
    assert_close([t.order(i) for t in x[i].split(4)], x.split(4, 1))


SEVERAL = "sum mean nansum nanmean all any amax amin count_nonzero logsumexp std var"
REMOVING = f"{SEVERAL} prod aminmax max min argmax argmin median nanmedian mode kthvalue unbind"
KEEPING = "sort argsort softmax log_softmax cumsum cumprod cummax cummin logcumsumexp"


def tensors_of(result):
    return list(result) if isinstance(result, tuple) else [result]


@pytest.mark.parametrize("name", f"{REMOVING} {KEEPING}".split())
def test_dim_arguments(name):
    x = torch.randn(2, 3, 4, 5)
    before = (2,) if name == "kthvalue" else ()
    method, function = getattr(torch.Tensor, name), getattr(torch, name)
    i, j = dims()
    t = x[i, j]
    kept = (i, j) if name in KEEPING.split() else (i,)
    expected = method(x, *before, dim=1)
    for actual in (getattr(t, name)(*before, j), function(t, *before, dim=j)):
        assert type(actual) is type(expected) or not isinstance(expected, tuple)
        assert all(same_dims(y, *kept) for y in tensors_of(actual))
        assert_close([y.order(*kept) for y in tensors_of(actual)], tensors_of(expected))
    actual = tensors_of(function(t, *before, dim=-2))
    assert_close([y.order(i, j) for y in actual], tensors_of(method(x, *before, dim=2)))
    if name in SEVERAL.split():
        assert_close(function(t, [1, i]).order(j), method(x, (0, 3)))
    if name in SEVERAL.split() and name != "logsumexp":
        assert_close(function(t).order(i, j), method(x, (2, 3)))


def test_more_dim_arguments():
    x = torch.randn(4, 5, 3)
    i, j = dims()
    t = x[i, j]
    assert_close(F.softmax(t, dim=i).order(i, j), x.softmax(0))
    assert_close(nn.LogSoftmax(j)(t).order(i, j), x.log_softmax(1))
    assert_close(t.sum(0, keepdim=True).order(i, j), x.sum(2, keepdim=True))
    assert_close(t.var(j, False).order(i), x.var(1, False))
    assert_close(t.norm(1, j).order(i), x.norm(1, 1))
    assert_close(F.normalize(t, dim=i).order(i, j), F.normalize(x, dim=0))
    assert_close(t.flip(j, 0).order(i, j), x.flip(1, 2))
    assert_close(t.roll(2, i).order(i, j), x.roll(2, 0))
    assert_close(t.renorm(2, j, 1.0).order(i, j), x.renorm(2, 1, 1.0))
    assert_close(torch.max(t, -t).order(i, j), x.abs())


def test_a_dim_that_changes_size_is_replaced():
    x = torch.randn(4, 5)
    i, j = dims()
    value, gate = x[i, j].chunk(2, i)
    half = value.dims[0]
    assert half is not i and (half.name, half.size) == ("i", 2)
    assert_close((value * gate.sigmoid()).order(half, j), F.glu(x, 0))
    assert [piece.dims[1].size for piece in x[i, j].chunk(2, j)] == [3, 2]
    values, places = x[i, j].topk(2, j)
    assert_close(places.order(*values.dims), x.topk(2).indices)


def test_takes_dims():
    @qt.takes_dims
    def spread(x, dim, keepdim=False):
        return x.amax(dim, keepdim) - x.amin(dim, keepdim)

    def centre(x, weight, axis):
        return x - weight * x.mean(axis, keepdim=True) / x.ndim

    centre_dims = qt.takes_dims(centre, 1, None, "axis", single_dim=True, reduce=False)
    x, w = torch.randn(2, 3, 4), torch.randn(5)
    i, j, k = dims()
    assert_close(spread(x[i, j], (i, 0)).order(j), spread(x, (0, 2)))
    actual = centre_dims(x[i, j], w[k], axis=i)
    assert same_dims(actual, i, j, k)
    assert_close(actual.order(k, i, j), x - w.view(5, 1, 1, 1) * x.mean(0) / 2)
    with pytest.raises(ValueError, match="keepdim"):
        spread(x[i], i, True)


BINARY = "add sub mul truediv floordiv mod pow eq ne lt le gt ge and_ or_ xor lshift rshift"


@pytest.mark.parametrize("name", BINARY.split())
def test_operators(name):
    apply = getattr(operator, name)
    x, y = torch.randint(1, 5, (2, 3, 4)), torch.randint(1, 5, (5, 2), dtype=torch.int32)
    i, j, k = dims()
    assert same_dims(apply(y[k, i], x[i, j]), k, i, j)
    assert_close(apply(x[i, j], y[k, i]).order(k, i, j), apply(x, y[..., None, None]))
    assert_close(apply(x[0, 0], y[k, i]).order(k, i), apply(x[0, 0], y[..., None]))
    assert_close(apply(3, x[i]).order(i), apply(3, x))
    assert_close(apply(x[i], 3).order(i), apply(x, 3))


def test_any_function_batches():
    x, y = torch.randn(2, 3, 4, 4), torch.randn(5, 4)
    i, j = dims()
    functions = [
        lambda a, b: a @ b,
        lambda a, b: torch.cat([a.flatten(), b]),
        lambda a, b: torch.einsum("cij,j->ic", a, b),
        lambda a, b: F.layer_norm(a, (4,), weight=b),
        lambda a, b: a.masked_fill(a > b, b[0]),
        lambda a, b: a.clamp(min=b).view(-1),
        lambda a, b: F.gelu(torch.lerp(a, b, 0.25)),
        lambda a, b: torch.linalg.det(a) + b.sum(),
        lambda a, b: F.mse_loss(a, a * b),
        lambda a, b: gru(a[0], b[None])[0],
        lambda a, b: nn.Sequential(conv, nn.ReLU(), nn.Flatten(0), linear)(a) + b,
    ]
    conv, linear, gru = nn.Conv2d(3, 2, 3), nn.Linear(8, 4), nn.GRU(4, 4)
    for function in functions:
        expected = torch.stack([torch.stack([function(a, b) for b in y]) for a in x])
        assert_close(function(x[i], y[j]).order(i, j), expected)
    noise = F.dropout(torch.ones(2, 64)[i]).order(i)
    assert not noise[0].equal(noise[1])


def test_quantizers_batch():
    x, scale, zero = torch.randn(2, 3, 4), torch.rand(4) + 0.1, torch.zeros(4, dtype=torch.int32)
    i, j, k = dims()
    per_channel = torch.fake_quantize_per_channel_affine
    expected = per_channel(x, scale, zero, 2, -8, 7)
    assert_close(per_channel(x[i], scale, zero, 1, -8, 7).order(i), expected)
    assert_close(per_channel(x[i, j, k], scale, zero, k, -8, 7).order(i, j, k), expected)
    for config in (torch.ao.quantization.get_default_qat_qconfig(version=v) for v in (0, 1)):
        quantizer = config.activation()
        quantizer(x)
        quantizer.disable_observer()
        assert_close(quantizer(x[i, j, k]).order(i, j, k), quantizer(x))


def test_multiply_then_sum_never_builds_the_product():
    a, b, c = torch.randn(3, 32, 32).unbind()
    i, j, k, m = dims()
    half = torch.tensor(0.5)
    with LargestTensor() as largest:
        cases = [
            ((a[i, k] * b[k, j]).sum(k).order(i, j), a @ b),
            (torch.sum(2 * torch.mul(a[i, k], b[k, j]) / 4, dim=k).order(i, j), a @ b / 2),
            ((a[i, k] * b[k, j] * half).mean(k).order(i, j), a @ b / 64),
            ((a[i, k] * c[m, j] * b[k, m]).sum((k, m)).order(i, j), a @ b @ c),
            ((a[i] * b[j]).sum().order(i, j), a @ b.T),
            ((a[i] * b[j]).sum(0, keepdim=True).order(i, j), (a @ b.T)[..., None]),
            ((a[i, k] * b[k]).sum(k).order(i), a @ b),
            ((a[i, k] * b[k, j]).sum((i, k)).order(j), (a @ b).sum(0)),
            ((a[i, k] * (k <= j)).sum(k).order(i, j), a.cumsum(1)),
        ]
        product = a[i, k] * b[k, j]
        assert (product.shape, product.dtype) == ((), a.dtype) and same_dims(product, i, k, j)
    assert largest.bytes <= 3 * a.nbytes
    for actual, expected in cases:
        assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    assert_close(product.order(i, k, j), a[..., None] * b)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int64, torch.float16])
def test_products_keep_pytorchs_dtypes(dtype, monkeypatch):
    monkeypatch.setattr("qtensor._labels.product._BLOCK", 50)
    a = torch.randint(-20, 20, (4, 9)).to(dtype)
    i, j, k = dims()
    full = a[:, None] * a
    for axis, dim in ((0, i), (2, k)):
        for options in ({}, {"dtype": torch.float64}):
            actual = (a[i, k] * a[j, k]).sum(dim, **options)
            rest = [other for other in (i, j, k) if other is not dim]
            assert_close(actual.order(*rest), full.sum(axis, **options))
    assert_close((a[i, k] * a[j, k] * 0.5).sum(k).order(i, j), (full * 0.5).sum(2))
    chain = a[i, k] * (a[j, k] * torch.ones(9)[k])
    assert_close(chain.order(i, j, k), a[:, None] * a.float())


def test_a_float16_sum_does_not_overflow_before_it_is_scaled():
    x = torch.full((2, 4096), 8, dtype=torch.float16)
    i, j, k = dims()
    for result in ((x[i, k] * x[j, k]).mean(k), (x[i, k] * x[j, k] / 4096).sum(k)):
        assert_close(result.order(i, j), (x[:, None] * x).mean(2))


def test_a_product_has_the_values_from_when_it_was_made():
    a, b = torch.randn(2, 3), torch.randn(4)
    i, j, k = dims()
    expected = a[..., None] * b
    product = a[i, j] * b[k]
    a[i, j] = 0
    b[k].add_(1)
    assert_close(product.order(i, j, k), expected)
    a = torch.ones(2, 3)
    for write in (b.add_, b.data.add_, b.numpy().__iadd__):
        product, expected = a[i, j] * b[k] * b[k], a[..., None] * b * b
        write(1)
        assert_close(product.sum(j).order(i, k), expected.sum(1))
    with torch.inference_mode():
        c = torch.ones(4)
        product = c[k] * a[i, j]
        c.zero_()
        assert_close(product.sum(k).order(i, j), torch.full((2, 3), 4.0))


def test_a_product_has_the_grad_mode_from_when_it_was_made():
    a = torch.randn(2, 3, requires_grad=True)
    i, j, k = dims()
    t, u = a[i, j], a[k, j]
    with torch.no_grad():
        frozen = t * u
    live = t * u
    assert not frozen.sum(j).requires_grad and not (frozen * 2).requires_grad
    with torch.no_grad():
        assert not live.sum(j).requires_grad
        live.exp()
    assert live.requires_grad


def test_gradients():
    def function(a, b, table):
        i, j, k, half, n = dims(sizes=[None, None, None, 2, 3])
        scores = (a[i, k] * b[k, (half, j)] * 0.5).sum(k).softmax(j)
        mixed = F.linear(table[n + half], a) * scores
        out = torch.zeros(3, 3, 2, dtype=a.dtype)
        out[n, :, j] = mixed.sum((i, half))
        return out, a[n, n + 1].order(n)

    shapes = [(3, 4), (4, 4), (4, 4)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_the_arguments_of_a_dim_list():
    x, (i, j) = torch.randn(2, 3, 4), dims(2)
    assert x[qt.DimList()].ndim == 0
    assert x[qt.DimList(2)].shape == (4,)
    assert same_dims(x[qt.DimList([i, j])], i, j)
    sized = qt.DimList([2, None], name="b")
    assert (repr(x[sized].dims), sized.size(), sized[1].size) == ("(b0, b1)", 2, 3)
    assert not qt.Dim("open", -1).is_bound
    with pytest.raises(DimensionBindError):
        x[qt.DimList([3, 3])]
    with pytest.raises(TypeError, match="write name='batch'"):
        qt.DimList("batch")


def test_the_functions_beside_dims():
    x, (i, j, k, flat) = torch.randn(3, 4), dims(4)
    assert_close(qt.softmax(x[i, k], dim=i).order(i, k), x.softmax(0))
    assert_close(qt.softmax(x, 1), x.softmax(1))
    assert_close(qt.dot(x[i, k], x[j, k], k).order(i, j), x @ x.T)
    assert_close(qt.index(x, (1, 0), flat).order(flat), x.T.flatten())


def test_dims_are_freed_by_their_counts():
    gc.disable()
    try:
        i, j = dims()
        t = F.linear(torch.randn(2, 3, 4)[i, j], torch.randn(5, 4)) * i
        references = [weakref.ref(i), weakref.ref(i._labels[0]), weakref.ref(j)]
        del i, j
        # A tensor still knows a dim that nobody else holds.
        assert repr(t.dims) == "(i, j)" and t.dims[0] is t.dims[0]
        assert t.order(*t.dims).shape == (2, 3, 5)
        del t
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()
