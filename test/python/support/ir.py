"""Reads facts from printed IR: the grids that types claim, tables, and float between integers."""

import re
from dataclasses import dataclass

import torch


@dataclass
class Claim:
    """Every element is `eps * n`, for a whole `n` from `low` to `high`. `eps` broadcasts."""

    eps: torch.Tensor
    low: int
    high: int

    def check(self, exact, where):
        steps = exact.double() / self.eps
        whole = steps.round()
        # The first term allows for float64's rounding in the cancelling sums that led here.
        slack = 1e-6 + 1e-14 * max(-self.low, self.high)
        assert ((steps - whole).abs() <= slack).all(), f"{where} is not on the grid of {self}"
        least, most = int(whole.min()), int(whole.max())
        assert self.low <= least and most <= self.high, f"{where} spans {least, most}, not {self}"


_GRID = r"eps (#qtensor\.eps<.*?>|[^,]+), (?:zero_point \S+ )?range \[(.*?)\]"
_TYPE = re.compile(rf"!qtensor\.tensor<\[([^\]]*)\], \w+, (?:no_eps|{_GRID})>")


def result_claims(fast):
    """What the type of each result claims after checking: a Claim, or None for no eps."""
    text = fast.mlir("checked", weights=False)
    aliases = dict(re.findall(r"^(#eps\d*) = (.*)$", text, re.MULTILINE))
    results = re.search(r"func\.func .*?\) -> (.*)", text)[1]
    claims = []
    for axes, eps, span in _TYPE.findall(results):
        rank = axes.count(",") + bool(axes)
        bounds = map(int, span.split(","))
        claims.append(Claim(_steps(aliases.get(eps, eps), rank), *bounds) if eps else None)
    assert len(claims) == results.count("!qtensor.tensor"), f"cannot read the types {results}"
    return claims


def _steps(eps, rank):
    product = torch.ones((1,) * rank, dtype=torch.float64)
    factors, _, kind = eps.removeprefix("#qtensor.eps<").removesuffix(">").partition(" : ")
    dtype = torch.float32 if kind == "f32" else torch.float64
    for factor in factors.split(" * "):
        axis, steps = re.fullmatch(r"(?:axis (\d+) \[)?(.*?)\]?", factor).groups()
        shape = [-1 if str(index) == axis else 1 for index in range(rank)]
        values = torch.tensor(list(map(float, steps.split(","))), dtype=dtype)
        product = product * values.reshape(shape)
    return product


def count_tables(fast):
    """The number of look-ups in a constant, at an index known only at run time."""
    text = fast.mlir("integer", weights=False)
    constants = set(re.findall(r"(%\w+) = qtensor\.constant", text))
    gathers = re.findall(r"qtensor\.gather (%\w+)\W+?(%\w+)", text)
    return sum(table in constants and index not in constants for table, index in gathers)


def float_between_integers(fast):
    """The linalg ops that touch floats, though integers come both before and after them."""
    text = fast.mlir("linalg", weights=False)
    signature, *ops = re.split(r"\n    (?=[%r])", text[text.index("func.func") :])
    # For each value that depends on an input: whether an integer tensor leads to it, and the
    # float ops that lead to it from one.
    inputs = re.findall(r"(%\w+): (tensor<.*?>)", signature)
    known = {name: (_holds_integers(kind), set()) for name, kind in inputs}
    found = set()
    for op in ops:
        name, _, rest = op.partition(" = ")
        operands = [known[value] for value in re.findall(r"%\w+", rest) if value in known]
        if not operands or rest.startswith("tensor.dim"):
            continue
        follows_integers = any(follows for follows, _ in operands)
        floats = set().union(*(earlier for _, earlier in operands))
        if follows_integers and re.search(r"f(32|64)\b", rest):
            floats.add(op)
        if _holds_integers(rest):
            follows_integers = True
            found |= floats
        known[name.split(":")[0]] = (follows_integers, floats)
    assert any(follows for follows, _ in known.values()), "the IR has no integer tensor"
    return sorted(found)


def _holds_integers(text):
    """Whether the last tensor type in `text`, which is an op's result, has integer elements."""
    return bool(re.search(r"i\d+$", re.findall(r"tensor<(.*?)>", text)[-1]))
