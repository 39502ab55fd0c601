"""Every arith and math op of the subset, on every type, as vectors and as scalars."""

# RUN: %python %s %t

import itertools
import math
import operator
import re
import subprocess
import sys
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

FLOATS = {"f32": np.float32, "f64": np.float64}
INTEGERS = ("i1", "i8", "i16", "i32", "i64", "i128")


class Case(NamedTuple):
    """An op on `%a`, `%b` and `%c`. Its reference gives None where upstream defines nothing."""

    op: str
    result: str
    reference: Callable


def width(type_):
    return int(type_[1:])


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def nearest(exact, type_):
    """Rounds a rational once, to the nearest float, with ties to even."""
    info = np.finfo(FLOATS[type_])
    exponent = max(math.frexp(exact)[1] - 1, info.minexp)
    unit = Fraction(2) ** (exponent - info.nmant)
    return FLOATS[type_](round(exact / unit) * unit)


def integer_cases(type_):
    bits = width(type_)

    def on_signed(function):
        return lambda a, b, _: function(signed(a, bits), signed(b, bits))

    def on_unsigned(function):
        return lambda a, b, _: function(a, b)

    def shift(function):
        return lambda a, b, _: function(a, b) if b < bits else None

    binary = {
        "addi": on_unsigned(operator.add),
        "subi": on_unsigned(operator.sub),
        "muli": on_unsigned(operator.mul),
        "andi": on_unsigned(operator.and_),
        "ori": on_unsigned(operator.or_),
        "xori": on_unsigned(operator.xor),
        "maxui": on_unsigned(max),
        "minui": on_unsigned(min),
        "maxsi": on_signed(max),
        "minsi": on_signed(min),
        "shli": shift(operator.lshift),
        "shrui": shift(operator.rshift),
        "shrsi": shift(lambda a, b: signed(a, bits) >> b),
    }
    # A divisor of one bit is either 0 or -1.
    if 1 < bits < 128:
        binary |= {
            "divui": on_unsigned(operator.floordiv),
            "remui": on_unsigned(operator.mod),
            "ceildivui": on_unsigned(lambda a, b: -(-a // b)),
            "divsi": on_signed(lambda a, b: int(Fraction(a, b))),
            "remsi": on_signed(lambda a, b: a - b * int(Fraction(a, b))),
            "ceildivsi": on_signed(lambda a, b: -(-a // b)),
            "floordivsi": on_signed(operator.floordiv),
        }
    for name, reference in binary.items():
        yield Case(f"arith.{name} %a, %b : {type_}", type_, reference)
    for name, reference in {
        "absi": lambda a, *_: abs(signed(a, bits)),
        "ctlz": lambda a, *_: bits - a.bit_length(),
        "cttz": lambda a, *_: (a & -a).bit_length() - 1 if a else bits,
        "ctpop": lambda a, *_: a.bit_count(),
    }.items():
        yield Case(f"math.{name} %a : {type_}", type_, reference)
    yield Case(f"arith.cmpi slt, %a, %b : {type_}", "i1", on_signed(operator.lt))
    yield Case(f"arith.cmpi uge, %a, %b : {type_}", "i1", on_unsigned(operator.ge))
    if bits < 64:
        yield Case(f"arith.extsi %a : {type_} to i64", "i64", lambda a, *_: signed(a, bits))
    if bits < 128:
        for real in FLOATS:
            for name, on in {"sitofp": on_signed, "uitofp": on_unsigned}.items():
                reference = on(lambda a, _, real=real: nearest(Fraction(a), real))
                yield Case(f"arith.{name} %a : {type_} to {real}", real, reference)


def round_half_away(a):
    whole = np.trunc(a)
    return whole + np.sign(a) if abs(a - whole) == 0.5 else np.rint(a)


def fma(a, b, c):
    if not np.isfinite([a, b, c]).all() or float(a) * float(b) == -float(c):
        return np.float32(float(a) * float(b) + float(c))
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return np.copysign(nearest(exact, "f32"), np.float32(-1 if exact < 0 else 1))


def float_cases(type_):
    def extreme(function, ignores_nan):
        def reference(a, b, _):
            if np.isnan(a) or np.isnan(b):
                return np.fmax(a, b) if ignores_nan else a + b
            if ignores_nan and a == b == 0:
                return None
            return function(a, b, key=lambda x: (x, not np.signbit(x)))

        return reference

    for name, reference in {
        "arith.addf": lambda a, b, _: a + b,
        "arith.subf": lambda a, b, _: a - b,
        "arith.mulf": lambda a, b, _: a * b,
        "arith.divf": lambda a, b, _: a / b,
        "arith.maximumf": extreme(max, ignores_nan=False),
        "arith.minimumf": extreme(min, ignores_nan=False),
        "arith.maxnumf": extreme(max, ignores_nan=True),
        "arith.minnumf": extreme(min, ignores_nan=True),
        "math.copysign": lambda a, b, _: np.copysign(a, b),
    }.items():
        yield Case(f"{name} %a, %b : {type_}", type_, reference)
    for name, function in {
        "arith.negf": np.negative,
        "math.absf": np.abs,
        "math.ceil": np.ceil,
        "math.floor": np.floor,
        "math.trunc": np.trunc,
        "math.round": round_half_away,
        "math.roundeven": np.rint,
        "math.sqrt": np.sqrt,
        "math.rsqrt": lambda a: 1 / np.sqrt(a),
        "math.isnan": np.isnan,
        "math.isfinite": np.isfinite,
    }.items():
        result = "i1" if name.startswith("math.is") else type_
        yield Case(f"{name} %a : {type_}", result, lambda a, *_, function=function: function(a))
    yield Case(f"arith.cmpf olt, %a, %b : {type_}", "i1", lambda a, b, _: a < b)
    yield Case(f"arith.cmpf une, %a, %b : {type_}", "i1", lambda a, b, _: a != b)
    if type_ == "f32":
        yield Case("math.fma %a, %b, %c : f32", "f32", fma)
        yield Case("arith.extf %a : f32 to f64", "f64", lambda a, *_: np.float64(a))
    else:
        yield Case("arith.truncf %a : f64 to f32", "f32", lambda a, *_: np.float32(a))
    for integer in INTEGERS[1:-1]:
        half = 2 ** (width(integer) - 1)
        for name, least in {"fptosi": -half, "fptoui": 0}.items():

            def reference(a, *_, least=least, half=half):
                return int(a) if np.isfinite(a) and 0 <= int(a) - least < 2 * half else None

            yield Case(f"arith.{name} %a : {type_} to {integer}", integer, reference)


def make_operands(type_):
    """Returns triples of operands: floats, or else unsigned integers."""
    bits = width(type_)
    if type_ not in FLOATS:
        top = 2 ** (bits - 1)
        dividends = (0, 1, 6, 7, -6, -7, top - 1, top, top + top // 3)
        divisors = (1, 2, 3, -2, -3, bits - 1, top - 1, top)
        pairs = itertools.product(dividends, divisors)
        return [(a % 2**bits, b % 2**bits, 0) for a, b in pairs]
    real, info = FLOATS[type_], np.finfo(FLOATS[type_])
    whole = 2.0**info.nmant
    sizes = (0, info.smallest_subnormal, info.tiny, 0.3, 0.5 - info.eps / 4, 0.5, 0.7, 1, 1.5, 2.5)
    sizes += (whole - 0.5, whole - 1.5, whole, whole + 1, 2.0**63, 2.0**70, info.max, np.inf)
    values = [real(sign * size) for size in sizes for sign in (1, -1)] + [real(np.nan)]
    partners = (real(0), real(-0.0), real(-1.5), real(np.nan))
    triples = [(a, b, real(0.3)) for a, b in itertools.product(values, partners)]
    # Rounded to f64 first, this sum would be a tie.
    return [*triples, (real(1 + 2**-12), real(1 + 2**-12), real(2**-80))]


def to_words(value, type_):
    """Returns the two 64-bit words of a value, with one pattern for all NaNs."""
    if type_ in FLOATS:
        value = FLOATS[type_](np.nan if np.isnan(value) else value).view(f"u{width(type_) // 8}")
    high, low = divmod(int(value) % 2 ** width(type_), 2**64)
    return low, high


def from_words(low, high, type_):
    if type_ in FLOATS:
        return np.array(low, f"u{width(type_) // 8}").view(FLOATS[type_])[()]
    return high << 64 | low


def write_body(type_, cases):
    """Returns ops from `%a0`, `%a1` and so on, and the values of the words of all results."""
    lines, words = ["%half = arith.constant 64 : i128"], []
    for name in "abc":
        lines += [
            f"%{name}_low = arith.extui %{name}0 : i64 to i128",
            f"%{name}_wide = arith.extui %{name}1 : i64 to i128",
            f"%{name}_high = arith.shli %{name}_wide, %half : i128",
            f"%{name}_i128 = arith.ori %{name}_low, %{name}_high : i128",
        ]
        bits = f"i{width(type_)}"
        if bits != "i128":
            lines.append(f"%{name}_{bits} = arith.trunci %{name}_i128 : i128 to {bits}")
        lines.append(f"%{name} = arith.bitcast %{name}_{bits} : {bits} to {type_}")
    for k, case in enumerate(cases):
        bits = f"i{width(case.result)}"
        cast = "bitcast" if bits == "i64" else "trunci" if bits == "i128" else "extui"
        lines += [
            f"%r{k} = {case.op}",
            f"%bits{k} = arith.bitcast %r{k} : {case.result} to {bits}",
            f"%low{k} = arith.{cast} %bits{k} : {bits} to i64",
        ]
        words.append(f"%low{k}")
        if bits == "i128":
            lines.append(f"%top{k} = arith.shrui %bits{k}, %half : i128")
            lines.append(f"%high{k} = arith.trunci %top{k} : i128 to i64")
            words.append(f"%high{k}")
    return lines, words


def write_model(type_, cases, count):
    """Returns a function that computes each word in a generic, and again in a serial loop."""
    body, words = write_body(type_, cases)
    source, result = f"tensor<6x{count}xi64>", f"tensor<{len(words)}x{count}xi64>"
    names = [f"%{name}{word}" for name in "abc" for word in (0, 1)]
    body[:0] = (f"{name} = tensor.extract %x[%n{k}, %i] : {source}" for k, name in enumerate(names))
    choices, inserts = [], []
    for k, word in enumerate(words):
        choices += [
            f"%number{k} = arith.constant {k} : i64",
            f"%is{k} = arith.cmpi eq, %row, %number{k} : i64",
            f"%chosen{k + 1} = arith.select %is{k}, {word}, %chosen{k} : i64",
        ]
        inserts.append(f"%t{k + 1} = tensor.insert {word} into %t{k}[%n{k}, %i] : {result}")
    return "\n".join(
        [
            f"func.func @main(%x: {source}) -> ({result}, {result}) {{",
            *(f"%n{k} = arith.constant {k} : index" for k in range(len(words))),
            f"%count = arith.constant {count} : index",
            f"%empty = tensor.empty() : {result}",
            f"%vectors = linalg.map outs(%empty : {result}) () {{",
            "%position = linalg.index 0 : index",
            "%row = arith.index_cast %position : index to i64",
            "%i = linalg.index 1 : index",
            "%chosen0 = arith.constant 0 : i64",
            *body,
            *choices,
            f"linalg.yield %chosen{len(words)} : i64 }}",
            "%scalars = scf.for %i = %n0 to %count step %n1",
            f"iter_args(%t0 = %empty) -> {result} {{",
            *body,
            *inserts,
            f"scf.yield %t{len(words)} : {result} }}",
            f"return %vectors, %scalars : {result}, {result} }}",
        ]
    )


def find_mistakes(cases, operands, output):
    rows = iter(output.view(np.uint64).tolist())
    for case in cases:
        lows = next(rows)
        highs = next(rows) if case.result == "i128" else [0] * len(lows)
        for triple, low, high in zip(operands, lows, highs, strict=True):
            expected, actual = case.reference(*triple), from_words(low, high, case.result)
            if expected is None:
                continue
            if to_words(expected, case.result) != to_words(actual, case.result):
                yield f"{case.op} of {triple} is {actual}, not {expected}"


def check(type_, folder):
    cases = list((float_cases if type_ in FLOATS else integer_cases)(type_))
    operands = make_operands(type_)
    words = [[word for value in triple for word in to_words(value, type_)] for triple in operands]
    np.save(folder / "x.npy", np.array(words, np.uint64).T.copy().view(np.int64))
    (folder / "ops.mlir").write_text(write_model(type_, cases, len(operands)))

    def run(command):
        return subprocess.check_output(command.split(), cwd=folder, text=True)

    # The linker refuses any call of a library, but nothing links PTX.
    ptx = run("qt-compile ops.mlir --target=cuda --emit-assembly -o -")
    assert not re.findall(r".*(?:\bcall\b|\.approx\b|\.ftz\b).*", ptx)
    for target in ("cpu:generic", "cpu:avx2,cpu:neon"):
        run(f"qt-compile ops.mlir --target={target} -o ops.qtm")
        run("qt-run ops.qtm --threads=1 --input=x.npy --output=vectors.npy --output=scalars.npy")
        for form in ("vectors", "scalars"):
            mistakes = list(find_mistakes(cases, operands, np.load(folder / f"{form}.npy")))
            assert not mistakes, "\n".join([f"{form} on {target}:", *mistakes])


if __name__ == "__main__":
    np.seterr(all="ignore")
    scratch = Path(sys.argv[1])
    scratch.mkdir(exist_ok=True)
    for each in (*INTEGERS, *FLOATS):
        check(each, scratch)
