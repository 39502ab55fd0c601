"""`qtensor.QTensor`."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from .._labels import is_capturing
from .._labels.capture import is_exporting, static_shape, untraced
from . import capture, dispatch, hooks
from .carrier import Carrier, as_plain
from .steps import Lost, Steps, are_equal, values_of
from .table import Function


def _broadcasts(steps: Steps, shape: Sequence[int]) -> bool:
    sizes = zip(reversed(steps.shape), reversed(shape), strict=False)
    return steps.ndim <= len(shape) and all(count in (1, size) for count, size in sizes)


def _lay_along_channels(steps: Steps, x: torch.Tensor) -> Steps:
    """Reads steps in the shape of a convolution's weight, [C, 1, 1, 1], as those of its result."""
    shape = static_shape(x)
    if steps.ndim < 3 or steps.size != len(steps):
        return steps
    by_channel = steps.squeeze(-1)
    if not _broadcasts(steps, shape):
        return by_channel if _broadcasts(by_channel, shape) else steps
    # With as many samples as channels, only the origin of the tensor tells which are meant.
    if isinstance(x, Carrier) and x._channel_axis == -by_channel.ndim:
        is_ambiguous = _broadcasts(by_channel, shape) and not are_equal(steps, x._steps)
        return by_channel if is_ambiguous else steps
    return steps


def _to_steps(eps: Any, x: torch.Tensor) -> Steps:
    if x.is_complex() or x.is_quantized or x.dtype == torch.bool:
        raise TypeError(f"a tensor of {x.dtype} cannot have an eps")
    try:
        with untraced(), as_plain():
            steps = values_of(eps).copy()
    except (Lost, TypeError, ValueError):
        raise TypeError(f"eps must be a real number or a tensor of those, but is {eps!r}") from None
    if not (np.isfinite(steps) & (steps > 0)).all():
        raise ValueError(f"eps must be positive and finite, but is {steps}")
    steps, shape = _lay_along_channels(steps, x), static_shape(x)
    if not _broadcasts(steps, shape):
        raise ValueError(
            f"an eps of shape {list(steps.shape)} does not broadcast to the shape {list(shape)}"
        )
    return steps


def _declare(x: torch.Tensor, eps: Any, warns: bool = True) -> torch.Tensor:
    if not isinstance(eps, torch.Tensor):
        return capture.declare(x, capture.to_scales(_to_steps(eps, x), x.device), warns)
    # A tensor stays in the graph, where the importer refuses one that depends on an input.
    # An export has no values, so numbers stand in for them.
    shape = static_shape(eps)
    steps = _to_steps(np.ones(shape) if is_exporting() else eps, x)
    return capture.declare(x, eps if steps.shape == shape else eps.squeeze(-1), warns)


def _run(cls: type[Carrier], func: Function, types: Any, args: Sequence[Any], kwargs: Any) -> Any:
    if hook := hooks.find(func):
        return hooks.run(hook, args, kwargs)
    return dispatch.run(cls, func, types, args, kwargs)


