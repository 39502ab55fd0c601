"""What `export` and `qt-compile` write: headers, objects, C files and self-tests."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import qtensor as qt
from examples.firmware.boards import BOARDS, SUPPORT, WARNINGS
from support.firmware import (
    M4,
    M55,
    RV32,
    SANITIZERS,
    TARGETS,
    check_firmware,
    draw_codes,
    find_board,
    find_host,
    find_machine,
)
from support.grids import Grid
from support.layers import Contraction
from support.running import run_tool, trace

pytestmark = pytest.mark.unsanitized

SOURCE, HIDDEN, RESULT = Grid(0.0213, 101), Grid(0.047, 3), Grid(0.11, -7, -128, 127)
SHAPE = (1, 3, 8, 9)


def make_network():
    def draw(*shape, **options):
        scales = torch.linspace(0.0005, 0.002, shape[0])
        codes = torch.randint(-127, 128, shape)
        return Contraction(codes, scales, bias=torch.randn(shape[0]), **options)

    model = nn.Sequential()
    model.first = draw(8, 3, 3, 3, relu=True, padding=1).module("qat", SOURCE, HIDDEN)
    model.second = draw(5, 8, 3, 3, stride=2).module("qat", HIDDEN, RESULT)
    return model.eval()


def compile_network(target):
    return qt.compile(make_network(), (torch.zeros(SHAPE),), target=target)


def run_program(target, folder, body, headers):
    """Runs a `main` that has `CHECK(condition)` and `memory`, with every source in `folder`."""
    lines = [
        *(f'#include "{name}.h"' for name in headers),
        "#define CHECK(condition) if (!(condition)) return __LINE__",
        "static char memory[1 << 16] __attribute__((aligned(16)));",
        f"int main(void) {{\n{body}\nreturn 0;\n}}\n",
    ]
    Path(folder, "main.c").write_text("\n".join(lines))
    machine, program = find_machine(target), folder / "program"
    machine.build(program, sorted(folder.glob("*.[co]")))
    machine.run(program)


def spell(codes):
    return "{" + ", ".join(map(str, np.asarray(codes).ravel().tolist())) + "}"


def test_the_header_describes_the_model(tmp_path):
    fast = compile_network(M4)
    paths = fast.export(tmp_path / "new", "net")
    assert [path.name for path in paths] == ["net.h", "net.o", "net_test.c"]
    assert sorted(paths) == sorted(tmp_path.glob("new/*"))
    size = fast.footprint
    body = f"""
        const int input[] = NET_INPUT0_SHAPE, output[] = NET_OUTPUT0_SHAPE;
        CHECK(sizeof(input) == 4 * sizeof(int) && input[1] == 3 && input[3] == 9);
        CHECK(sizeof(output) == 4 * sizeof(int) && output[1] == 5 && output[3] == 4);
        CHECK(NET_INPUT0_COUNT == 216 && NET_OUTPUT0_COUNT == 60);
        CHECK((float)NET_INPUT0_STEP == 0.0213f && (float)NET_OUTPUT0_STEP == 0.11f);
        CHECK(NET_INPUT0_ZERO_POINT == 101 && 0 - NET_OUTPUT0_ZERO_POINT == 7);
        CHECK(NET_INPUT0_MIN == 0 && NET_INPUT0_MAX == 255);
        CHECK(NET_OUTPUT0_MIN == -128 && NET_OUTPUT0_MAX == 127);
        CHECK((net_input0_t)-1 == 255 && sizeof(net_output0_t) == 1 && (net_output0_t)-1 < 0);
        CHECK(NET_ARENA_BYTES == {size.arena} && NET_STACK_BYTES == {size.stack});
        CHECK(NET_STATE_BYTES == 0 && NET_SELF_TEST_BYTES >= NET_ARENA_BYTES);
        CHECK(net_self_test(memory) == 0);
    """
    run_program(M4, tmp_path / "new", body, ["net", "net"])


def test_cxx_links_against_the_header(tmp_path):
    header, source, _ = compile_network("c").export(tmp_path)
    main = tmp_path / "main.cpp"
    main.write_text(f'#include "{header}"\nint main() {{ char arena[16]; model_reset(arena); }}\n')
    run_tool("clang", "-Wall", "-Werror", main, source, "-o", tmp_path / "program")


def read_symbols(path):
    """The names of each kind, by the letters of `nm`."""
    symbols = {}
    for line in run_tool("llvm-nm", "--format=posix", path).stdout.splitlines():
        name, kind, *_ = line.split()
        symbols.setdefault(kind, set()).add(name)
    return symbols


def read_sections(path):
    """The flags and the size of each section that is loaded."""
    table = run_tool("llvm-readelf", "--sections", "--wide", path).stdout
    rows = re.findall(r"\] \S+ +\w+ +\w{8} \w{6} (\w{6}) \w\w +(\w*A\w*) ", table)
    return [(flags, int(size, 16)) for size, flags in rows]


@pytest.mark.parametrize("target", TARGETS)
def test_an_object_stands_alone(target, tmp_path):
    x = torch.randn(SHAPE)
    layers = (nn.Conv2d(3, 8, 3), nn.SiLU(), nn.AvgPool2d(3), nn.Flatten(), nn.Linear(32, 7))
    int8 = qt.quantize(nn.Sequential(*layers, nn.Softmax(1)), [x], activations="static")
    fast = qt.compile(int8, (x,), target=target)
    _, path, _ = fast.export(tmp_path)
    if target == "c":
        # With no FPU and no runtime library, any float or long division would be a call.
        flags = (*BOARDS[RV32].flags, *WARNINGS, "-O2", "-ffreestanding", f"-I{SUPPORT}")
        run_tool("clang", *flags, "-c", path, "-o", path := tmp_path / "model.o")
    symbols, sections = read_symbols(path), read_sections(path)
    assert symbols.pop("U", set()) <= {"memcpy", "memset"}
    exported = {name for kind, names in symbols.items() if kind.isupper() for name in names}
    assert exported == {"model_run", "model_reset"}
    assert not [flags for flags, size in sections if "W" in flags and size]
    if target != "c":
        assert fast.footprint.code >= sum(size for flags, size in sections if "X" in flags)
        assert fast.footprint.code + fast.footprint.weights == sum(size for _, size in sections)
        assert not re.search(r"\.f(16|32|64)\b", run_tool("llvm-objdump", "-d", path).stdout)


@pytest.mark.parametrize("abi", ["soft", "hard"])
@pytest.mark.parametrize("core", [M4, M55])
def test_both_float_abis_link(core, abi):
    fast = compile_network(core)
    check_firmware(fast, draw_codes(fast), flags=[f"-mfloat-abi={abi}"])


def test_c_is_clean_under_gccs_sanitizers():
    fast = compile_network("c")
    check_firmware(fast, draw_codes(fast), find_host("gcc"), SANITIZERS)


@pytest.mark.parametrize("core", [M4, RV32])
def test_c_runs_on_32_bits(core):
    fast = compile_network("c")
    check_firmware(fast, draw_codes(fast), find_board(core))


@pytest.mark.parametrize("target", [M55, "c"])
def test_two_models_link_into_one_program(target, tmp_path):
    for name in ("left", "right"):
        compile_network(target).export(tmp_path, name)
    body = "CHECK(left_self_test(memory) == 0);\nCHECK(right_self_test(memory) == 0);"
    run_program(target, tmp_path, body, ["left", "right"])


@pytest.mark.parametrize("target", [RV32, "c"])
def test_any_module_name_is_safe(target, tmp_path):
    # PyTorch cannot capture a name with a quote or a newline, but IR may have any.
    name = '*/\n#error "injected"\n/* größe\u202e %s ??/\r#error too\\'
    literal = '"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'
    text = compile_network(target).mlir("imported").replace('"input"', literal)
    location = f" loc({literal}({literal}:1:1))"
    text = re.sub(r"(?m)^ +%\d+ = .*", lambda op: op[0] + location, text)
    (source := tmp_path / "hostile.mlir").write_text(text)
    fast = qt.compile(source, target=target)
    assert name in [row.module for row in fast.report().rows]
    fast.export(tmp_path, layers=True)
    for path in tmp_path.glob("*.[ch]"):
        assert re.fullmatch(rb"[ -~\n]*", path.read_bytes()), path.name
    body = "CHECK(model_self_test(memory) == 0);\nCHECK(model_layers_self_test(memory) == 0);"
    run_program(target, tmp_path, body, ["model", "model_layers"])


@pytest.mark.parametrize("name", ["", "9lives", "a-b", "../up", "größe", "a\nb"])
def test_a_name_must_be_an_identifier(name, tmp_path):
    with pytest.raises(ValueError, match="name"):
        compile_network("c").export(tmp_path / "out", name)
    assert not list(tmp_path.rglob("*.[ch]"))


def test_the_self_test_notices_other_weights(tmp_path):
    compile_network(M4).export(tmp_path)
    _, other, _ = compile_network(M4).export(tmp_path / "other")
    other.replace(tmp_path / "model.o")
    run_program(M4, tmp_path, "CHECK(model_self_test(memory) == 1);", ["model"])


def test_the_self_test_of_the_layers_finds_the_first_that_differs(tmp_path):
    model = make_network()
    qt.compile(model, (torch.zeros(SHAPE),), target=M4).export(tmp_path, layers=True)
    model.first.bias += 0.2
    other = qt.compile(model, (torch.zeros(SHAPE),), target=M4)
    other.export(tmp_path / "other", layers=True)[4].replace(tmp_path / "model_layers.o")
    header = (tmp_path / "model_layers.h").read_text()
    index = re.search(r"OUTPUT(\d+)_SHAPE \{1, 8, 8, 9\}", header)[1]
    body = f"CHECK(model_layers_self_test(memory) == 1 + {index});"
    run_program(M4, tmp_path, body, ["model_layers"])


def test_layers_return_each_quantizers_codes(tmp_path):
    model, codes = make_network(), SOURCE.random_codes(*SHAPE).to(torch.uint8)
    fast = qt.compile(model, (torch.zeros(SHAPE),), target=M4)
    paths = fast.export(tmp_path, inputs=[(codes,)], layers=True)
    assert [path.name for path in paths[3:]] == [
        f"model_layers{s}" for s in (".h", ".o", "_test.c")
    ]
    assert "first" in paths[3].read_text()
    counts = re.findall(r"#define MODEL_LAYERS_OUTPUT\d+_COUNT (\d+)", paths[3].read_text())
    hidden = HIDDEN.codes(model.first(SOURCE.values(codes)))
    index = counts.index(str(hidden.numel()))
    buffers = [f"static model_layers_output{n}_t y{n}[{count}];" for n, count in enumerate(counts)]
    outputs = ", ".join(f"y{n}" for n in range(len(counts)))
    body = f"""
        static const uint8_t input[] = {spell(codes)}, expected[] = {spell(hidden)};
        {" ".join(buffers)}
        CHECK(model_layers_run(memory, input, {outputs}) == 0);
        for (int i = 0; i < {hidden.numel()}; ++i)
          CHECK(y{index}[i] == expected[i]);
        CHECK(model_layers_self_test(memory) == 0);
    """
    run_program(M4, tmp_path, body, ["model_layers"])


@pytest.mark.parametrize(
    "inputs",
    [[(np.zeros(SHAPE, np.float32),)], [(np.zeros((1, 3, 8), np.uint8),)], [()]],
    ids=["floats", "shape", "count"],
)
def test_wrong_test_vectors_write_nothing(inputs, tmp_path):
    with pytest.raises((TypeError, ValueError), match=r"input|argument"):
        compile_network("c").export(tmp_path, inputs=inputs)
    assert not list(tmp_path.iterdir())


class Meter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([5, 6], dtype=torch.int32))

    def forward(self, x):
        self.total = (self.total + x).clamp(-999, 999)
        return self.total

    def scaled(self, x):
        return self.total * x


@pytest.mark.parametrize("target", [M4, "c"])
def test_methods_share_the_state(target, tmp_path):
    x = torch.tensor([1, 2], dtype=torch.int8)
    qt.compile(Meter(), (x,), methods={"scaled": (x,)}, target=target).export(tmp_path, "meter")
    body = """
        const int8_t x[METER_SCALED_INPUT0_COUNT] = {3, -4};
        int32_t y[2];
        meter_reset(memory);
        CHECK(meter_run(memory, x, y) == 0 && y[0] == 8 && y[1] == 2);
        CHECK(meter_scaled(memory, x, y) == 0 && y[0] == 24 && y[1] == -8);
        meter_reset(memory);
        CHECK(meter_scaled(memory, x, y) == 0 && y[0] == 15 && y[1] == -24);
    """
    run_program(target, tmp_path, body, ["meter"])


@pytest.mark.parametrize("target", [M55, "c"])
def test_qt_compile_writes_what_export_does(target, tmp_path):
    path = tmp_path / "net.pt"
    trace(make_network(), torch.zeros(SHAPE)).save(path)
    flags = ("--input=1x3x8x9xf32", "--target", target, "--name=net", "--layer-vectors")
    run_tool("qt-compile", path, *flags, "-o", tmp_path / "tool")
    fast = qt.compile(path, (torch.zeros(SHAPE),), target=target)
    for written in fast.export(tmp_path / "python", "net", layers=True):
        assert (tmp_path / "tool" / written.name).read_bytes() == written.read_bytes(), written.name


LAYER = Path(__file__).resolve().parents[2] / "examples/layer.mlir"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--target=mcu:cortex-m4", "--flash=16"), "flash"),
        (("--target=c", "--name=a-b"), "name"),
        (("--target=mcu:cortex-m3",), "mcu:cortex-m4"),
        (("--target=cpu", "--ram=16"), "ram"),
        (("--target=cpu,mcu:rv32imc",), "one target"),
    ],
)
def test_qt_compile_refuses(flags, message, tmp_path):
    done = run_tool("qt-compile", LAYER, *flags, "-o", tmp_path / "out", status=1)
    assert message in done.stderr.lower()
    assert not list(tmp_path.iterdir())


def test_qt_compile_gives_the_desktop_codes(tmp_path):
    run_tool("qt-compile", LAYER, "--codes", "-o", tmp_path / "layer.qtm")
    # The reals are 5 and 1, for sums of 129.25 and 10.25, in steps of 2.
    assert qt.load(tmp_path / "layer.qtm")(np.array([[10, 2]], np.uint8)).tolist() == [[65, 5]]
