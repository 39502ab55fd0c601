"""What is past a limit is refused, with the limit in the message."""

import pytest
import torch

import qtensor as qt
from support.running import assert_same_bits

X = "!qtensor.tensor<[], f32>"


@pytest.fixture
def compile_text(tmp_path):
    def compile_text(text):
        (tmp_path / "model.mlir").write_text(text)
        return qt.compile(tmp_path / "model.mlir")

    return compile_text


def function(body, argument=X):
    return f"!x = {argument}\nfunc.func @main(%x0: !x) -> !x {{\n{body}\nreturn %x0 : !x\n}}"


def test_rank():
    x = torch.randn([1, 2] * 6)
    assert_same_bits(qt.compile(torch.neg, (x,))(x), -x)
    with pytest.raises(qt.CompileError, match="at most 12 axes"):
        qt.compile(lambda x: x[None], (x,))


@pytest.mark.parametrize(
    "shape",
    [
        "1048576, 1048577",
        "4294967296, 4294967296",
        "?a(1099511627776) * ?b(1099511627776)",
        "9223372036854775807 * 2",
        # The sum overflows, and the quotient of what is left would be small.
        "?((?a(1099511627776) * ?b(1099511627776) + 1) floordiv 1099511627776)",
        "?(1099511627776 * ?(?a(2) + 1099511627776) + 1)",
    ],
)
def test_elements(compile_text, shape):
    with pytest.raises(qt.CompileError, match="at most 1099511627776 elements"):
        compile_text(function("", f"!qtensor.tensor<[{shape}], f32>"))


def test_constant(compile_text):
    huge = "tensor<1048576x1048576xf32>"
    body = f"%c = arith.constant dense<1.5> : {huge}\nreturn %c : {huge}"
    with pytest.raises(qt.CompileError, match=f"at most {2**30} elements"):
        compile_text(f"func.func @main() -> {huge} {{\n{body}\n}}")


def test_arena():
    def compile_up_to(bound):
        return qt.compile(traced, (x,), names=[("n", None)], dynamic={"n": bound})

    def model(x):
        values = [x * x.T]
        for _ in range(6):
            values.append(values[-1] @ values[-1])
        total = values.pop()
        for value in reversed(values):
            total = total @ value
        return total

    x = torch.randint(-1, 2, (2, 1)).float()
    traced = torch.jit.trace(model, (x,))
    assert_same_bits(compile_up_to(2**18)(x) + 0, model(x) + 0)
    with pytest.raises(qt.CompileError, match=f"at most {2**44} bytes"):
        compile_up_to(2**20)


def test_ops_in_a_file(compile_text):
    body = "\n".join(f"%x{n + 1} = qtensor.apply exp %x{n} : (!x) -> !x" for n in range(100_000))
    with pytest.raises(qt.CompileError, match="at most 100000 ops"):
        compile_text(function(body))


def unrolled(x):
    for _ in range(100_001):
        x = x.neg()
    return x


def test_ops_in_an_unrolled_loop():
    with pytest.raises(qt.CompileError, match="at most 100000 ops") as refusal:
        qt.compile(torch.jit.script(unrolled), (torch.zeros(1),))
    assert str(refusal.value).count("error:") == 1


def nested_loops(depth):
    body = ""
    for n in reversed(range(depth)):
        body = (
            f"%y{n} = qtensor.while %x{n}, [%x{n}] : (!x, !x) -> !x {{\n^bb0(%x{n + 1}: !x):\n"
            f"{body}\nqtensor.yield %x{n + 1}, [%x{n + 1}] : !x, !x\n}}"
        )
    return function(body).replace("return %x0", "return %y0")


def test_loops_in_loops(compile_text):
    zero = torch.tensor(0.0)
    assert_same_bits(compile_text(nested_loops(8))(zero), zero)
    with pytest.raises(qt.CompileError, match="loops may nest at most 8 deep"):
        compile_text(nested_loops(9))


@pytest.mark.parametrize("opening", ["[", "{a = ", "tuple<"])
def test_brackets(compile_text, opening):
    with pytest.raises(qt.CompileError, match=r"model\.mlir:2.*at most 1000 deep"):
        compile_text("\nmodule attributes {x.y = " + opening * 1_000_000)


def test_brackets_in_strings_and_comments_are_text(compile_text):
    many = "(" * 2000
    text = function(f'// {many}\n%y = qtensor.apply exp %x0 {{x.y = "\\"{many}"}} : (!x) -> !x')
    assert compile_text(text)(torch.tensor(2.0)) == 2


def test_containers_in_containers():
    endless = [torch.zeros(1)]
    endless.append(endless)
    with pytest.raises(ValueError, match="at most 64 deep"):
        qt.compile(lambda xs: xs[0], (endless,))
