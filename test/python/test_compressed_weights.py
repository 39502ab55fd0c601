"""The narrow weights of torchao and NNCF run from their packed codes."""

import copy
from contextlib import nullcontext

import nncf
import pytest
import torch
from torch import nn
from torchao.quantization import (
    Int8DynamicActivationIntxWeightConfig,
    IntxWeightOnlyConfig,
    MappingType,
    PerAxis,
    PerGroup,
    quantize_,
)
from torchao.quantization.qat import QATConfig

import qtensor as qt
from support.running import assert_same_bits

pytestmark = pytest.mark.filterwarnings("error::qtensor.CompileWarning")

ROWS, COLUMNS, GROUP = 256, 1024, 32
SYMMETRIC, ASYMMETRIC = MappingType.SYMMETRIC, MappingType.ASYMMETRIC
# What a file holds besides its weights.
OTHER_BYTES = 24_000


class Projection(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(COLUMNS, ROWS)

    def forward(self, x):
        return self.layer(x)


class Transposed(nn.Module):
    """Stores its weights as GPT-2 does."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(COLUMNS, ROWS) / COLUMNS**0.5)

    def forward(self, x):
        return x @ self.weight


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(ROWS, COLUMNS), nn.Linear(COLUMNS, ROWS, bias=False)
        self.table.weight = self.head.weight

    def forward(self, ids):
        return self.head(self.table(ids))


def example_of(model):
    return torch.randint(ROWS, (3,)) if hasattr(model, "table") else torch.randn(3, COLUMNS)


def check(model, eager, bits, folder, group=GROUP):
    """Holds a model to PyTorch and the interpreter, and its file to the size of the codes."""
    x = example_of(model)
    imported, saved = folder / "model.mlir", folder / "model.qtm"
    # With a step for each row, it is an ordinary layer whose input lacks a quantizer.
    in_float = pytest.warns(qt.CompileWarning, match="its input is not quantized")
    with in_float if group == COLUMNS else nullcontext():
        fast = qt.compile(model, (x,))
        imported.write_text(fast.mlir("imported"))
        assert_same_bits(fast(x), qt.compile(imported, target="reference")(x))
    with torch.no_grad():
        torch.testing.assert_close(fast(x), eager(x))
    assert group == COLUMNS or "qtensor.contract_blocks" in fast.mlir("integer", weights=False)
    fast.save(saved)
    # A group has an f32 step and a byte for its zero point.
    packed = ROWS * COLUMNS * ((0.5 if bits <= 4 else 1) + 5 / group)
    assert saved.stat().st_size < packed + OTHER_BYTES


def dynamic(bits, mapping=SYMMETRIC):
    return Int8DynamicActivationIntxWeightConfig(
        weight_dtype=getattr(torch, f"int{bits}"),
        weight_granularity=PerGroup(GROUP),
        weight_mapping_type=mapping,
    )


def weight_only(bits, mapping=SYMMETRIC, group=GROUP):
    granularity = PerAxis(0) if group == COLUMNS else PerGroup(group)
    return IntxWeightOnlyConfig(getattr(torch, f"int{bits}"), granularity, mapping)


@pytest.mark.parametrize(
    ("configure", "bits", "mapping"),
    [
        (dynamic, 2, ASYMMETRIC),
        (weight_only, 3, ASYMMETRIC),
        (dynamic, 4, SYMMETRIC),
        (weight_only, 5, SYMMETRIC),
        (dynamic, 6, SYMMETRIC),
        (weight_only, 7, ASYMMETRIC),
        (dynamic, 8, ASYMMETRIC),
    ],
)
def test_torchao(configure, bits, mapping, tmp_path):
    quantize_(model := Projection(), configure(bits, mapping))
    check(model, model, bits, tmp_path)


def test_torchao_with_a_step_for_each_row(tmp_path):
    quantize_(model := Projection(), weight_only(4, group=COLUMNS))
    check(model, model, 4, tmp_path, group=COLUMNS)


def test_torchao_table_that_is_the_head_too(tmp_path):
    model = Tied()
    quantize_(model, weight_only(4), lambda _, name: name == "table")
    quantize_(model, dynamic(4))
    check(model, model, 4, tmp_path)


def test_torchao_after_training(tmp_path):
    model = Projection()
    quantize_(model, QATConfig(dynamic(4), step="prepare"))
    model(example_of(model)).square().mean().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    quantize_(model, QATConfig(dynamic(4), step="convert"))
    check(model, model, 4, tmp_path)


def test_torchao_in_bfloat16_computes_in_float32(tmp_path):
    quantize_(model := Projection().bfloat16(), weight_only(4))
    weight, bias = model.layer.weight, model.layer.bias.float()
    exact = weight.qdata * weight.scale.float().repeat_interleave(GROUP, 1)
    check(model, lambda x: x @ exact.T + bias, 4, tmp_path)


@pytest.mark.parametrize(
    ("make", "mode", "group"),
    [
        (Projection, "int4_sym", GROUP),
        (Projection, "int4_asym", GROUP),
        (Transposed, "int4_asym", GROUP),
        (Tied, "int4_sym", GROUP),
        (Projection, "int4_sym", COLUMNS),
        (Projection, "int8_sym", COLUMNS),
        (Transposed, "int8_asym", COLUMNS),
    ],
)
def test_nncf(make, mode, group, tmp_path):
    model, bits = make().eval(), int(mode[3])
    options = {"group_size": -1 if group == COLUMNS else group, "all_layers": True}
    model = nncf.compress_weights(
        model,
        mode=nncf.CompressWeightsMode(mode),
        dataset=nncf.Dataset([example_of(model)]),
        **(options if bits == 4 else {}),
    )
    # NNCF's steps are float16, in which it would round each product.
    check(model, copy.deepcopy(model).float(), bits, tmp_path, group)
