"""Named tensors, run eagerly and compared with positional PyTorch."""

import copy
import io

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import qtensor as qt
from qtensor import named
from support.dim_programs import Function
from support.named_cases import FAMILIES, assert_matches, make_inputs, run, with_names

CASES = {key: case for family in FAMILIES.values() for key, case in family.items()}
# PyTorch has no derivative for this op.
NO_GRADIENT = {"__floordiv__"}


@pytest.fixture
def x():
    return named.randn(2, 3, 4, names=("a", "b", "c"))


def gradients(results, inputs):
    total = sum(result.sin().sum() for result in results if result.requires_grad)
    leaves = [own for own in inputs.values() if own.requires_grad]
    return torch.autograd.grad(total, leaves, materialize_grads=True) if total != 0 else None


@pytest.mark.parametrize("key", CASES)
def test_values_and_gradients_in_any_axis_order(key):
    function, positional, names = CASES[key]
    inputs = make_inputs()
    for own in inputs.values():
        own.requires_grad_(own.is_floating_point() and key not in NO_GRADIENT)
    expected = run(positional, inputs)
    wanted = gradients(expected, inputs)
    for seed in (None, 1, 2):
        actual = run(function, with_names(inputs, seed))
        for own, twin in zip(actual, expected, strict=True):
            assert_matches(own, twin, names, ordered=seed is None)
        torch.testing.assert_close(gradients([own.values for own in actual], inputs), wanted)


@pytest.mark.parametrize("family", FAMILIES)
def test_another_device(family):
    inputs = with_names({key: own.to("meta") for key, own in make_inputs().items()})
    for key, (function, _, names) in FAMILIES[family].items():
        if key not in ("cpu", "constructors"):
            for result in run(function, inputs):
                assert (result.device.type, result.dims) == ("meta", tuple(names)), key


def test_attributes(x):
    assert x.dims == ("a", "b", "c") and x.vshape == (2, 3, 4) and x.size(dim="b") == 3
    assert list(x.shape.items()) == [("a", 2), ("b", 3), ("c", 4)]
    assert x.assert_size(c=4, a=2) is x
    assert qt.NamedTensor(x.values, ["d", "e", "f"]).values is x.values
    assert repr(x).startswith("NamedTensor([a: 2, b: 3, c: 4],\ntensor(")
    assert (x.half().dtype, x.to(x.double()).dtype) == (torch.float16, torch.float64)


def test_forwarded_methods(x):
    for method in ("dim", "is_contiguous", "storage_offset", "stride", "tolist", "type", "numel"):
        assert getattr(x, method)() == getattr(x.values, method)()
    assert not x.transpose("a").is_contiguous() and not x.is_pinned()
    assert np.array_equal(x.numpy(), x.values.numpy()) and len(x.storage()) == 24
    assert x.max().item() == float(x.max()) == x.values.max().item()
    assert (x == x).all() and type((x > 0).any()) is torch.Tensor
    assert x.max() > x.min() and not (x != x).any()


def test_in_place_methods_return_the_tensor(x):
    assert x.random_(5) is x and x.sub_(1) is x and x.masked_fill_(x > 2, 0) is x
    assert set(x.values.unique().tolist()) <= {-1, 0, 1, 2}


def test_dir_lists_what_is_supported(x):
    assert {"dot", "merge", "sub_", "unique", "is_contiguous"} <= set(dir(x))
    assert {"dot", "randn", "softmax", "nn"} <= set(dir(named))
    assert "view" not in dir(x) and not hasattr(x, "view")
    for owner in (x, named):
        with pytest.raises(NotImplementedError, match="'view'"):
            owner.view(-1)


@pytest.mark.parametrize(
    ("make", "args"),
    [
        *[(make, (2, 3)) for make in ("ones", "zeros", "rand", "randn")],
        ("randint", (9, (2, 3))),
        ("full", ((2, 3), 7)),
        ("tensor", ([[1, 2, 3], [4, 5, 6]],)),
    ],
)
def test_constructors(make, args):
    actual = getattr(named, make)(*args, names=("a", "b"), dtype=torch.float64)
    torch.manual_seed(0)
    assert_matches(actual, getattr(torch, make)(*args, dtype=torch.float64), "ab")
    assert named.empty(2, 3, names=("a", "b")).shape == actual.shape


