"""Each method of named tensors beside its positional twin, to run eagerly and compiled."""

import random
from types import SimpleNamespace

import torch
import torch.nn.functional as F

import qtensor as qt
from qtensor import named

SIZES = {"a": 3, "b": 4, "c": 6, "d": 2, "p": 2, "q": 2, "r": 3}
# The axes of each input, one letter for each.
AXES = {"x": "abc", "z": "abc", "y": "cd", "v": "b", "s": "", "u": "ap", "i": "p", "j": "qp"}
AXES |= {"g": "rca", "m": "ca"}


def make_inputs():
    """Positional inputs: `i`, `j` and `g` hold distinct positions of "b", and `m` is a mask."""
    inputs = {key: torch.rand([SIZES[n] for n in axes]) + 0.1 for key, axes in AXES.items()}
    inputs["i"] = torch.tensor([3, 1], dtype=torch.int32)
    inputs["j"] = torch.tensor([[2, 0], [3, 1]], dtype=torch.int32)
    inputs["g"] = torch.rand(4, 6, 3).argsort(0)[:3].int()
    inputs["m"] = (torch.rand(6, 3) < 0.5).byte()
    return inputs


def shuffled(x, seed):
    return x.transpose(*random.Random(seed).sample(x.dims, len(x.dims)))


def with_names(inputs, seed=None):
    """With a seed, the axes of each come in a random order."""
    result = {key: qt.NamedTensor(x, tuple(AXES[key])) for key, x in inputs.items()}
    return result if seed is None else {k: shuffled(x, f"{seed}{k}") for k, x in result.items()}


def run(function, inputs):
    """Returns the results of one side of a case, as a list."""
    # The compiler needs to know that indices lie within their axis.
    clamped = {key: inputs[key].clamp(0, 3).long() for key in "ijg"}
    result = function(SimpleNamespace(**inputs | clamped))
    return list(result) if isinstance(result, tuple) else [result]


def assert_matches(actual, expected, names, ordered=True, where="", **tolerance):
    """Checks that a named tensor is `expected`, whose axes are `names`."""
    arrange = tuple if ordered else sorted
    assert arrange(actual.dims) == arrange(names), where
    values = actual.values.permute([actual.dims.index(name) for name in names])
    torch.testing.assert_close(values, expected, msg=lambda text: f"{where}: {text}", **tolerance)


def _same(method, *args):
    return lambda t: getattr(t.x * 0.9, method)(*args), lambda t: getattr(t.x * 0.9, method)(*args)


def _binary(method):
    """Both operands are rounded, so that some elements are equal."""
    return (
        lambda t: getattr((t.x * 3).ceil(), method)((t.y * 3).ceil()),
        lambda t: getattr((t.x * 3).ceil()[..., None], method)((t.y * 3).ceil()),
    )


def _along(method, dim, axis):
    return lambda t: getattr(t.x, method)(dim), lambda t: getattr(t.x, method)(axis)


def _written(write, positional_write):
    """A case that writes to a copy of `x`."""

    def side(function):
        def call(t):
            copy = t.x.clone()
            function(copy, t)
            return copy

        return call

    return side(write), side(positional_write), "abc"


def _assigned(place, positional_place):
    """A case that assigns. Each side gives an index and a value."""
    return _written(
        lambda x, t: x.__setitem__(*place(t)), lambda x, t: x.__setitem__(*positional_place(t))
    )


def _mask(t):
    return t.m.bool().T[:, None]


def _index(t):
    return t.g.permute(2, 0, 1)


_ROUNDING = "ceil floor frac round sign trunc"
_IN_PLACE = f"abs acos asin atan cos cosh exp log rsqrt sigmoid sin sinh sqrt tan tanh {_ROUNDING}"
_UNARY = f"{_IN_PLACE} erf expm1 log1p neg reciprocal relu square"
_CONVERSIONS = "bool byte char short int long float cpu clone contiguous detach"
_BINARY = "add sub mul div pow eq ne lt le gt ge maximum minimum logical_and"
_OPERATORS = "add sub mul truediv floordiv pow eq ne lt le gt ge"
_REFLECTED = "radd rsub rmul rtruediv rpow"
ALL = slice(None)