class QTensor(Carrier):
    """A tensor of real values, with an optional `eps`: a step that each is a whole multiple of.

    Ops give their results the eps that is sure to hold, or none, with an `EpsWarning`.
    """

    def __new__(cls, data: Any, eps: Any = None) -> Any:
        """Copies a tensor, which keeps its history and by default its eps, an array or a list."""
        if not isinstance(data, torch.Tensor):
            is_array = isinstance(data, np.ndarray)
            data = torch.tensor(data, dtype=None if is_array else torch.get_default_dtype())
        if is_exporting():
            capture.check_no_hooks()
            return data.clone() if eps is None else _declare(data, eps)

        steps = None if eps is None else _to_steps(eps, data)
        if isinstance(data, Carrier) and (steps is None or are_equal(steps, data._get_steps())):
            steps = data._get_steps() if steps is None else steps
            return cls._adopt(data.clone(), steps)
        with as_plain():
            fresh = _declare(data, eps) if is_capturing() and eps is not None else data.clone()
        if type(fresh) is torch.Tensor:
            return cls._adopt(fresh, steps)
        if is_capturing():
            return fresh
        raise TypeError(f"a {type(data).__name__} cannot become a QTensor")

    def __init__(self, data: Any, eps: Any = None) -> None:
        super().__init__()

    @property
    def eps(self) -> torch.Tensor | None:
        """The step, which broadcasts against the tensor. It is at least as wide as float32.

        Assigning a number or a tensor stores a copy, and is taken on trust. None clears it.
        """
        self._report_pending_loss()
        if (steps := self._get_steps()) is None:
            return None
        dtype = torch.promote_types(self.dtype, torch.float32)
        with untraced():
            return torch.tensor(steps, dtype=dtype, device=self.device)

    @eps.setter
    def eps(self, eps: Any) -> None:
        steps = None if eps is None else _to_steps(eps, self)
        is_new = steps is not None and not are_equal(steps, self._steps)
        if is_new and torch._C._is_tracing() and not capture.is_state(self):
            with as_plain():
                self.copy_(_declare(self, eps, warns=False))
        self._set_steps(steps)

    @classmethod
    def __torch_function__(
        cls, func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        # Dims and named tensors take themselves apart, and then call again.
        if not all(issubclass(cls, own) for own in types):
            return NotImplemented
        # The laws read values, so Dynamo must leave these ops out of its graphs.
        run = torch.compiler.disable(_run) if torch.compiler.is_dynamo_compiling() else _run
        return run(cls, func, types, args, kwargs or {})

    @classmethod
    def hookMethod(cls, name: str | Function, hook: Function) -> None:
        """Calls `hook` in the place of a torch function, whenever that is given a QTensor.

        A bare name stands for every function of that name. "torch.relu", "Tensor.relu", "F.relu"
        and the function itself stand for one. Inside the hook, that function is torch's own.

        Raises:
            KeyError: If it is already overridden.
        """
        hooks.add(name, hook)

    @classmethod
    def unhookMethod(cls, name: str | Function) -> None:
        """Removes the hook that was added under this name or function."""
        hooks.remove(name)

    @classmethod
    def getOverriddenMethods(cls) -> set[str]:
        """Returns the names that cannot be hooked: the class's own, and those that have a hook."""
        return hooks.names()

    def as_subclass(self, cls: type[Any]) -> Any:
        """A view of another class, which has no eps."""
        self._expose()
        return super().as_subclass(cls)

    def _detach_plain(self) -> torch.Tensor:
        with as_plain():
            return self.detach()

    def _attributes(self) -> dict[str, Any]:
        """What others have stored on this tensor, such as the mark of a parameter."""
        return {key: own for key, own in vars(self).items() if key not in vars(Carrier)}

    def __repr__(self, **options: Any) -> str:  # type: ignore[override]
        text: str = super().__repr__(**options)
        if (eps := self.eps) is None:
            return text
        end = "))" if text.startswith("Parameter(") else ")"
        return f"{text.removesuffix(end)}, eps={f'{eps:.7g}' if eps.ndim == 0 else eps}{end}"

    def __format__(self, specification: str) -> str:
        return format(self._detach_plain(), specification) if specification else str(self)

    def __copy__(self) -> Self:
        rebuild, arguments = self.__reduce_ex__(None)
        twin: Self = rebuild(*arguments)
        self._share_memory_with(twin)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf:
            # PyTorch refuses this, in its own words.
            return super().__deepcopy__(memo)  # type: ignore[no-any-return]
        values = copy.deepcopy(self._detach_plain(), memo)
        twin = memo[id(self)] = self._adopt(values, self._get_steps())
        twin.requires_grad_(self.requires_grad).grad = copy.deepcopy(self.grad, memo)
        vars(twin).update(copy.deepcopy(self._attributes(), memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        steps = self._get_steps()
        eps = None if steps is None else torch.tensor(steps)
        return _rebuild, (
            type(self),
            self._detach_plain(),
            eps,
            self.requires_grad,
            self._attributes(),
        )


def _rebuild(
    cls: type[QTensor],
    values: torch.Tensor,
    eps: torch.Tensor | None,
    requires_grad: bool,
    attributes: dict[str, Any],
) -> QTensor:
    if not issubclass(cls, QTensor):
        raise TypeError(f"a saved QTensor cannot be of the class {cls.__name__}")
    tensor = cls._adopt(values.detach().requires_grad_(requires_grad), None)
    vars(tensor).update(attributes)
    tensor.eps = eps
    return tensor


# Saved files name the class by its public name, and `torch.load` takes only those it is told of.
QTensor.__module__ = "qtensor"
torch.serialization.add_safe_globals([QTensor, _rebuild])