def test_numpy_scalars_and_torch_scalars(x):
    assert_matches(np.float32(2) * x - torch.tensor(1.0), 2 * x.values - 1, "abc")
    assert_matches(torch.tensor(1.0) / x, 1 / x.values, "abc")


def test_axes_may_be_called_like_parameters(x):
    parts = x.split("c", ("dim", "names"), dim=2, names=2).assert_size(dim=2)
    assert parts.merge(dim=("dim", "names"), name="c").equal(x)
    assert x.split(dim="c", names=("d", "e"), e=4).shape == {"a": 2, "b": 3, "d": 1, "e": 4}
    assert x.renorm(2, dim="b", maxnorm=1).equal(x.renorm(2, "b", 1))


def test_equal(x):
    assert x.equal(x.transpose("a")) and named.equal(x, x.clone())
    assert not any(map(x.equal, [x + 1, x.rename("a", "d"), x.narrow("a", 0, 1), x.sum("a")]))


@pytest.mark.parametrize("step", [None, 1, 3, -1, -2])
def test_slices_are_pythons(step):
    bounds = [None, -9, -2, 0, 1, 4, 9]
    for entry in [slice(start, stop, step) for start in bounds for stop in bounds]:
        x, expected = named.arange(5, names="a"), list(range(5))
        assert x[{"a": entry}].tolist() == expected[entry]
        expected[entry] = values = list(range(10, 10 + len(expected[entry])))
        x[{"a": entry}] = named.tensor(values, "a", dtype=torch.int64)
        assert x.tolist() == expected


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8])
def test_selecting_and_assigning_by_mask(x, dtype):
    mask = (named.rand(4, 2, names=("c", "a")) < 0.5).to(dtype)
    full, before = mask.values.bool().T[:, None].expand(2, 3, 4), x.values.clone()
    assert_matches(x[mask], before[full], ["on"])
    assert_matches(x.masked_select(mask, "e"), before[full], "e")
    source = named.randn(4, 3, 2, names=("c", "b", "a"))
    expected = before.masked_scatter(full, source.values.permute(2, 1, 0))
    assert_matches(x.masked_scatter(mask, source), expected, "abc")
    x[mask] = x[mask] * 2
    assert_matches(x, torch.where(full, before * 2, before), "abc")


def test_nonzero_and_unique():
    x = named.tensor([[0, 2, 0], [1, 2, 1]], ("a", "b"))
    assert_matches(x.nonzero(), x.values.nonzero(), ["elements", "inputdims"])
    assert_matches(x.unique(), torch.tensor([0, 1, 2]), ["unique"])
    values, inverse, counts = x.unique(return_inverse=True, return_counts=True)
    assert_matches(values[{"unique": inverse}], x.values, ["aIndices", "bIndices"])
    assert_matches(counts, torch.tensor([2, 2, 2]), ["unique"])
    columns, inverse = named.unique(x, "b", ("u", "b"), return_inverse=True)
    assert columns.shape == {"a": 2, "u": 2} and columns[{"u": inverse}].equal(x)


def test_masked_axes_stay_hidden(x):
    hidden, other = x.mask_to("a"), named.randn(4, 5, names=("c", "d"))
    assert hidden.shape == {"b": 3, "c": 4} and hidden.dims == x.dims
    results = [
        hidden.transpose("b"),
        hidden.split("c", ("d", "e"), d=2),
        hidden.merge(("b", "c"), "d"),
        hidden.argmax(),
        other + hidden,
        (other * hidden).sum("c"),
        other.dot("c", hidden),
        named.stack([x, hidden], "e"),
        hidden.op(torch.exp),
    ]
    for result in results:
        assert "a" in result.dims and "a" not in result.shape
        assert result.mask_to("").size("a") == 2
    assert qt.NamedTensor(x.values, x.dims, mask=2).shape == x.mask_to("b").shape == {"c": 4}


def test_backward_takes_a_named_gradient(x):
    gradient = named.randn(4, 3, 2, names=("c", "b", "a"))
    (x.requires_grad_() * 2).backward(gradient)
    assert x.grad.equal(gradient * 2)


