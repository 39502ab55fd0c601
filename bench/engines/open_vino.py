"""OpenVINO's CPU plugin, with the latency hint."""

import io
import logging
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import nncf
import openvino

from bench.case import Case
from bench.engines import NotInt8Error, Run, Variant, onnx_export

_LAYERS = {"Convolution", "FullyConnected", "MatMul"}


def version() -> str:
    return str(openvino.__version__).partition("-")[0]


def variants(case: Case) -> Iterator[Variant]:
    yield Variant("NNCF", partial(_start, case.cached("nncf.xml", partial(_quantize, case))))
    # On AVX2, NNCF's depthwise layers run in float, and those of the QDQ file in int8.
    yield Variant("QDQ", partial(_start, onnx_export.qdq_model(case)))


def _quantize(case: Case, path: Path) -> None:
    nncf.set_log_level(logging.ERROR)
    # The overflow fix would narrow some weights to 7 bits.
    advanced = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.DISABLE)
    with redirect_stdout(io.StringIO()):  # Keeps NNCF's progress bars out of the report.
        model = nncf.quantize(
            openvino.Core().read_model(onnx_export.float_model(case)),
            nncf.Dataset(case.calibration),
            subset_size=len(case.calibration),
            preset=nncf.QuantizationPreset.PERFORMANCE,
            advanced_parameters=advanced,
        )
    openvino.save_model(model, path, compress_to_fp16=False)


def _start(model: Path, threads: int) -> Run:
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    compiled = openvino.Core().compile_model(model, "CPU", config)
    precisions = [
        op.rt_info["runtimePrecision"].astype(str)
        for op in compiled.get_runtime_model().get_ops()
        if op.rt_info["layerType"].astype(str) in _LAYERS
    ]
    if in_float := sum(precision not in ("u8", "i8") for precision in precisions):
        raise NotInt8Error(in_float)
    request = compiled.create_infer_request()
    return lambda x: request.infer([x], share_inputs=True, share_outputs=True)[0]
