"""The observer and fake quantizer modules of torch.ao, and torchao's copies of them."""

import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.ao.quantization

from .._compiler import OBSERVER_IS_ON
from .._errors import CompileError

_aten = torch.ops.aten

# Runs an ATen op on the arguments that follow it.
RunOp = Callable[..., Any]


def _classes(name: str) -> tuple[type[Any], ...]:
    """Returns each library's class of that name. A model of torchao's has imported torchao."""
    libraries = (torch.ao.quantization, sys.modules.get("torchao.quantization.pt2e"))
    return tuple(getattr(library, name) for library in libraries if hasattr(library, name))


def check_observers(model: torch.nn.Module) -> None:
    """Refuses a model that still observes, before a trace can run it or stumble over it."""
    quantizers, observers = _classes("FakeQuantizeBase"), _classes("ObserverBase")
    passive = _classes("DerivedObserverOrFakeQuantize")
    owned = {m.activation_post_process for m in model.modules() if isinstance(m, quantizers)}
    observing = [
        path
        for path, module in model.named_modules()
        if (isinstance(module, quantizers) and bool(module.observer_enabled))
        or (
            isinstance(module, observers)
            and not isinstance(module, passive)
            and module not in owned
        )
    ]
    if observing:
        others = f" and {len(observing) - 1} more" if len(observing) > 1 else ""
        raise CompileError(f"error: {OBSERVER_IS_ON} (in module {observing[0]}{others})")


def _behaves_like(module: torch.nn.Module, class_name: str) -> bool:
    return any(type(module).forward is known.forward for known in _classes(class_name))


def is_stock_fake_quantizer(module: torch.nn.Module) -> bool:
    """Whether `run_fake_quantizer` knows what the `forward` of `module` does."""
    return any(_behaves_like(module, c) for c in ("FakeQuantize", "FusedMovingAvgObsFakeQuantize"))


def run_fake_quantizer(module: Any, value: Any, run_op: RunOp) -> Any:
    """Does to `value` what `module` does when its observer is off."""
    observer = module.activation_post_process
    grid, codes = (module.scale, module.zero_point), (observer.quant_min, observer.quant_max)
    if _behaves_like(module, "FusedMovingAvgObsFakeQuantize"):
        flags = module.observer_enabled, module.fake_quant_enabled
        observed = observer.min_val, observer.max_val
        form = module.ch_axis, module.is_per_channel, module.is_symmetric_quant
        op = _aten.fused_moving_avg_obs_fake_quant.default
        return run_op(op, value, *flags, *observed, *grid, 0.0, *codes, *form)
    if not module.fake_quant_enabled:
        return value
    if module.is_per_channel:
        op = _aten.fake_quantize_per_channel_affine.default
        return run_op(op, value, *grid, module.ch_axis, *codes)
    return run_op(_aten.fake_quantize_per_tensor_affine.tensor_qparams, value, *grid, *codes)


def refresh_fused_quantizer(arguments: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments of the fused op, with the scale and zero point that it really uses.

    Even with its observer off, the op ignores those that it is given, and derives its own from
    the observed range. Running it on copies is the one sure way to get the same values.
    """
    low = arguments["running_min"]
    if low.numel() == 0 or not low.isfinite().all():
        return arguments
    grid = {name: arguments[name].clone() for name in ("scale", "zero_point")}
    probe = arguments | grid | {"self": torch.zeros(low.numel(), 1), "ch_axis": 0}
    _aten.fused_moving_avg_obs_fake_quant.default(*probe.values())
    return arguments | grid
