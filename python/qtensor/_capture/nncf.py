"""Makes NNCF's quantizers round under the tracer as they do everywhere else.

They notice the tracer and switch to torch.ao's formula, which differs from theirs near ties.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

_SETTINGS = ("level_high", "level_low", "num_bits", "signed")


def _ignore_tracer(quantizer: Any) -> None:
    quantize = quantizer.quantize
    vars(quantizer).update(
        run_export_quantization=lambda x: x,
        quantize=lambda x, execute_traced_op_as_identity=False: quantize(x),
    )


def _find_quantizers(model: torch.nn.Module) -> list[Any]:
    layers = sys.modules.get("nncf.torch.quantization.layers")
    return [m for m in model.modules() if layers and isinstance(m, layers.BaseQuantizer)]


def _fix_settings(quantizer: Any) -> None:
    kind, is_enabled = type(quantizer), quantizer.is_enabled_quantization()
    members = {name: getattr(quantizer, name) for name in _SETTINGS if hasattr(kind, name)}
    members |= {"is_enabled_quantization": lambda _: is_enabled, "to": lambda self, _: self}
    quantizer.__class__ = type(kind.__name__, (kind,), members)


def fix_nncf_settings(model: torch.nn.Module) -> None:
    """Readies any quantizers for the exporter, under which they can neither read flags nor move."""
    for quantizer in _find_quantizers(model):
        _fix_settings(quantizer)


def prepare_nncf_quantizers(model: torch.nn.Module) -> AbstractContextManager[Any]:
    """Changes the quantizers of `model`, if it has any, and returns a context to trace it in."""
    quantizers = _find_quantizers(model)
    for quantizer in quantizers:
        if "run_export_quantization" not in vars(quantizer):
            _ignore_tracer(quantizer)
    # Without a C++ compiler NNCF's kernels use torch.compile, which the tracer refuses.
    return torch.compiler.set_stance("force_eager") if quantizers else nullcontext()
