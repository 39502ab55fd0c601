"""Rewrites a mixture of experts as two linear layers, whose sizes do not depend on the data.

Every expert then runs on every token, and those that the router has not chosen add zero.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .._capture.constants import is_wrapper
from .._errors import CompileError


def _make_linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight.detach().contiguous())
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach().flatten())
    return layer


class _AllExperts(nn.Module):
    """Takes the weights out of `experts`, which follows the library's interface for those."""

    def __init__(self, experts: Any) -> None:
        super().__init__()
        name, weights = "gate_up_proj" if experts.has_gate else "up_proj", experts._parameters
        # Each is (experts, outputs, inputs).
        up, down = (weights.pop(x) for x in (name, "down_proj"))
        if experts.is_transposed:
            up, down = up.mT, down.mT
        self._count, self._width = up.shape[:2]
        self.up_proj = _make_linear(up.flatten(0, 1), weights.pop(f"{name}_bias", None))
        self.down_proj = _make_linear(down.transpose(0, 1).flatten(1), None)
        self.down_bias = weights.pop("down_proj_bias", None)
        self.activation = experts

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        is_chosen = top_k_index[..., None] == torch.arange(self._count)
        shares = torch.where(is_chosen, top_k_weights[..., None], 0).sum(1)
        activate = (
            self.activation._apply_gate if self.activation.has_gate else self.activation.act_fn
        )
        inner = activate(self.up_proj(hidden_states).reshape(-1, self._width))
        inner = inner.reshape(-1, self._count, inner.shape[-1]) * shares[..., None]
        result: Tensor = self.down_proj(inner.flatten(1))
        if self.down_bias is not None:
            result = result + (shares[..., None] * self.down_bias).sum(1)
        return result


def _find_experts(model: nn.Module) -> dict[str, Any]:
    return {
        name: module
        for name, module in model.named_modules()
        if "num_experts" in vars(module) and any(x.dim() == 3 for x in module.parameters(False))
    }


def check_experts(model: nn.Module) -> None:
    for name, experts in _find_experts(model).items():
        # Only the library's interface gives a module this attribute.
        is_plain = vars(experts).get("has_post_expert_norm") is False
        if not is_plain or any(map(is_wrapper, experts.parameters())):
            raise CompileError(
                f"error: module {name} is a mixture of experts, whose sizes depend on the data; "
                "only float experts that use_experts_implementation describes, with no norm of "
                "their own, can be compiled"
            )


def join_experts(model: nn.Module) -> list[str]:
    """Changes `model`. Returns the routers, which should stay in float to choose as they did."""
    routers = []
    for name, experts in _find_experts(model).items():
        parent = name.rpartition(".")[0]
        routers += [
            path
            for path, module in model.get_submodule(parent).named_modules(prefix=parent)
            if any(x.dim() == 2 and len(x) == experts.num_experts for x in module.parameters(False))
            and module is not experts
        ]
        model.set_submodule(name, _AllExperts(experts))
    return routers