ELEMENTWISE = {
    **{f: (*_same(f), "abc") for f in f"{_UNARY} {_CONVERSIONS} __neg__ __abs__".split()},
    **{f"{f}_": (*_same(f"{f}_"), "abc") for f in _IN_PLACE.split()},
    **{f"{f} scalar": (*_same(f, 0.5), "abc") for f in ["pow", "fmod", "clamp", "sub", "fill_"]},
    **{f"{f}_ scalar": (*_same(f"{f}_", 0.5), "abc") for f in ["pow", "fmod", "clamp", "sub"]},
    **{f: (*_binary(f), "abcd") for f in _BINARY.split()},
    **{f"__{f}__": (*_binary(f"__{f}__"), "abcd") for f in _OPERATORS.split()},
    **{f"__{f}__": (*_same(f"__{f}__", 2.0), "abc") for f in _REFLECTED.split()},
    **{
        f: (
            lambda t, f=f: getattr(t.g - 2, f)(t.i + 1),
            lambda t, f=f: getattr(t.g[..., None] - 2, f)(t.i + 1),
            "rcap",
        )
        for f in ["fmod", "remainder", "__mod__"]
    },
    "to": (*_same("to", torch.int32), "abc"),
    "left names first": (lambda t: t.y - t.v, lambda t: t.y[..., None] - t.v, "cdb"),
    "no axes": (lambda t: t.s * t.x + t.s, lambda t: t.s * t.x + t.s, "abc"),
    "keywords": (
        lambda t: t.x.add(t.v, alpha=2).clamp(max=t.z * 2),
        lambda t: (t.x + 2 * t.v[:, None]).clamp(max=t.z * 2),
        "abc",
    ),
    "logic": (
        lambda t: ~(t.x > 0.5) & (t.z > 0.5) | (t.v > 0.9),
        lambda t: ~(t.x > 0.5) & (t.z > 0.5) | (t.v > 0.9)[:, None],
        "abc",
    ),
    "where": (
        lambda t: named.where(t.m, t.v, 2.0),
        lambda t: torch.where(t.m.bool()[..., None], t.v, 2.0),
        "cab",
    ),
    "function form": (lambda t: named.sub(named.exp(t.x), t.z), lambda t: t.x.exp() - t.z, "abc"),
}

