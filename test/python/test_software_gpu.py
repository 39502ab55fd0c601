"""The software GPU computes what the PTX manual says, and catches wrong kernels."""

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np
import pytest

from support.cuda import load_software_gpu
from support.gpu_arrays import on_device

# %data is the one buffer, %own is 16 bytes of it for each thread, and %slot the same in `smem`.
PROLOGUE = """.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 smem[];
.visible .entry probe(.param .u64 buffer) {
.reg .pred %p<2>; .reg .b16 %h<2>; .reg .b32 %t, %slot, %r<16>; .reg .b64 %data, %own, %d<4>;
ld.param.b64 %data, [buffer]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 16, %data;
mov.u32 %slot, smem; mad.lo.u32 %slot, %t, 16, %slot;
"""


class Config(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("num_attributes", c_uint),
    )


class DriverError(Exception):
    pass


def call(name, *arguments):
    if status := getattr(load_software_gpu(), name)(*arguments):
        raise DriverError(status)


def run(body, data, threads=32, shared_bytes=4096, starts_early=False):
    """Returns `data` as one block of the kernel leaves it."""
    context, module, kernel, address = (c_void_p() for _ in range(4))
    result = data.copy()
    host, size = c_void_p(result.ctypes.data), c_size_t(data.nbytes)
    early = (c_uint64 * 9)(6, 1)
    config = Config((1, 1, 1), (threads, 1, 1), shared_bytes, None, ctypes.addressof(early))
    config.num_attributes = starts_early
    with ExitStack() as stack:
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(context), 0)
        call("cuCtxPushCurrent_v2", context)
        stack.callback(call, "cuCtxPopCurrent_v2", None)
        call("cuModuleLoadDataEx", byref(module), f"{PROLOGUE}{body}\n}}".encode(), 0, None, None)
        stack.callback(call, "cuModuleUnload", module)
        call("cuModuleGetFunction", byref(kernel), module, b"probe")
        call("cuMemAlloc_v2", byref(address), size)
        stack.callback(call, "cuMemFree_v2", address)
        call("cuMemcpyAsync", address, host, size, None)
        call("cuLaunchKernelEx", byref(config), kernel, byref(ctypes.pointer(address)), None)
        call("cuMemcpyAsync", host, address, size, None)
    return result


