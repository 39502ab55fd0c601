"""The CUDA runtime on the software GPU, which counts the driver's calls and what they leave."""

import ctypes
import gc
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import qtensor as qt
from qtensor import _runtime
from support import cuda, gpu_arrays
from support.gpu_arrays import call, count, counting, create, on_device, to_cupy, to_gpu
from support.running import assert_same_bits, batched, run_tool

BOUND = 4096
GRAPHS = "cuGraphInstantiateWithFlags"
PATCHES = "cuGraphExecKernelNodeSetParams_v2"


class Chain(nn.Module):
    """Several launches, of which few touch an input or an output. Its arithmetic is exact."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4))).requires_grad_(False)
        for parameter in self.layers.parameters():
            parameter.copy_(torch.randint(-2, 3, parameter.shape))

    def forward(self, x, shift):
        y = self.layers(x) + shift
        return y, y > 0


def halve_until_small(x):
    while x.abs().max() > 1:
        x = x / 2
    return x


def draw(batch=3):
    return tuple(torch.randint(-4, 5, (batch, 8)).float() for _ in range(2))


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Chain().eval()


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    """Holds the model as MLIR, and compiled for "cuda", for "cpu", and for both."""
    cuda.load_software_gpu()
    folder = tmp_path_factory.mktemp("cuda")
    x = draw()
    reference = qt.compile(model, x, target="reference", **batched(*x, bound=BOUND))
    (folder / "model.mlir").write_text(reference.mlir("integer"))
    for name, target in [("cuda", "cuda"), ("cpu", "cpu"), ("both", ["cuda:sm_90", "cpu:generic"])]:
        qt.compile(folder / "model.mlir", target=target).save(folder / f"{name}.qtm")
    return folder


@pytest.fixture
def fast(folder):
    return qt.load(folder / "cuda.qtm")


@pytest.fixture(autouse=True)
def libraries(monkeypatch):
    cuda.load_software_gpu()
    # What earlier tests left behind must not be freed while this one counts.
    gc.collect()
    return gpu_arrays.install(monkeypatch)


def to_host(results):
    assert all(result.is_cuda for result in results)
    return tuple(result.cpu() for result in results)


def check_on_gpu(fast, model, inputs, **placement):
    results = fast(*(to_gpu(x, **placement) for x in inputs))
    assert_same_bits(to_host(results), model(*inputs))


def new_stream():
    with on_device():
        return create("cuStreamCreate", 1)


def test_host_arrays_are_answered_in_kind(fast, model):
    x = draw()
    assert_same_bits(fast(*x), model(*x))
    results = fast(*(own.numpy() for own in x))
    assert_same_bits(tuple(map(torch.from_numpy, results)), model(*x))


def test_cuda_tensors_are_neither_copied_nor_waited_for(fast, model):
    check_on_gpu(fast, model, draw())
    grown = counting("cuMemcpyAsync", "cuStreamSynchronize", "cuEventSynchronize", "cuGraphLaunch")
    check_on_gpu(fast, model, draw())
    assert grown() == [0, 0, 0, 1]


def test_views_of_cuda_tensors(fast, model):
    x, shift = draw(8)
    results = fast(to_gpu(x).t(), torch._neg_view(to_gpu(shift)).requires_grad_())
    assert_same_bits(to_host(results), model(x.t(), -shift))


def test_cupy_arrays(fast, model):
    x, shift = draw(8)
    transposed = gpu_arrays.CupyArray(to_cupy(x.numpy()).array.T)
    results = fast(transposed, to_cupy(shift.numpy()))
    assert_same_bits(tuple(torch.from_numpy(own.get()) for own in results), model(x.t(), shift))


def test_only_nodes_whose_tensors_moved_are_patched(fast, model):
    x = draw()
    on_gpu = [tuple(map(to_gpu, x)) for _ in range(2)]
    kept = [fast(*on_gpu[0])]
    grown = counting(GRAPHS, PATCHES, "kernels run")
    kept.append(fast(*on_gpu[1]))
    graphs, patches, kernels = grown()
    assert graphs == 0 and 0 < patches < kernels
    for results in kept:
        assert_same_bits(to_host(results), model(*x))

    # Host tensors are copied to the same places each time.
    fast(*x)
    grown = counting(GRAPHS, PATCHES, "cuMemAlloc_v2")
    other = draw()
    assert_same_bits(fast(*other), model(*other))
    assert grown() == [0, 0, 0]


def test_misaligned_tensors_are_staged(fast, model, libraries):
    grown = counting("cuMemcpyAsync", "bytes to host", "bytes from host")
    check_on_gpu(fast, model, draw(), offset=4)
    assert grown() == [2, 0, 0]
    libraries.output_offset = 8
    check_on_gpu(fast, model, draw())
    assert grown() == [4, 0, 0]


def test_sizes_that_grow_shrink_and_are_zero(fast, model):
    for batch in (0, 1, 70, 1, 0, 33, 200, 70):
        x = draw(batch)
        assert_same_bits(fast(*x), model(*x))
        check_on_gpu(fast, model, x)
    with pytest.raises(ValueError, match=f"up to {BOUND}"):
        fast(*map(to_gpu, draw(BOUND + 1)))


def test_one_graph_serves_all_sizes(fast, model):
    grown = counting(GRAPHS, "cuGraphLaunch", "cuLaunchKernelEx")
    for batch in (*range(1, 20), 300, 0, 2):
        check_on_gpu(fast, model, draw(batch))
    assert grown() == [1, 22, 0]


@pytest.mark.parametrize(("capability", "overlaps"), [(90, True), (80, False)])
def test_kernels_in_a_graph_start_early(folder, model, monkeypatch, capability, overlaps):
    monkeypatch.setenv("SOFTGPU_CAPABILITY", str(capability))
    grown = counting("kernels run", "early starts")
    check_on_gpu(qt.load(folder / "cuda.qtm"), model, draw())
    kernels, early = grown()
    assert early == (kernels - 1 if overlaps else 0)


def test_another_thread_may_synchronize_the_device(folder, model):
    def synchronize():
        with on_device():
            while not done.is_set():
                call("cuCtxSynchronize")

    done, grown = threading.Event(), counting("cuStreamBeginCapture_v2")
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(synchronize)
        try:
            for batch in range(1, 5):
                fast, x = qt.load(folder / "cuda.qtm"), draw(batch)
                check_on_gpu(fast, model, x)
                fast.profile(*x)
        finally:
            done.set()
        other.result()
    assert grown() == [0]


def test_a_run_on_another_stream_waits_for_the_last(fast, model, libraries):
    first, second = new_stream(), new_stream()
    grown = counting("cuStreamWaitEvent")
    for stream, waits in [(first, 0), (first, 0), (second, 1), (0, 2), (0, 2)]:
        libraries.stream = stream
        check_on_gpu(fast, model, draw())
        assert grown() == [waits]
    fast(*draw())
    assert grown() == [3]


def capture(libraries, body):
    """Returns the graph of what `body` queues, and its result."""
    libraries.stream = stream = new_stream()
    graph = ctypes.c_uint64()
    with on_device():
        call("cuStreamBeginCapture_v2", stream, 0)
        try:
            result = body()
        finally:
            call("cuStreamEndCapture", stream, ctypes.byref(graph))
        return create("cuGraphInstantiateWithFlags", graph, 0), result


def test_within_the_callers_graph(fast, model, libraries):
    inputs = tuple(map(to_gpu, draw()))
    with pytest.raises(ValueError, match="run the model once"):
        capture(libraries, lambda: fast(*inputs))
    fast(*inputs)
    graph, results = capture(libraries, lambda: fast(*inputs))

    # The graph outlives the arena's growth.
    check_on_gpu(fast, model, draw(100))
    x = draw()
    for static, values in zip(inputs, x, strict=True):
        static.copy_(values)
    with on_device():
        call("cuGraphLaunch", graph, 0)
    assert_same_bits(to_host(results), model(*x))


@pytest.mark.parametrize("position", [0, 299])
def test_a_check_that_fails_in_the_callers_graph_fails_the_next_call(libraries, position):
    table, good = torch.arange(5.0), torch.arange(300) % 5
    fast = qt.compile(lambda ids: table[ids], (good,), target="cuda")
    ids = to_gpu(good)
    fast(ids)
    graph, result = capture(libraries, lambda: fast(ids))

    def replay(values):
        ids.copy_(values)
        with on_device():
            call("cuGraphLaunch", graph, 0)

    replay(good)
    assert_same_bits(fast(good), table[good])
    # A good replay does not hide a bad one before it.
    replay(good.index_fill(0, torch.tensor(position), 5))
    replay(good.flip(0))
    assert_same_bits(result.cpu(), table[good.flip(0)])
    with pytest.raises(ValueError, match=r"an earlier replay .* out of range"):
        fast(ids)
    assert_same_bits(fast(good), table[good])


def test_the_runtimes_own_kernel_assembles():
    source = Path(__file__).parents[2] / "lib/Runtime/CUDA/PendingFailures.cpp"
    cuda.check_ptx(re.search(r'R"\((.*)\)";', source.read_text(), re.DOTALL)[1])


def test_loop_has_a_graph_for_each_stretch(libraries):
    x = torch.rand(3, 5) + 0.5
    fast = qt.compile(torch.jit.script(halve_until_small), (x,), target="cuda")
    grown = counting(GRAPHS)
    for gain in (40, 0.5, -7):
        expected = halve_until_small(gain * x)
        assert_same_bits(fast(gain * x), expected)
        assert_same_bits(fast(to_gpu(gain * x)).cpu(), expected)
    # They are in front of the loop, within it, and behind it.
    assert grown() == [3]

    grown = counting("kernels run")
    fast(40 * x)
    (in_a_run,) = grown()
    assert len(fast.profile(40 * x)) < in_a_run
    assert grown() == [2 * in_a_run]
    with pytest.raises(ValueError, match="a model with a loop"):
        capture(libraries, lambda: fast(to_gpu(x)))


def test_profile_and_report(model):
    x = draw(64)
    fast = qt.compile(model, x, target="cuda")
    launches = fast.profile(*map(to_gpu, x))
    assert {f"layers.{index}" for index in range(4)} <= {module for module, _ in launches}
    assert all(seconds >= 0 for _, seconds in launches)
    assert sum(row.seconds for row in fast.report(*x).rows) > 0


def test_weights_go_up_once_and_everything_is_freed(folder):
    kinds = ("allocations", "graphs", "executable graphs", "streams", "events", "modules")
    live = counting(*(f"live {kind}" for kind in kinds))
    fast = qt.load(folder / "cuda.qtm")
    x = draw()
    uploaded = counting("bytes from host")
    fast(*x)
    assert uploaded() == [sum(own.nbytes for own in x)]
    fast.profile(*draw(9))
    del fast
    assert live() == [0] * len(kinds)


def test_the_callers_context_stays_current(folder, model, monkeypatch):
    monkeypatch.setenv("SOFTGPU_DEVICES", "2")
    call("cuInit", 0)
    outer = create("cuCtxGetCurrent")
    fast = qt.load(folder / "cuda.qtm")
    fast(*draw())
    assert create("cuCtxGetCurrent") == outer
    with on_device(1):
        context = create("cuCtxGetCurrent")
        check_on_gpu(fast, model, draw())
        with pytest.raises(ValueError, match="on CUDA device 1, but the model is on device 0"):
            fast(*(to_gpu(x, device=1) for x in draw()))
        assert create("cuCtxGetCurrent") == context
        second = qt.load(folder / "cuda.qtm")
    check_on_gpu(second, model, draw(), device=1)


def test_a_model_goes_to_the_device_that_torch_calls_current(folder, model, monkeypatch):
    monkeypatch.setenv("SOFTGPU_DEVICES", "2")
    with on_device(1):
        # After work on another device, torch goes back to its own only when it has to.
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_initialized", lambda: True)
            patch.setattr(torch.cuda, "current_device", lambda: 0)
            loaded = qt.load(folder / "cuda.qtm")
            compiled = qt.compile(folder / "model.mlir", target="cuda:sm_80")
        without_torch = qt.load(folder / "cuda.qtm")
    for fast, device in ((loaded, 0), (compiled, 0), (without_torch, 1)):
        check_on_gpu(fast, model, draw(), device=device)


def test_a_strided_cupy_array_stays_on_its_device(folder, model, monkeypatch):
    monkeypatch.setenv("SOFTGPU_DEVICES", "2")
    with on_device(1):
        fast = qt.load(folder / "cuda.qtm")
    x, shift = draw(8)
    transposed = gpu_arrays.CupyArray(to_cupy(x.numpy(), device=1).array.T, device=1)
    with on_device(0):
        results = fast(transposed, to_cupy(shift.numpy(), device=1))
    assert_same_bits(tuple(torch.from_numpy(own.get()) for own in results), model(x.t(), shift))


def test_tensors_in_the_wrong_place(fast, folder, model):
    x, shift = draw()
    with pytest.raises(ValueError, match="input 1 must be on the GPU"):
        fast(to_gpu(x), shift)
    with pytest.raises(ValueError, match="input 1 must be in host memory"):
        fast(x, to_gpu(shift))
    with pytest.raises(ValueError, match="input 1 is not in the memory of a CUDA device"):
        fast(to_gpu(x), shift.as_subclass(gpu_arrays.CudaTensor))
    with pytest.raises(TypeError, match="input 1 must have dtype float32, but has int32"):
        fast(to_gpu(x), to_gpu(shift.int()))
    for other in (
        qt.load(folder / "cpu.qtm"),
        qt.compile(folder / "model.mlir", target="reference"),
    ):
        with pytest.raises(ValueError, match=f"on a GPU, but the model runs on {other.target}"):
            other(to_gpu(x), to_gpu(shift))
    check_on_gpu(fast, model, (x, shift))


@pytest.mark.parametrize(
    ("file", "capability", "target"),
    [
        ("cuda", 90, "cuda:sm_90"),
        ("cuda", 86, "cuda:sm_80"),
        ("cuda", 100, "cuda:sm_80"),
        ("both", 90, "cuda:sm_90"),
        ("both", 80, "cpu:generic"),
    ],
)
def test_variant_follows_the_compute_capability(
    folder, model, monkeypatch, file, capability, target
):
    monkeypatch.setenv("SOFTGPU_CAPABILITY", str(capability))
    fast, x = qt.load(folder / f"{file}.qtm"), draw()
    assert fast.target == target
    assert_same_bits(fast(*x), model(*x))


def test_hopper_needs_a_newer_driver(folder, monkeypatch):
    monkeypatch.setenv("SOFTGPU_VERSION", "12030")
    assert qt.load(folder / "cuda.qtm").target == "cuda:sm_80"
    with pytest.raises(qt.LoadError, match="the CUDA driver is too old"):
        qt.compile(folder / "model.mlir", target="cuda:sm_90")(*draw())
    monkeypatch.setenv("SOFTGPU_VERSION", "12040")
    assert qt.load(folder / "cuda.qtm").target == "cuda:sm_90"


def test_a_driver_that_may_not_compile(folder, monkeypatch):
    monkeypatch.setenv("CUDA_DISABLE_PTX_JIT", "1")
    assert qt.load(folder / "both.qtm").target == "cpu:generic"
    with pytest.raises(qt.LoadError, match="JIT_COMPILATION_DISABLED"):
        qt.load(folder / "cuda.qtm")


def test_too_old_a_gpu(folder, monkeypatch):
    monkeypatch.setenv("SOFTGPU_CAPABILITY", "75")
    message = r"sm_80 needs compute capability 8\.0 or later, but CUDA device 0 .* has 7\.5"
    with pytest.raises(qt.LoadError, match=message):
        qt.load(folder / "cuda.qtm")

    fast = qt.compile(folder / "model.mlir", target="cuda")
    assert fast.report().rows and fast.mlir("target")
    for use in (fast, fast.report, lambda *x: fast(*map(to_gpu, x))):
        with pytest.raises(qt.LoadError, match=message):
            use(*draw())


def test_rejected_ptx_comes_with_the_drivers_log(folder, tmp_path):
    contents = (folder / "cuda.qtm").read_bytes().replace(b"\tret;", b"\trot;")
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.restype = ctypes.c_uint64
    body = contents[32:]
    sealed = checksum(body, ctypes.c_size_t(len(body))).to_bytes(8, "little")
    (tmp_path / "bad.qtm").write_bytes(contents[:24] + sealed + body)
    with pytest.raises(qt.LoadError, match=r"cannot load the model's PTX.*\n.*'rot'"):
        qt.load(tmp_path / "bad.qtm")


def test_exhausted_memory(fast, folder, model, monkeypatch):
    check_on_gpu(fast, model, draw())
    monkeypatch.setenv("SOFTGPU_MEMORY", str(count("live bytes")))
    with pytest.raises(MemoryError, match="for the weights on CUDA device 0: out of memory"):
        qt.load(folder / "cuda.qtm")

    monkeypatch.setenv("SOFTGPU_MEMORY", str(count("live bytes") + 16384))
    with pytest.raises(MemoryError, match="for the arena on CUDA device 0: out of memory"):
        fast(*draw(BOUND))
    check_on_gpu(fast, model, draw())


def test_c_functions_refuse_a_model_that_is_not_on_a_gpu(folder):
    api = ctypes.CDLL("libqtensor_runtime.so")
    api.qt_last_error.restype = ctypes.c_char_p
    contents = (folder / "cuda.qtm").read_bytes()
    model, result = ctypes.c_void_p(), ctypes.byref(ctypes.c_void_p())
    assert api.qt_model_inspect(contents, ctypes.c_size_t(len(contents)), ctypes.byref(model)) == 0
    assert api.qt_model_device(model) == -1
    assert api.qt_context_create(model, None, result) == 1
    assert api.qt_last_error() == b"an inspected model cannot run"
    assert api.qt_device_allocate(model, ctypes.c_size_t(4), result) == 1
    assert api.qt_last_error() == b"the model is not on a CUDA device"
    api.qt_model_destroy(model)

    cpu = _runtime.Executable((folder / "cpu.qtm").read_bytes(), 1)
    with pytest.raises(ValueError, match="its tensors must be in host memory"):
        cpu.enqueue([x.numpy() for x in draw()], np.empty, 0)


# The driver is opened once for a process, but a failure to open it is not final.
FIND_THE_DRIVER = """
import ctypes, os, sys
import numpy as np
import qtensor as qt

