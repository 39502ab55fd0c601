"""The ONNX files that ONNX Runtime and OpenVINO start from."""

from functools import partial
from pathlib import Path

import onnx
import torch
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from bench.case import Case, Inputs
from bench.encoder_case import EncoderCase


def float_model(case: Case) -> Path:
    return case.cached("float.onnx", partial(_export, case))


def qdq_model(case: Case) -> Path:
    """Unsigned activations: on x86, signed ones put ONNX Runtime on float or slow kernels."""
    # An encoder's layers have their results quantized too, or some fall back to float.
    layers = ["Conv", "Gemm", "MatMul"] if isinstance(case, EncoderCase) else None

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
            reduce_range=case.bits == 7,
            op_types_to_quantize=layers,
        )
        prepared.unlink()

    return case.cached("qdq.onnx", write)


def fused_dynamic_model(case: EncoderCase) -> Path:
    """ONNX Runtime's own recipe for transformers: its fusions, and then dynamic quantization."""

    def write(path: Path) -> None:
        kind = {"text": "bert", "photos": "vit", "speech": "bart"}[case.encoder.reads]
        config = case.encoder.config
        # The fusions look for the size arithmetic of open axes.
        axes = {name: dict(enumerate(case.bounds)) for name in case.inputs[0]}
        _export(case, path, axes)
        sizes = config.num_attention_heads, config.hidden_size
        optimizer.optimize_model(str(path), kind, *sizes, opt_level=0).save_model_to_file(str(path))
        quantization.quantize_dynamic(
            path,
            path,
            op_types_to_quantize=["Attention", "Gemm", "MatMul"],
            per_channel=True,
            reduce_range=case.bits == 7,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )

    return case.cached("dynamic.onnx", write)


def _export(case: Case, path: Path, axes: dict[str, dict[int, str]] | None = None) -> None:
    torch.onnx.export(
        # ONNX Runtime fuses eager attention, but not what the exporter makes of PyTorch's op.
        case.encoder.load("eager") if isinstance(case, EncoderCase) else case.model,
        case.example,
        path,
        input_names=list(case.inputs[0]),
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, batches: list[Inputs]) -> None:
        self._feeds = iter(batches)

    def get_next(self) -> Inputs | None:
        return next(self._feeds, None)
