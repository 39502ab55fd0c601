"""Modules that hold named tensors, or other named modules."""

from typing import Any, Self

import torch

from .._tensor import NamedTensor


def _key(name: str) -> str:
    return f"_{name}_named"


class Module(torch.nn.Module):
    """A module whose parameters and buffers may be named tensors.

    PyTorch gets the plain tensor of `weight` as `_weight_named`. The names are put on at each
    read, so they survive whatever replaces it, as `to` and `torch.export` do.
    """

    def register_parameter(self, name: str, param: Any) -> None:
        """Takes a named tensor too."""
        if isinstance(param, NamedTensor):
            name, param = self._keep_names(name, param)
            if not isinstance(param, torch.nn.Parameter):
                param = torch.nn.Parameter(param)
        super().register_parameter(name, param)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Takes a named tensor too."""
        if isinstance(tensor, NamedTensor):
            name, tensor = self._keep_names(name, tensor)
        super().register_buffer(name, tensor, persistent)

    def _keep_names(self, name: str, x: NamedTensor) -> tuple[str, torch.Tensor]:
        vars(self).pop(name, None)
        vars(self).setdefault("_axis_names", {})[name] = x._names, x._hidden
        return _key(name), x._tensor

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_axis_names", ()):
            return super().__getattr__(name)
        return NamedTensor._of(super().__getattr__(_key(name)), *self._axis_names[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_axis_names", ()):
            if not isinstance(value, NamedTensor):
                raise TypeError(f"{name!r} must stay a NamedTensor, not a {type(value).__name__}")
        elif not (isinstance(value, NamedTensor) and isinstance(value._data, torch.nn.Parameter)):
            super().__setattr__(name, value)
            return
        super().__setattr__(_key(name), value._tensor)
        self._keep_names(name, value)


class ModuleList(torch.nn.ModuleList):
    def spec(self, *args: Any, **kwargs: Any) -> Self:
        """Gives every module the same spec."""
        module: Any
        for module in self:
            module.spec(*args, **kwargs)
        return self