REDUCTIONS = {
    **{f: (*_along(f, "b", 1), "ac") for f in ["sum", "mean", "prod", "std", "logsumexp"]},
    **{f: (*_along(f, "b", 1), "ac") for f in ["argmax", "argmin", "max", "min", "median"]},
    **{f: (*_along(f, "b", 1), "abc") for f in ["softmax", "log_softmax", "cumsum", "cumprod"]},
    **{f: (*_along(f, "b", 1), "abc") for f in ["sort", "argsort"]},
    **{
        f"{f} of two": (*_along(f, ("c", "a"), (0, 2)), "b")
        for f in ["sum", "mean", "std", "var", "logsumexp", "amax", "amin"]
    },
    **{f"{f} of all": (*_same(f), "") for f in ["sum", "mean", "prod", "std", "max", "median"]},
    "prod of two": (lambda t: t.x.prod(["a", "b"]), lambda t: t.x.flatten(0, 1).prod(0), "c"),
    "logsumexp of all": (lambda t: t.x.logsumexp(), lambda t: t.x.exp().sum().log(), ""),
    "argmax of all": (lambda t: t.v.argmax(), lambda t: t.v.argmax(), ""),
    "sum of none": (lambda t: t.x.sum(()), lambda t: t.x, "abc"),
    "sum of a scalar": (lambda t: t.s.sum(), lambda t: t.s, ""),
    "keepdim": (lambda t: t.x.sum(dim="b", keepdim=True), lambda t: t.x.sum(1, True), "abc"),
    "biased std": (lambda t: t.x.std("a", False), lambda t: t.x.std(0, False), "bc"),
    "any": (lambda t: (t.x > 1).any("c"), lambda t: (t.x > 1).any(2), "ab"),
    "all": (lambda t: (t.x > 0.2).all("c"), lambda t: (t.x > 0.2).all(2), "ab"),
    "descending": (lambda t: t.x.sort("c", True), lambda t: t.x.sort(2, True), "abc"),
    "topk": (lambda t: t.x.topk("b", 2, False), lambda t: t.x.topk(2, 1, False), "abc"),
    "renorm": (lambda t: t.x.renorm(2, "b", 2.5), lambda t: t.x.renorm(2, 1, 2.5), "abc"),
    "tril": (lambda t: t.x.tril(1, ("b", "c")), lambda t: t.x.tril(1), "abc"),
    "triu": (
        lambda t: t.x.triu(dim=("c", "a")),
        lambda t: t.x.permute(1, 2, 0).triu().permute(2, 0, 1),
        "abc",
    ),
    "dot": (lambda t: t.x.dot("c", t.y), lambda t: t.x @ t.y, "abd"),
    "batched dot": (lambda t: t.x.dot(t.z, dim="b"), lambda t: (t.x * t.z).sum(1), "ac"),
    "one-sided dot": (lambda t: t.x.dot(("a", "c"), t.y), lambda t: t.x.sum(0) @ t.y, "bd"),
    "outer dot": (lambda t: t.v.dot((), t.y), lambda t: t.v[:, None, None] * t.y, "bcd"),
    "lone dot": (lambda t: named.dot("b", t.x), lambda t: t.x.sum(1), "ac"),
    "dot of three": (
        lambda t: named.dot(("b", "c"), t.y, t.x, t.v),
        lambda t: torch.einsum("cd,abc,b->da", t.y, t.x, t.v),
        "da",
    ),
    "product summed": (lambda t: (t.x * t.y).sum("c"), lambda t: t.x @ t.y, "abd"),
    "chain summed": (
        lambda t: (2 * (t.v * (t.x * t.y)) * t.s / t.x.size("c") ** 0.5).sum(("c", "a")),
        lambda t: torch.einsum("b,abc,cd->bd", t.v, t.x, t.y) * t.s * 2 / 6**0.5,
        "bd",
    ),
    "batch axes": (
        lambda t: t.x.transpose("b", "c").mask_to("a").sum(),
        lambda t: t.x.sum((1, 2)),
        "a",
    ),
}

