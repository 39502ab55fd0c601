"""Makes NNCF's quantizers round under the tracer as they do everywhere else.

They notice the tracer and switch to torch.ao's formula, which differs from theirs near ties.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def _ignore_tracer(quantizer: Any) -> None:
    quantize = quantizer.quantize
    vars(quantizer).update(
        run_export_quantization=lambda x: x,
        quantize=lambda x, execute_traced_op_as_identity=False: quantize(x),
    )


def prepare_nncf_quantizers(model: torch.nn.Module) -> AbstractContextManager[Any]:
    """Changes the quantizers of `model`, if it has any, and returns a context to trace it in."""
    layers = sys.modules.get("nncf.torch.quantization.layers")
    quantizers = [m for m in model.modules() if layers and isinstance(m, layers.BaseQuantizer)]
    for quantizer in quantizers:
        if "run_export_quantization" not in vars(quantizer):
            _ignore_tracer(quantizer)
    # Without a C++ compiler NNCF's kernels use torch.compile, which the tracer refuses.
    return torch.compiler.set_stance("force_eager") if quantizers else nullcontext()
