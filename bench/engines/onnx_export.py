"""The ONNX files that ONNX Runtime and OpenVINO start from."""

from pathlib import Path

import torch
from onnxruntime import quantization

from bench.case import Array, Case

INPUT = "input"


def float_model(case: Case) -> Path:
    def write(path: Path) -> None:
        model, inputs = case.network.model, (case.example,)
        torch.onnx.export(model, inputs, path, input_names=[INPUT], opset_version=17, dynamo=False)

    return case.cached("float.onnx", write)


def qdq_model(case: Case) -> Path:
    """Unsigned activations: on x86, signed ones put ONNX Runtime on float or slow kernels."""

    def write(path: Path) -> None:
        prepared = path.with_name("prepared.onnx")
        quantization.quant_pre_process(float_model(case), prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            path,
            _Reader(case.calibration),
            quant_format=quantization.QuantFormat.QDQ,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
        )
        prepared.unlink()

    return case.cached("qdq.onnx", write)


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, batches: list[Array]) -> None:
        self._feeds = ({INPUT: batch} for batch in batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)
