"""The PTX of whole networks assembles cleanly, and the check of PTX refuses what it should."""

import pytest
import torch

import qtensor as qt
from support import cuda
from support.models import in_state
from support.running import trace
from test_networks import images, prepared

KERNEL = """.version 7.0
.target sm_80
.address_size 64
{declarations}
.visible .entry kernel(.param .u64 address) {directives} {{
  .reg .b64 %rd;
  .reg .f32 %f<64>;
  ld.param.u64 %rd, [address];
  ld.global.f32 %f0, [%rd];
  {body}
  st.global.f32 [%rd], %f0;
  ret;
}}
"""


def kernel(body, declarations="", directives=""):
    return KERNEL.format(body=body, declarations=declarations, directives=directives)


@pytest.mark.parametrize(
    ("name", "builds"),
    [
        ("resnet18", [(64, "cuda:sm_90"), (1, "cuda:sm_80")]),
        ("resnet50", [(1, "cuda:sm_90"), (64, "cuda:sm_90"), (64, "cuda:sm_80")]),
        ("mobilenet_v2", [(1, "cuda:sm_90"), (64, "cuda:sm_90")]),
    ],
    ids=["resnet18", "resnet50", "mobilenet_v2"],
)
def test_network_at_full_size(name, builds, tmp_path):
    # These are too large for the software GPU, and take tiles that smaller images do not.
    model = trace(in_state(prepared(name, "x86", 64), "converted"), images(1, 64))
    for batch, target in builds:
        x = torch.empty(batch, 3, 224, 224)
        qt.compile(model, (x,), target=target, strict=True).save(tmp_path / "model.qtm")
        cuda.check_ptx(cuda.read_ptx(tmp_path / "model.qtm"))


def test_exact_arithmetic_passes():
    cuda.check_ptx(kernel("div.rn.f32 %f0, %f0, 0f40400000;"))


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("ex2.approx.f32 %f0, %f0;", "approximate"),
        ("div.full.f32 %f0, %f0, 0f40400000;", "approximate"),
        ("add.rn.ftz.f32 %f0, %f0, %f0;", "denormals"),
        ("mul.f32 %f0, %f0, %f0;", "rounding mode"),
        ("add.rn.f32 %f0, %f0;", "error"),
    ],
)
def test_bad_instruction_is_refused(body, complaint):
    with pytest.raises(AssertionError, match=complaint):
        cuda.check_ptx(kernel(body))


def test_external_function_is_refused():
    with pytest.raises(AssertionError, match="external function"):
        cuda.check_ptx(kernel("", ".extern .func (.param .b32 y) __nv_expf(.param .b32 x);"))


def test_spill_is_refused():
    loads = [f"ld.volatile.global.f32 %f{index}, [%rd];" for index in range(1, 64)]
    stores = [f"st.volatile.global.f32 [%rd], %f{index};" for index in range(1, 64)]
    with pytest.raises(AssertionError, match="spill"):
        cuda.check_ptx(kernel("\n".join(loads + stores), directives=".maxnreg 24"))
