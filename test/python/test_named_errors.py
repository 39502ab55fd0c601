"""A mistake with names gets a message that shows the axes of each operand."""

import pytest
import torch

import qtensor as qt
from qtensor import named

X, Y, V = "[a: 2, b: 3]", "[b: 4, c: 2]", "[d: 2]"
x = named.zeros(2, 3, names=("a", "b"))
y = named.zeros(4, 2, names=("b", "c"))
v = named.zeros(2, names="d")
hidden, index = x.mask_to("a"), v.long()

AXIS_ERRORS = {
    "name count": (lambda: qt.NamedTensor(x.values, "a"), "[2, 3] needs 2 names", "('a',)"),
    "repeated name": (lambda: named.ones(1, 1, names=("a", "a")), "'a' is repeated"),
    "malformed name": (lambda: named.ones(1, names="a,b"), "letters, digits", "'a,b'"),
    "no name": (lambda: named.ones(1, names=None), "letters, digits", "None"),
    "position": (lambda: x.sum(0), "underscores, but is 0"),
    "assert_size": (lambda: x.assert_size(b=4), "'b' should have size 4", X),
    "add": (lambda: x + y, "'b' has sizes 3 and 4", X, Y),
    "mul": (lambda: x * y, "'b' has sizes 3 and 4", X, Y),
    "longer product": (lambda: x * v * y, "'b' has sizes 3 and 4", X, Y),
    "size 1": (lambda: x - x.narrow("b", 0, 1), "'b' has sizes 3 and 1", X),
    "dot sizes": (lambda: x.dot("b", y), X, Y),
    "dot name": (lambda: x.dot("z", v), "no axis 'z'", X, V),
    "op2": (lambda: x.op2(y, torch.add), X, Y),
    "in place": (lambda: x.sub_(v), "'d' is not among", X, V),
    "copy sizes": (lambda: x.copy_(y.get("c", 0)), X, "[b: 4]"),
    "mask": (lambda: x[v > 0], X, V),
    "scatter source": (lambda: x.masked_scatter(x > 0, y), X, Y),
    "assignment": (lambda: x.__setitem__({"a": 0}, x), X, "[b: 3]"),
    "index_copy": (lambda: x.index_copy_("b", index, x), "'b' is not among ('a', 'd')"),
    "index sizes": (lambda: x.index_copy_("b", index, named.ones(3, names="d")), V, "[d: 3]"),
    "index names": (lambda: x[{"b": index.rename("d", "a")}], "both have 'a'", X, "[a: 2]"),
    "gather axis": (lambda: x.gather("b", index, "z"), "no axis 'z'", V),
    "gather names": (lambda: x.gather("a", y.long(), "c"), X, Y),
    "rename to a twin": (lambda: x.rename("a", "b"), "already has 'b'", X),
    "merge to a twin": (lambda: x.merge(["a"], "b"), "already has 'b'"),
    "transpose twice": (lambda: x.transpose("a", "a"), "'a' is repeated"),
    "split remainder": (lambda: x.split("b", ("c", "d"), c=2), "no multiple of 2", X),
    "split product": (lambda: x.split("b", ("c", "d"), c=2, d=2), "product is 4"),
    "split unknowns": (lambda: x.split("b", ("c", "d")), "only one size"),
    "split stray size": (lambda: x.split("b", ("c", "d"), c=3, z=1), "given for 'z'"),
    "split negative": (lambda: x.split("b", ("c", "d"), c=-3), "the size -3"),
    "squeeze": (lambda: x.squeeze("a"), "'a' should have size 1", X),
    "argmax": (lambda: x.argmax(("a", "b")), "argmax takes one name"),
    "tril": (lambda: v.tril(), "a row and a column", V),
    "unique": (lambda: x.unique(names="u"), "two names"),
    "nonzero": (lambda: x.nonzero("n"), "needs 2 names"),
    "stack names": (lambda: named.stack([x, y], "s"), X, Y),
    "stack sizes": (lambda: named.stack([x, x.narrow("a", 0, 1)], "s"), X, "[a: 1, b: 3]"),
    "stack twin": (lambda: named.stack([x, x], "a"), "already has 'a'"),
    "cat sizes": (lambda: named.cat([x, y.rename("c", "a")], "a"), X, "[b: 4, a: 2]"),
    "cat without a name": (lambda: named.cat([x, y], ("a", "c")), "needs a name"),
    "cat count": (lambda: named.cat([x, y], ("a",), "s"), "2 tensors along the 1 axes"),
    "op rank": (lambda: x.op(torch.flatten), X, "shape [6]"),
    "op twin": (lambda: x.op(torch.exp, a="b"), "'a' is repeated"),
    "dropped and renamed": (lambda: x.reduce(torch.sum, "a", c="a"), "dropped and renamed"),
    "masked": (lambda: hidden.softmax("a"), "'a' is masked"),
    "masked in the other": (lambda: x.dot("a", hidden), "'a' is masked"),
}

TYPE_ERRORS = {
    "no tensor": (lambda: qt.NamedTensor([1], "a"), "expected a torch tensor"),
    "unnamed operand": (lambda: x + x.values, "no names to align by"),
    "unnamed left operand": (lambda: x.values * x, "no names to align by"),
    "unnamed factor": (lambda: x * v * v.values, "no names to align by"),
    "unnamed source": (lambda: x.copy_(x.values), "no names to align by"),
    "unnamed index": (lambda: x.index_select("a", index.values), "expected a NamedTensor"),
    "unnamed in a dict": (lambda: x[{"a": index.values}], "no names to align by"),
    "array operand": (lambda: x.mul(x.numpy()), "NamedTensor"),
    "function form": (lambda: named.exp(x.values), "expected a NamedTensor"),
    "positional index": (lambda: x[0], "indexed by a dict"),
    "float mask": (lambda: x[x], "bool or uint8"),
    "float index": (lambda: x[{"a": v}], "indices must be integers"),
    "op result": (lambda: x.op(torch.sort), "must return a tensor"),
}


@pytest.mark.parametrize("key", [*AXIS_ERRORS, *TYPE_ERRORS])
def test_message(key):
    mistake, *parts = (AXIS_ERRORS | TYPE_ERRORS)[key]
    with pytest.raises(named.AxisError if key in AXIS_ERRORS else TypeError) as error:
        mistake()
    assert all(part in str(error.value) for part in parts), error.value


@pytest.mark.parametrize(
    ("method", "args"),
    [
        *[(method, ("z",)) for method in ("size", "sum", "max", "softmax", "sort", "transpose")],
        *[(method, ("z",)) for method in ("unbind", "squeeze", "mask_to", "unique", "flip")],
        *[(method, ("z", "w")) for method in ("rename", "split", "merge")],
        *[(method, ("z", 1)) for method in ("get", "topk")],
        ("narrow", ("z", 0, 1)),
        ("chunk", (2, "z")),
        ("renorm", (2, "z", 1)),
        ("tril", (0, ("a", "z"))),
        ("index_fill_", ("z", index, 0)),
        ("reduce", (torch.sum, "z")),
        ("__getitem__", ({"z": 0},)),
    ],
)
def test_unknown_name(method, args):
    with pytest.raises(RuntimeError, match=r"there is no axis 'z' in \[a: 2, b: 3\]"):
        getattr(x, method)(*args)


def test_a_size_clash_fails_as_an_assertion_does():
    with pytest.raises(AssertionError):
        x + y