MOVEMENT = {
    "transpose": (lambda t: t.x.transpose("b", "a"), lambda t: t.x.permute(2, 1, 0), "cba"),
    "rename": (lambda t: t.x.rename("b", "e"), lambda t: t.x, "aec"),
    "rename to meet": (
        lambda t: t.u.rename("p", "d") + t.y,
        lambda t: t.u[..., None] + t.y.T,
        "adc",
    ),
    "split": (lambda t: t.x.split("c", ("e", "f"), f=3), lambda t: t.x.view(3, 4, 2, 3), "abef"),
    "merge": (
        lambda t: t.x.merge(("c", "a"), "e"),
        lambda t: t.x.permute(2, 0, 1).flatten(0, 1),
        "eb",
    ),
    "stack method": (lambda t: t.x.stack(("b", "c"), "b"), lambda t: t.x.flatten(1), "ab"),
    "squeeze": (lambda t: t.x.narrow("b", 2, 1).squeeze("b"), lambda t: t.x[:, 2], "ac"),
    "squeeze all": (lambda t: t.x.narrow("b", 2, 1).squeeze(), lambda t: t.x[:, 2], "ac"),
    "get": (lambda t: t.x.get("b", -1), lambda t: t.x[:, -1], "ac"),
    "narrow": (lambda t: t.x.narrow("c", 2, 3), lambda t: t.x[..., 2:5], "abc"),
    "chunk": (lambda t: t.x.chunk(2, dim="a"), lambda t: (t.x[:2], t.x[2:]), "abc"),
    "unbind": (*_along("unbind", "b", 1), "ac"),
    "dict": (
        lambda t: t.x[{"c": slice(1, None, 2), "a": 1, "b": slice(-1)}],
        lambda t: t.x[1, :-1, 1::2],
        "bc",
    ),
    "backwards": (lambda t: t.x[{"c": slice(4, None, -3)}], lambda t: t.x[..., [4, 1]], "abc"),
    "index_select": (lambda t: t.x.index_select("b", t.j), lambda t: t.x[:, t.j], "aqpc"),
    "look-up": (lambda t: t.x[{"b": t.i, "a": 0}], lambda t: t.x[0, t.i], "pc"),
    "scalar look-up": (lambda t: t.x[{"b": t.i.get("p", 0)}], lambda t: t.x[:, 3], "ac"),
    "gather": (lambda t: t.x.gather("b", t.g, "r"), lambda t: t.x.gather(1, _index(t)), "arc"),
    "broadcast gather": (
        lambda t: t.x.gather("b", t.i.rename("p", "b"), "b"),
        lambda t: t.x[:, t.i],
        "abc",
    ),
    "stack": (lambda t: named.stack([t.x, t.z], "e"), lambda t: torch.stack([t.x, t.z]), "eabc"),
    "cat": (
        lambda t: named.cat([t.x, t.z.narrow("b", 0, 1)], "b"),
        lambda t: torch.cat([t.x, t.z[:, :1]], 1),
        "abc",
    ),
    "cat of two names": (
        lambda t: named.cat([t.u, t.x.get("b", 0)], ("p", "c"), name="e"),
        lambda t: torch.cat([t.u, t.x[:, 0]], 1),
        "ae",
    ),
    "op": (
        lambda t: t.x.op(F.softmax, torch.cumsum, dim="b", e="b", b="c"),
        lambda t: t.x.softmax(1).cumsum(1),
        "aeb",
    ),
    "op that ties axes": (
        lambda t: t.j.op(lambda j: j + j.T),
        lambda t: t.j + t.j.T,
        "qp",
    ),
    "reduce": (lambda t: t.x.reduce(torch.amax, "b", dim="b"), lambda t: t.x.amax(1), "ac"),
    "augment": (
        lambda t: t.x.augment(lambda x: torch.stack([x, -x], -1), "e"),
        lambda t: torch.stack([t.x, -t.x], -1),
        "abce",
    ),
    "op2": (lambda t: t.x.op2(t.y, torch.sub), lambda t: t.x[..., None] - t.y, "abcd"),
    "reduce2": (
        lambda t: t.x.reduce2(t.y, lambda x, y, dim: (x - y).amax(dim), "c", dim="c"),
        lambda t: (t.x[..., None] - t.y).amax(2),
        "abd",
    ),
    "constant": (
        lambda t: named.tensor([1.0, 2, 3, 4], "b", device=t.v.device).add_(t.v),
        lambda t: t.v + torch.arange(1, 5),
        "b",
    ),
    "constructors": (
        lambda t: t.v + named.arange(3, names="a") + named.ones(t.v.size("b"), names="b"),
        lambda t: t.v[:, None] + torch.arange(3) + 1,
        "ba",
    ),
}

