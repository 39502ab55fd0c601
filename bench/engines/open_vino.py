"""OpenVINO's CPU plugin, with the latency hint."""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import nncf
import openvino

from bench.case import Case, Run
from bench.engines import Variant, check_float_layers, onnx_export

_WITH_WEIGHTS = {"Convolution", "FullyConnected"}
_LAYERS = {"MatMul", *_WITH_WEIGHTS}


def version() -> str:
    return str(openvino.__version__).partition("-")[0]


def variants(case: Case) -> Iterator[Variant]:
    def write(path: Path) -> None:
        model = openvino.Core().read_model(onnx_export.float_model(case))
        _quantize(model, case, path, preset=nncf.QuantizationPreset.PERFORMANCE)

    yield Variant("NNCF", partial(_start, case, case.cached("nncf.xml", write), _LAYERS))
    # On AVX2, NNCF's depthwise layers run in float, and those of the QDQ file in int8.
    yield Variant("QDQ", partial(_start, case, onnx_export.qdq_model(case), _LAYERS))


def encoder_variants(case: Case) -> Iterator[Variant]:
    def from_pytorch() -> Any:
        shapes = [(name, x.shape) for name, x in case.inputs[0].items()]
        return openvino.convert_model(case.model, example_input=case.example, input=shapes)

    def from_onnx() -> Any:
        return openvino.Core().read_model(onnx_export.float_model(case))

    def write(read: Callable[[], Any], path: Path) -> None:
        _quantize(read(), case, path, model_type=nncf.ModelType.TRANSFORMER)

    # The first keeps attention as one op, and the second as two matmuls.
    for attention, read in (("sdpa", from_pytorch), ("eager", from_onnx)):
        model = case.cached(f"{attention}.xml", partial(write, read))
        yield Variant(
            f"static 8x{case.bits}, {attention}", partial(_start, case, model, _WITH_WEIGHTS)
        )


def _quantize(model: Any, case: Case, path: Path, **options: Any) -> None:
    nncf.set_log_level(logging.ERROR)
    # The overflow fix narrows weights to 7 bits.
    fix = nncf.OverflowFix.ENABLE if case.bits == 7 else nncf.OverflowFix.DISABLE
    options["advanced_parameters"] = nncf.AdvancedQuantizationParameters(overflow_fix=fix)
    batches = nncf.Dataset(case.calibration)
    with redirect_stdout(io.StringIO()):  # Keeps NNCF's progress bars out of the report.
        quantized = nncf.quantize(model, batches, subset_size=len(case.calibration), **options)
    openvino.save_model(quantized, path, compress_to_fp16=False)


def _start(case: Case, model: Path, layers: set[str], threads: int) -> Run:
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    compiled = openvino.Core().compile_model(model, "CPU", config)
    precisions = [
        op.rt_info["runtimePrecision"].astype(str)
        for op in compiled.get_runtime_model().get_ops()
        if op.rt_info["layerType"].astype(str) in layers
    ]
    in_float = sum(precision not in ("u8", "i8") for precision in precisions)
    check_float_layers(case, in_float)
    request = compiled.create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