def words(threads=32):
    return np.arange(4 * threads, dtype=np.int32).reshape(threads, 4)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("cvt.rni.s32.f32 %r0, 0f40200000", 2),
        ("cvt.rmi.s32.f32 %r0, 0fBF000000", -1),
        ("cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7FFFFFFF),
        ("cvt.rzi.u8.f32 %r0, 0f43960000", 255),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000", 0),
        ("cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 0x80000000),
        ("cvt.rn.f32.s32 %r0, 16777219", 0x4B800002),
        ("cvt.rz.f32.s32 %r0, 16777219", 0x4B800001),
        ("cvt.rm.f32.s32 %r0, -16777217", 0xCB800001),
        ("mul.rn.f32 %r0, 0f00800000, 0f3F000000", 0x00400000),
        ("fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000),
        ("min.f32 %r0, 0f00000000, 0f80000000", 0x80000000),
        ("max.f32 %r0, 0f7FC00000, 0f3F800000", 0x3F800000),
        ("max.NaN.f32 %r0, 0f7FC00000, 0f3F800000", 0x7FFFFFFF),
        ("copysign.f32 %r0, 0fBF800000, 0f40000000", 0xC0000000),
        ("shl.b32 %r0, 1, 32", 0),
        ("shr.s32 %r0, -8, 40", -1),
        ("shf.r.wrap.b32 %r0, 0x10, 1, 36", 0x10000001),
        ("bfe.s32 %r0, 0x8000, 8, 8", -128),
        ("bfi.b32 %r0, 0x1AB, -1, 8, 8", 0xFFFFABFF),
        ("prmt.b32 %r0, 0x03020180, 0x07060504, 0x8741U", 0xFF070401),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1E", 0x1E),
        ("dp4a.u32.s32 %r0, 0xFF02, 0xFF03, 1", -248),
        ("mov.b32 %r0, 0xFFFF0005; max.s16x2 %r0, %r0, %t", 5),
        ("add.cc.u32 %r0, -1, 1; addc.u32 %r0, 1, 1", 3),
        ("mov.b32 %r0, 0x80; cvt.s64.s8 %d0, %r0; mov.b64 {_, %r0}, %d0", -1),
    ],
)
def test_corner_cases_of_arithmetic(code, expected):
    result = run(f"{code}; st.global.b32 [%own], %r0;", words(), threads=1)
    assert result.view(np.uint32)[0, 0] == expected % 2**32


def test_lanes_diverge_and_meet_at_a_barrier():
    # Thread t sums 1 to t, in a loop that lies after the barrier, and then reads thread 63 - t's.
    body = """
        mov.b32 %r0, 0; mov.b32 %r1, %t; setp.ne.b32 %p0, %t, 0; @%p0 bra LOOP;
        MEET: st.shared.b32 [%slot], %r0; bar.sync 0;
        xor.b32 %r2, %slot, 1008; ld.shared.b32 %r0, [%r2]; st.global.b32 [%own], %r0; ret;
        LOOP: add.s32 %r0, %r0, %r1; add.s32 %r1, %r1, -1; setp.eq.b32 %p0, %r1, 0;
        @!%p0 bra LOOP; bra.uni MEET;"""
    expected = np.arange(64).cumsum()[::-1]
    assert np.array_equal(run(body, words(64), threads=64)[:, 0], expected)
    racing = run(body.replace("bar.sync 0;", ""), words(64), threads=64)
    assert not np.array_equal(racing[:, 0], expected)


COPY = "cp.async.cg.shared.global [%slot], [%own], 16{};"
COMMIT = "cp.async.commit_group;"
TILE = "{%r0, %r1, %r2, %r3}"
STORE_TILE = f"st.global.v4.b32 [%own], {TILE};"
READ_BACK = f"ld.shared.v4.b32 {TILE}, [%slot]; {STORE_TILE}"


def test_a_short_copy_is_filled_with_zeros():
    result = run(COPY.format(", 8") + COMMIT + "cp.async.wait_group 0;" + READ_BACK, words())
    assert np.array_equal(result, words() * [1, 1, 0, 0])


@pytest.mark.parametrize(("commits", "left", "arrives"), [(0, 0, 0), (1, 1, 0), (2, 1, 1)])
def test_a_copy_arrives_only_at_the_wait_that_covers_it(commits, left, arrives):
    body = COPY.format("") + COMMIT * commits + f"cp.async.wait_group {left};" + READ_BACK
    assert np.array_equal(run(body, words()), words()) == arrives


def stage(count, threads):
    """Code that copies the first `count` bytes of the buffer to shared memory."""
    offsets = range(0, count, 16 * threads)
    copies = [f"cp.async.cg.shared.global [%slot+{i}], [%own+{i}], 16;" for i in offsets]
    return "".join(copies) + "cp.async.wait_all; fence.proxy.async; bar.sync 0;"


def as_matrix(fragments):
    """The matrix, 8 wide, whose 16 rows for each warp the threads hold in four registers."""
    return fragments.reshape(-1, 8, 4, 2, 2).transpose(0, 3, 1, 2, 4).reshape(-1, 8)


BYTES = {"u8": np.uint8, "s8": np.int8}


def multiply(lhs, lhs_type, rhs, rhs_type):
    return lhs.view(BYTES[lhs_type]).astype(int) @ rhs.view(BYTES[rhs_type]).astype(int).T


@pytest.mark.parametrize("rhs_type", BYTES)
@pytest.mark.parametrize("lhs_type", BYTES)
def test_mma(lhs_type, rhs_type):
    lhs, rhs = np.random.default_rng(0).integers(256, size=(2, 16, 32), dtype=np.uint8)
    body = f"""{stage(1024, 32)}
        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{%r4, %r5, %r6, %r7}}, [%slot];
        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{%r8, %r9, %r10, %r11}}, [%slot+512];
        mov.b32 %r0, 7;
        mma.sync.aligned.m16n8k32.row.col.s32.{lhs_type}.{rhs_type}.s32
            {TILE}, {{%r4, %r5, %r6, %r7}}, {{%r8, %r10}}, {{%r0, %r0, %r0, %r0}};
        {STORE_TILE}"""
    data = np.concatenate([lhs[:, :16], lhs[:, 16:], rhs[:, :16], rhs[:, 16:]])
    result = as_matrix(run(body, data).view(np.int32)[:32])
    assert np.array_equal(result, multiply(lhs, lhs_type, rhs[:8], rhs_type) + 7)


def start_wgmma(width=32, k=0):
    """Code that multiplies rows of `width` bytes from byte `k`: the first 64 by the next 8."""
    fields = {128: 1, 64: 2, 32: 3}[width] << 62 | 8 * width // 16 << 32
    return f"""
        mov.b64 %d0, smem; shr.u64 %d0, %d0, 4; add.s64 %d0, %d0, {fields + k // 16:#x};
        add.s64 %d1, %d0, {64 * width // 16}; setp.ne.b32 %p0, %t, %t; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.s8 {TILE}, %d0, %d1, %p0;
        wgmma.commit_group.sync.aligned;"""


WAIT = "wgmma.wait_group.sync.aligned 0;"


@pytest.mark.parametrize(("width", "k"), [(32, 0), (64, 32), (128, 0), (128, 96)])
def test_wgmma(width, k):
    rows = np.random.default_rng(0).integers(256, size=(128, width), dtype=np.uint8)
    # Within each line of 128 bytes, the line's number permutes the chunks of 16.
    chunks = np.arange(rows.size // 16)
    swizzled = rows.reshape(-1, 16)[chunks ^ (chunks // 8 % (width // 16))]
    body = stage(rows.size, 128) + start_wgmma(width, k) + WAIT + STORE_TILE
    result = run(body, swizzled, threads=128, shared_bytes=rows.size).view(np.int32)[:128]
    factors = rows[:, k : k + 32]
    assert np.array_equal(as_matrix(result), multiply(factors[:64], "u8", factors[64:72], "s8"))


STORE = "st.global.b32 [%own], %t;"
FAULTS = [
    ("mul.f32 %r0, %r1, %r2;", {}, 218, "probe, PTX line 9: unknown or inexact instruction 'mul.f"),
    ("div.full.f32 %r0, %r1, %r2;", {}, 218, "'div.full.f32'"),
    ("ex2.approx.f32 %r0, %r1;", {}, 218, "'ex2.approx.f32'"),
    ("add.rn.ftz.f32 %r0, %r1, %r2;", {}, 218, "'add.rn.ftz.f32'"),
    ("add.s32 %r0, %r1;", {}, 218, "unsupported operands"),
    ("bra NOWHERE;", {}, 218, "unknown label"),
    ("\nld.global.b32 %r0, [%own+16];", {}, 700, "probe, PTX line 10, block 0, warp 3"),
    ("st.global.b8 [%own+-1], %h0;", {}, 700, "in no allocation"),
    ("ld.global.v2.b32 {%r0, %r1}, [%own+4];", {}, 716, "8 misaligned bytes"),
    ("st.shared.b32 [smem+4096], %t;", {}, 700, "offset 4096 of 4096"),
    ("ld.shared.b32 %r0, [smem+2];", {}, 716, "4 misaligned bytes"),
    ("setp.eq.b32 %p0, %t, 0; @%p0 bra A; bar.sync 0; ret; A: bar.sync 0;", {}, 715, "diverges"),
    (start_wgmma(), {}, 719, "nothing waits for the wgmma"),
    (start_wgmma() + "mov.b32 %r4, %r0; add.s32 %r5, %r4, 1;" + WAIT, {}, 719, "used before"),
    (start_wgmma() + "st.shared.b32 [smem], %t;" + WAIT, {}, 719, "changed under the wgmma"),
    (COPY.format("") + "cp.async.wait_all;" + start_wgmma(), {}, 719, "no fence.proxy.async"),
    (start_wgmma() + WAIT, {"threads": 64}, 715, "four warps"),
    (STORE + "griddepcontrol.wait;", {"starts_early": True}, 719, "before griddepcontrol.wait"),
    ("", {"threads": 1025}, 1, "does not allow 1025 threads"),
    ("", {"shared_bytes": 49153}, 1, "its limit is 49152"),
]


@pytest.mark.parametrize(("body", "options", "status", "text"), FAULTS, ids=[f[3] for f in FAULTS])
def test_faults(body, options, status, text, capfd):
    with pytest.raises(DriverError, match=f"^{status}$"):
        run(body, words(128), **{"threads": 128, **options})
    assert text in capfd.readouterr().err


def test_an_early_kernel_may_read_what_no_kernel_writes():
    body = "ld.global.b32 %r0, [%own+4]; griddepcontrol.wait; st.global.b32 [%own], %r0;"
    assert np.array_equal(run(body, words(), starts_early=True)[:, 0], words()[:, 1])


@pytest.mark.parametrize(
    ("version", "parameters", "driver", "status"),
    [
        ("7.1", 544, 12030, 0),
        ("7.1", 545, 12030, 218),
        ("8.1", 4095, 12030, 0),
        ("8.1", 4096, 12030, 218),
        ("8.4", 1, 12030, 222),
        ("8.4", 1, 12040, 0),
    ],
)
def test_limits_of_each_version(version, parameters, driver, status, monkeypatch):
    monkeypatch.setenv("SOFTGPU_VERSION", str(driver))
    signature = ", ".join(f".param .u64 p{index}" for index in range(parameters))
    header = f".version {version}\n.target sm_80\n.address_size 64\n"
    ptx, module = f"{header}.entry probe({signature}) {{ ret; }}".encode(), c_void_p()
    with on_device():
        assert load_software_gpu().cuModuleLoadDataEx(byref(module), ptx, 0, None, None) == status
        if module:
            call("cuModuleUnload", module)


def test_synchronizing_fails_during_a_capture_and_spoils_it():
    stream, graph = c_void_p(), c_void_p()
    with on_device():
        call("cuStreamCreate", byref(stream), 1)
        call("cuStreamBeginCapture_v2", stream, 1)
        with pytest.raises(DriverError, match="900"):
            call("cuCtxSynchronize")
        with pytest.raises(DriverError, match="901"):
            call("cuStreamEndCapture", stream, byref(graph))
        call("cuCtxSynchronize")
        call("cuStreamDestroy_v2", stream)