def test_copying_and_saving(x):
    original, file = (x * named.randn(5, names="d")).mask_to("a"), io.BytesIO()
    torch.save(original, file)
    file.seek(0)
    for twin in (copy.deepcopy(original), torch.load(file)):
        assert twin.equal(original) and twin.shape == original.shape
        assert twin.values.data_ptr() != original.values.data_ptr()


class LargestResult(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.elements = max(self.elements, result.numel())
        return result


def test_summing_a_product_does_not_build_it():
    a = named.randn(20, 30, names=("i", "k"), requires_grad=True)
    b, scale = named.randn(30, 40, names=("k", "j")), named.randn(30, names="k")
    with LargestResult() as largest:
        product = a.mul(b) * scale / 2
        assert product.shape == {"i": 20, "k": 30, "j": 40} and product.dtype == torch.float32
        product.sum("k").sum().backward()
        mean = product.mean(("k", "i"))
    assert largest.elements == 30 * 40
    assert_matches(mean, (a.values * scale.values @ b.values).mean(0) / 60, "j")


def test_narrow_integers_are_summed_over_a_name_of_one_operand():
    a, b = (torch.randint(-128, 128, (n, 4), dtype=torch.int8) for n in (2, 3))
    result = qt.NamedTensor(a, ("i", "k")).dot(("i", "k"), qt.NamedTensor(b, ("j", "k")))
    assert_matches(result, (a.long() @ b.long().T).sum(0).to(torch.int8), "j")


def test_names_may_have_underscores():
    x = named.randn(2, 3, 4, names=("_all", "seq_len", "d_model"))
    assert x.split("d_model", ("n_head", "d_k"), n_head=2).dims[2:] == ("n_head", "d_k")
    assert x.mask_to("_all").argmax().values.equal(x.values.flatten(1).argmax(1))


def test_a_product_is_that_of_the_time_of_the_multiplication():
    a, b = named.randn(2, 3, names=("i", "k")), named.randn(3, names="k", requires_grad=True)
    expected, scale = a.values * b.values.detach(), torch.tensor(1.0)
    with torch.no_grad():
        product = a * b * scale
    a.values.numpy()[:] = 0
    b.values.data.zero_()
    scale.zero_()
    assert not product.sum("k").requires_grad
    assert_matches(product, expected, "ik")
    assert_matches(product.add_(1).sum("k"), (expected + 1).sum(1), "i")


def test_a_long_chain_of_products():
    x, decay = named.ones(2, 3, names=("a", "b")), named.full((3,), 0.999, names="b")
    for _ in range(500):
        x = x * decay
    assert_matches(x.sum("b"), torch.full((2,), 3 * 0.999**500), "a", rtol=1e-4, atol=0)


def test_type_as_and_assert_match(x):
    other = named.zeros(5, names="a", dtype=torch.float64)
    assert_matches(x.type_as(other), x.values.double(), "abc")
    assert x.type_as(torch.ones(7).half()).dtype == torch.float16
    named.assert_match(x, x.transpose("a"))
    with pytest.raises(named.AxisError, match="'a' has sizes 2 and 5"):
        named.assert_match(x, other)


def test_op2_pairs_no_axes_of_unlike_names():
    x, slopes = named.randn(3, 3, names=("batch", "class")), named.randn(3, names="batch")
    with pytest.raises(RuntimeError, match="prelu"):
        x.op2(slopes, torch.prelu)


@pytest.mark.parametrize("route", ["eager", "live", "exported"])
def test_op2_passes_the_operands_of_a_contraction_as_they_are(route):
    weight, vector = named.randn(3, 3, names=("f", "o")), named.randn(3, names="f")

    def model(x):
        x = qt.NamedTensor(x, ("b", "f"))
        return (
            x.op2(weight, torch.matmul, o="f").transpose("b").values,
            x.op2(weight, lambda a, b: a @ b, hidden="f").sum("hidden").values,
            x.reduce2(vector, torch.mv, "f").values,
            x.op2(vector, torch.add).values,
        )

    x, w, v = torch.randn(3, 3), weight.values, vector.values
    if route != "eager":
        source = model if route == "live" else torch.export.export(Function(model), (-x,))
        model = qt.compile(source, (-x,), target="reference")
    torch.testing.assert_close(model(x), ((x @ w).T, (x @ w).sum(1), x @ v, x + v))
