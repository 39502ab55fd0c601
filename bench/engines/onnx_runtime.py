"""ONNX Runtime's CPU provider. It optimizes QDQ and QOperator files into the same graph."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnx
import onnxruntime

from bench.case import Case, Run
from bench.encoder_case import EncoderCase
from bench.engines import Variant, check_float_layers, onnx_export

_LINEAR = {"Attention", "Gemm", "FusedGemm", "MatMul", "FusedMatMul"}
_LAYERS = {"Conv", "FusedConv", "NhwcFusedConv", *_LINEAR}
_LOG_ERRORS_ONLY = 3


def version() -> str:
    return str(onnxruntime.__version__)


def variants(case: Case) -> Iterator[Variant]:
    yield Variant("QDQ", partial(_start, case, onnx_export.qdq_model(case), _LAYERS))


def encoder_variants(case: EncoderCase) -> Iterator[Variant]:
    dynamic = onnx_export.fused_dynamic_model(case)
    yield Variant(f"fused, per tensor 8x{case.bits}", partial(_start, case, dynamic, _LINEAR))
    static = onnx_export.qdq_model(case)
    yield Variant(f"static 8x{case.bits}, attention too", partial(_start, case, static, _LINEAR))


def _start(case: Case, model: Path, layers: set[str], threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _LOG_ERRORS_ONLY
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = f"{scratch}/optimized.onnx"
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath).graph
    # A layer's weights are constants, or are dequantized for it. Attention's matmuls have none.
    weights = {tensor.name for tensor in graph.initializer}
    weights |= {node.output[0] for node in graph.node if weights.issuperset(node.input)}
    in_float = sum(node.op_type in layers and node.input[1] in weights for node in graph.node)
    check_float_layers(case, in_float)
    return lambda inputs: session.run(None, inputs)[0]
