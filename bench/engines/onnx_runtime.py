"""ONNX Runtime's CPU provider. It optimizes QDQ and QOperator files into the same graph."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnx
import onnxruntime

from bench.case import Case
from bench.engines import NotInt8Error, Run, Variant, onnx_export

_FLOAT_LAYERS = {"Conv", "FusedConv", "NhwcFusedConv", "Gemm", "FusedGemm", "MatMul"}
_LOG_ERRORS_ONLY = 3


def version() -> str:
    return str(onnxruntime.__version__)


def variants(case: Case) -> Iterator[Variant]:
    yield Variant("QDQ", partial(_start, onnx_export.qdq_model(case)))


def _start(model: Path, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _LOG_ERRORS_ONLY
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = f"{scratch}/optimized.onnx"
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        nodes = onnx.load(options.optimized_model_filepath).graph.node
    if in_float := sum(node.op_type in _FLOAT_LAYERS for node in nodes):
        raise NotInt8Error(in_float)
    return lambda x: session.run(None, {onnx_export.INPUT: x})[0]
