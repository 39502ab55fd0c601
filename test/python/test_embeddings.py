"""Quantized embedding tables, and tables that an output layer shares."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization
from torch.ao.nn import quantized

import qtensor as qt
from support.running import Everywhere, run_everywhere


def quantize_table(kind, table):
    table.qconfig = quantization.float_qparams_weight_only_qconfig
    return kind.from_float(table)


def test_embedding():
    model = quantize_table(quantized.Embedding, nn.Embedding(30, 12))
    ids = torch.randint(30, (3, 5))
    torch.testing.assert_close(run_everywhere(model, ids), model(ids))


@pytest.mark.parametrize("has_last_offset", [False, True])
def test_bags(has_last_offset):
    model = quantize_table(quantized.EmbeddingBag, nn.EmbeddingBag(30, 12, mode="sum"))
    model.include_last_offset = has_last_offset
    inputs = torch.randint(30, (9,)), torch.tensor([0, 2, 2, 7, 9]), torch.randn(9)
    torch.testing.assert_close(run_everywhere(model, *inputs), model(*inputs))


def test_a_tied_table_is_stored_once(tmp_path):
    codes = torch.randint(-127, 128, (3001, 66), dtype=torch.int8)
    steps = torch.rand(len(codes)) / 100 + 0.01
    dequantize = torch.ops.quantized_decomposed.dequantize_per_channel

    def model(ids):
        rows = F.embedding(ids, codes) * F.embedding(ids, steps[:, None])
        hidden = torch.fake_quantize_per_tensor_affine(rows, 0.02, 128, 0, 255)
        return rows, F.linear(hidden, dequantize(codes, steps, None, 0, -127, 127, torch.int8))

    ids = torch.tensor([0, 17, 1500, 2999, 3000])
    rows, logits = Everywhere(model, (ids,), cuda_targets=())(ids)
    torch.testing.assert_close((rows, logits), model(ids), rtol=1e-5, atol=1e-4)
    for target in qt.available_targets():
        qt.compile(model, (ids,), target=target).save(tmp_path / "model.qtm")
        assert (tmp_path / "model.qtm").stat().st_size < 1.5 * codes.numel(), target
