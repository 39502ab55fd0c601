"""What qtensor emits gives the same values under upstream's tools alone."""

import ctypes
import re

import pytest
import torch
from torch.utils._pytree import tree_leaves

import qtensor as qt
from support.models import Classifier, quantized
from support.random_graphs import RandomGraph
from support.running import assert_same_bits, run_tool, trace

pytestmark = pytest.mark.unsanitized

TO_LLVM = (
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map",
    "--buffer-results-to-out-params",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-func-to-llvm=use-bare-ptr-memref-call-conv",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_with_upstream(folder, inputs, like, *first_passes):
    """Lowers model.mlir to a shared library, and returns its results."""
    run_tool("mlir-opt", "model.mlir", *first_passes, *TO_LLVM, "-o", "llvm.mlir")
    run_tool("mlir-translate", "--mlir-to-llvmir", "llvm.mlir", "-o", "model.ll")
    helpers = f"{run_tool('llvm-config', '--libdir').stdout.strip()}/libmlir_c_runner_utils.so.21.1"
    run_tool("clang", "-shared", "-fPIC", "model.ll", helpers, "-lm", "-o", "model.so")
    results = tuple(map(torch.empty_like, like))
    pointers = [ctypes.c_void_p(x.data_ptr()) for x in (*inputs, *results)]
    ctypes.CDLL(folder / "model.so").main(*pointers)
    return results


def check_exported(export, folder, model, inputs, **options):
    reference = qt.compile(model, inputs, target="reference", **options)
    expected = tuple(tree_leaves(reference(*inputs)))
    (folder / "model.mlir").write_text(export(reference.mlir("linalg")))
    assert_same_bits(run_with_upstream(folder, inputs, expected), expected)


def to_linalg(text):
    return qt.run_passes(text, "qtensor-to-linalg")


def test_linalg_of_a_network(tmp_path):
    model, x = quantized(Classifier, "converted")
    check_exported(to_linalg, tmp_path, model, (x,))


@pytest.mark.parametrize("seed", range(4))
def test_linalg_of_a_random_graph(seed, tmp_path):
    graph = RandomGraph(seed)
    inputs = graph.calls[0]
    requantize = graph.options["requantize"]
    check_exported(to_linalg, tmp_path, trace(graph.model, *inputs), inputs, requantize=requantize)


def _inline_kernel(match):
    name, parameters, body = match.groups()
    given = {"block_id x": "%block", "thread_id x": "%thread", "grid_dim x": "%blocks"}
    body = re.sub(
        r"gpu\.((?:block_id|thread_id|grid_dim|block_dim) +[xyz]).*",
        lambda read: f"arith.addi {given.get(' '.join(read[1].split()), '%zero')}, %zero : index",
        body.replace("gpu.return", "return"),
    )
    ids = "%block: index, %thread: index, %blocks: index, %zero: index"
    return f"func.func private @{name}({ids}, {parameters}) {{{body}"


def _loop_over_threads(match):
    name, blocks, threads, arguments = match.groups()
    values, types = zip(*(own.split(" : ") for own in re.split(r", (?=%)", arguments)), strict=True)
    return f"""scf.execute_region {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      scf.parallel (%block, %thread) = (%zero, %zero) to ({blocks}, {threads}) step (%one, %one) {{
        func.call @{name}(%block, %thread, {blocks}, %zero, {", ".join(values)})
            : (index, index, index, index, {", ".join(types)}) -> ()
      }}
      scf.yield
    }}"""


def emulate_launches(text):
    """Turns the gpu dialect into host code that runs each kernel's threads one by one."""
    kernel = r"gpu\.module @(\w+) \{\s*gpu\.func @\w+\(([^\n]*)\) kernel[^\n]*\{(\n.*?)\n  \}"
    launch = (
        r"gpu\.launch_func +@(\w+)::\S+ blocks in \((%\w+).*?threads in \((%\w+).*?args\((.*)\)"
    )
    text = re.sub(kernel, _inline_kernel, text, flags=re.DOTALL)
    text = re.sub(launch, _loop_over_threads, text)
    text = re.sub(r"gpu\.alloc +host_shared ", "memref.alloc", text)
    return re.sub(r".*gpu\.(wait|dealloc).*", "", text)


def to_gpu(text):
    text = qt.run_passes(text, "qtensor-to-gpu")
    assert "gpu.launch_func" in text
    assert "linalg." not in text
    return emulate_launches(text)


def test_gpu_form_of_a_network(tmp_path):
    model, x = quantized(Classifier, "converted")
    check_exported(to_gpu, tmp_path, model, (x,))


@pytest.mark.parametrize("seed", range(2))
def test_gpu_form_of_a_random_graph(seed, tmp_path):
    graph = RandomGraph(seed)
    check_exported(to_gpu, tmp_path, trace(graph.model, *graph.calls[0]), graph.calls[0])


def test_a_model_survives_a_trip_through_quant(tmp_path):
    model, x = quantized(Classifier, "converted")
    names = {"names": [("batch", None, None, None)], "dynamic": {"batch": 4}}
    reference = qt.compile(model, (x,), target="reference", **names)
    (tmp_path / "model.mlir").write_text(reference.mlir("imported"))
    run_tool("qt-opt", "model.mlir", "--convert-qtensor-to-quant", "-o", "quant.mlir")
    assert not re.search(r"qtensor\.(de)?quantize", (tmp_path / "quant.mlir").read_text())
    run_tool("qt-opt", "quant.mlir", "--convert-quant-to-qtensor", "-o", "back.mlir")
    assert_same_bits(qt.compile("back.mlir", strict=True)(x), reference(x))


QUANT = """
!q = !quant.uniform<u8<0:200>:f32:1, {0.5:3, 0.125:3}>
func.func @main(%x: tensor<256x2xf32>, %codes: tensor<256x2x!q>)
    -> (tensor<256x2x!q>, tensor<256x2xf32>) {
  %0 = quant.qcast %x : tensor<256x2xf32> to tensor<256x2x!q>
  %1 = quant.dcast %codes : tensor<256x2x!q> to tensor<256x2xf32>
  return %0, %1 : tensor<256x2x!q>, tensor<256x2xf32>
}
"""


def test_quant_casts_mean_what_upstream_lowers_them_to(tmp_path):
    (tmp_path / "model.mlir").write_text(QUANT)
    run_tool("qt-opt", "model.mlir", "--convert-quant-to-qtensor", "-o", "ours.mlir")
    # Upstream leaves the rounding open, so these lie on the grid. Some are past its upper end.
    counts = torch.arange(256)[:, None].repeat(1, 2)
    inputs = ((counts - 3) * torch.tensor([0.5, 0.125]), counts.clamp(max=200).byte())
    lowering = ("--lower-quant-ops", "--strip-func-quant-types", "--canonicalize")
    expected = run_with_upstream(tmp_path, inputs, inputs[::-1], *lowering)
    assert_same_bits(qt.compile("ours.mlir")(*inputs), expected)


QUANTIZERS = [
    "<round_then_shift, scale [0.5], zero_point [3], codes [0, 255]>",
    "<shift_then_round, scale [0.5], zero_point [3], codes [-128, 127]>",
    "<fused_shift_then_round, scale [0.1], zero_point [101], codes [0, 255]>",
    "<round_then_shift, axis 1, scale [0.3, 0.25], zero_point [1, -2], codes [-8, 7]>",
    "<round_then_shift, scale [0.7], zero_point [300], codes [0, 255]>",
    "<round_then_shift, scale [0.001], zero_point [0], codes [-100000, 100000]>",
]


@pytest.mark.parametrize("first", [(), ("--canonicalize",)], ids=["lowered", "canonicalized"])
def test_exported_quantizers_keep_their_bits_upstream(first, tmp_path):
    halves = torch.arange(-700, 700) / 2
    x = torch.cat([halves * step for step in (0.5, 0.1, 0.3, 0.25, 0.7)])
    x = torch.cat([x, torch.tensor([1e30, -1e30, torch.inf, -torch.inf, torch.nan])])
    x = x[:, None].repeat(1, 2)
    numbers = range(len(QUANTIZERS))
    types = ", ".join("!f" for _ in numbers)
    lines = [
        f"!f = !qtensor.tensor<[{len(x)}, 2], f32>",
        f"func.func @main(%x: !f) -> ({types}) {{",
        *(f"%{n} = qtensor.quantize %x by {QUANTIZERS[n]} : (!f) -> !f" for n in numbers),
        f"return {', '.join(f'%{n}' for n in numbers)} : {types} }}",
    ]
    (tmp_path / "ours.mlir").write_text("\n".join(lines))
    expected = qt.compile("ours.mlir", target="reference:checked")(x)
    run_tool("qt-opt", "ours.mlir", "--convert-qtensor-to-quant", *first, "-o", "model.mlir")
    lowering = ("--lower-quant-ops", "--canonicalize")
    assert_same_bits(run_with_upstream(tmp_path, (x,), expected, *lowering), expected)
    run_tool("qt-opt", "model.mlir", "--convert-quant-to-qtensor", "-o", "back.mlir")
    assert_same_bits(qt.compile("back.mlir", target="reference:checked")(x), expected)


def test_linalg_of_scans_scatters_and_sorts(tmp_path):
    def model(x):
        index = x.argmax(1)[:3]
        return x.cumsum(0), x.index_add(1, index, x[:, :3]), x.topk(3).values, x.sort(0).values

    check_exported(to_linalg, tmp_path, model, (torch.randn(4, 9),))