def attempt(action):
    try:
        print(action())
    except qt.LoadError as error:
        print(error)

def load():
    attempt(lambda: qt.load("cuda.qtm").target + " runs")
    print(qt.load("both.qtm").target)

x = np.zeros((1, 8), np.float32)
compiled = qt.compile("model.mlir", target="cuda")
compiled.save("again.qtm")
attempt(lambda: compiled(x, x))
load()
ctypes.CDLL(sys.argv[1])
for name, value in [("SOFTGPU_VERSION", "11080"), ("SOFTGPU_DEVICES", "0")]:
    os.environ[name] = value
    load()
    del os.environ[name]
load()
"""

without_a_driver = pytest.mark.skipif(
    os.path.exists("/dev/nvidiactl"), reason="this machine has a CUDA driver"
)


@without_a_driver
def test_no_driver_an_old_one_and_no_device(folder):
    command = [sys.executable, "-c", FIND_THE_DRIVER, cuda.software_gpu_folder() / "libcuda.so.1"]
    lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    assert lines[0].count("there is no CUDA driver") == 1
    assert "there is no CUDA driver" in lines[1]
    assert "the CUDA driver is too old: it supports CUDA 11.8" in lines[3]
    assert "there is no CUDA device" in lines[5]
    assert lines[7] == "cuda:sm_90 runs"
    assert lines[2::2] == ["cpu:generic"] * 3 + ["cuda:sm_90"]
    assert (folder / "again.qtm").read_bytes() == (folder / "cuda.qtm").read_bytes()


@without_a_driver
def test_qt_run_without_a_driver(folder):
    done = run_tool("qt-run", folder / "cuda.qtm", "--info")
    assert done.stdout.startswith("target: cuda:sm_90\ninput 0: float32")
    assert "there is no CUDA driver" in done.stderr
    assert "no CUDA driver" in run_tool("qt-run", folder / "cuda.qtm", "--bench", status=1).stderr


def test_qt_run(model, monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda.software_gpu_folder()), prepend=":")
    monkeypatch.chdir(tmp_path)
    x, options = draw(), ["--info", "--bench", "--profile"]
    qt.compile(model, x, target="cuda").save("model.qtm")
    for index, values in enumerate(x):
        np.save(f"x{index}.npy", values.numpy())
        options += ["--input", f"x{index}.npy", "--output", f"y{index}.npy"]
    output = run_tool("qt-run", "model.qtm", *options).stdout
    results = tuple(torch.from_numpy(np.load(f"y{index}.npy")) for index in range(2))
    assert_same_bits(results, model(*x))
    assert re.search(r"median .* on CUDA device 0", output)
    assert re.search(r"^ +\d+ +\d+\.\d  layers\.3$", output, re.MULTILINE)