WRITES = {
    "copy_": _written(lambda x, t: x.copy_(t.v), lambda x, t: x.copy_(t.v[:, None])),
    "sub_": _written(lambda x, t: x.sub_(t.z).add_(t.v), lambda x, t: x.sub_(t.z - t.v[:, None])),
    "masked_fill_": _written(
        lambda x, t: x.masked_fill_(t.m, 7), lambda x, t: x.masked_fill_(_mask(t), 7)
    ),
    "masked_fill": (
        lambda t: t.x.masked_fill(t.m > 0, 7) + t.x,
        lambda t: t.x.masked_fill(_mask(t), 7) + t.x,
        "abc",
    ),
    "masked_scatter": (
        lambda t: t.v.masked_scatter(t.v > 0.5, t.y.merge(("c", "d"), "on")),
        lambda t: t.v.masked_scatter(t.v > 0.5, t.y),
        "b",
    ),
    "index_fill_": _written(
        lambda x, t: x.index_fill_("b", t.i, 7), lambda x, t: x.index_fill_(1, t.i, 7)
    ),
    "index_copy_": _written(
        lambda x, t: x.index_copy_("b", t.j, t.u),
        lambda x, t: x.__setitem__((ALL, t.j), t.u[:, None, :, None]),
    ),
    "scatter_": _written(
        lambda x, t: x.scatter_("b", t.g, t.z.narrow("b", 0, 3).rename("b", "r"), "r"),
        lambda x, t: x.scatter_(1, _index(t), t.z[:, :3]),
    ),
    "scatter of a number": (
        lambda t: t.x.scatter("b", t.g, 7.0, "r"),
        lambda t: t.x.scatter(1, _index(t), 7.0),
        "abc",
    ),
    "assign a number": _assigned(
        lambda t: ({"c": slice(1, None, 2), "a": 0}, 7), lambda t: ((0, ALL, slice(1, None, 2)), 7)
    ),
    "assign a tensor": _assigned(lambda t: ({"c": 2}, t.v), lambda t: ((ALL, ALL, 2), t.v)),
    "assign backwards": _assigned(
        lambda t: ({"b": slice(None, None, -1)}, t.z), lambda t: (ALL, t.z.flip(1))
    ),
    "assign at indices": _assigned(
        lambda t: ({"b": t.i, "c": 1}, t.u), lambda t: ((ALL, t.i, 1), t.u)
    ),
    "assign at two indices": _assigned(
        lambda t: ({"b": t.i, "c": t.i.rename("p", "q")}, 7),
        lambda t: ((ALL, t.i[:, None], t.i), 7),
    ),
    "assign a number by mask": _assigned(
        lambda t: (t.m, 7), lambda t: (_mask(t).expand(3, 4, 6), 7)
    ),
    "assign a tensor by mask": _written(
        lambda x, t: x.__setitem__(t.m, t.z), lambda x, t: x.copy_(t.z.where(_mask(t), t.x))
    ),
    "through transpose and rename": _written(
        lambda x, t: x.transpose("a").rename("b", "e").get("e", 1).fill_(7),
        lambda x, t: x[:, 1].fill_(7),
    ),
    "through split": _written(
        lambda x, t: x.split("c", ("e", "f"), e=2).get("f", 1).mul_(t.v),
        lambda x, t: x[..., 1::3].mul_(t.v[:, None]),
    ),
    "through narrow": _written(
        lambda x, t: x.narrow("b", 2, 2).neg_(), lambda x, t: x[:, 2:].neg_()
    ),
    "through values": _written(lambda x, t: x.values.mul_(2), lambda x, t: x.mul_(2)),
    "a view sees a write": (
        lambda t: ((x := t.x.clone()).transpose("a"), x.add_(7))[0],
        lambda t: t.x.permute(1, 2, 0) + 7,
        "bca",
    ),
    "a product does not": (
        lambda t: ((x := t.x.clone()) * t.y, x.fill_(7))[0].sum("c"),
        lambda t: t.x @ t.y,
        "abd",
    ),
}

FAMILIES = {
    "elementwise": ELEMENTWISE,
    "reductions": REDUCTIONS,
    "movement": MOVEMENT,
    "writes": WRITES,
}
