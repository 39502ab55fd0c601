"""The formulas of dynamic sizes keep their values, and sums of them associate."""

import random
import re

from support.running import run_tool


def draw_size(rng, depth):
    """Returns a size in the dialect's syntax."""
    if depth == 0:
        return rng.choice(["?n(9)", "?m(9)", "?n(9)", str(rng.randint(1, 5))])
    terms = [f"{rng.randint(1, 3)} * {draw_size(rng, depth - 1)}" for _ in range(rng.randint(1, 2))]
    total = " + ".join([*terms, str(rng.randint(1, 7))])
    return rng.choice([f"?({total})", f"?(({total} + 3) floordiv {rng.randint(2, 4)})"])


def evaluate(size, n, m):
    formula = size.replace("?n(9)", "n").replace("?m(9)", "m").replace("floordiv", "//")
    return eval(formula.replace("?", ""), {"n": n, "m": m})


def simplify(sizes, path):
    lines = [f"func.func private @f{i}(!qtensor.tensor<[{s}], f32>)" for i, s in enumerate(sizes)]
    path.write_text("\n".join(lines))
    return re.findall(r"tensor<\[(.*)\], f32>", run_tool("qt-opt", path).stdout)


def test_values_are_kept(tmp_path):
    rng = random.Random(0)
    sizes = [draw_size(rng, rng.randint(1, 3)) for _ in range(500)]
    simple = simplify(sizes, tmp_path / "sizes.mlir")
    assert simplify(simple, tmp_path / "again.mlir") == simple
    for before, after in zip(sizes, simple, strict=True):
        for n, m in [(0, 0), (1, 8), (2, 3), (5, 1), (7, 9)]:
            assert evaluate(after, n, m) == evaluate(before, n, m), (before, after)


def test_sums_associate(tmp_path):
    rng = random.Random(1)
    triples = [[draw_size(rng, rng.randint(0, 2)) for _ in range(3)] for _ in range(500)]
    left = simplify([f"?(?({a} + {b}) + {c})" for a, b, c in triples], tmp_path / "left.mlir")
    right = simplify([f"?({a} + ?({c} + {b}))" for a, b, c in triples], tmp_path / "right.mlir")
    assert left == right
