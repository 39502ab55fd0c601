"""How a tensor holds its steps, and how it learns that a write has made them untrue."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .._errors import EpsWarning
from .._labels.capture import is_capturing, untraced
from .steps import Steps, are_equal, measure_distance

# In this block, ops on a QTensor are those of a plain tensor.
as_plain = torch._C.DisableTorchFunctionSubclass

_LIBRARIES = tuple(
    folder + os.sep
    for folder in (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
)
_STALE = -1


def warn(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, skip_file_prefixes=_LIBRARIES)


class Loss(NamedTuple):
    """Why an eps was lost, and the line of the user's that lost it."""

    message: str
    filename: str
    line: int
    module_globals: dict[str, Any]

    @classmethod
    def here(cls, message: str) -> Self:
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
            frame = frame.f_back
        return cls(message, frame.f_code.co_filename, frame.f_lineno, frame.f_globals)

    def warn(self) -> None:
        if reports_losses():
            module = self.module_globals.get("__name__", "<string>")
            seen = self.module_globals.setdefault("__warningregistry__", {})
            warnings.warn_explicit(self.message, EpsWarning, self.filename, self.line, module, seen)


def reports_losses() -> bool:
    """The compiler reports its own losses, and gradients have no eps to lose."""
    return not is_capturing() and torch._C._current_graph_task_id() == -1


class Aliases(WeakValueDictionary[int, "Carrier"]):
    """The tensors that are known to share memory, by id."""

    # Whether that memory stands in for a parameter or a buffer, in a trace.
    is_state = False
    # Whether it has been handed to code whose writes PyTorch does not count, such as NumPy.
    is_exposed = False


class Carrier(torch.Tensor):
    """The base of QTensor.

    A write through a plain view shows in the version counter. Inference tensors have none, and
    `.data` has its own, so views also know of each other. Once the memory is exposed, only the
    values can tell, so each use checks that they have not moved away from the grid.
    """

    _steps: Steps | None = None
    _checked_version = 0
    _aliases: Aliases | None = None
    # How many steps the values lay from the grid, if the memory is exposed.
    _checked_distance = 0.0
    # A loss that is reported when the tensor is next used, unless it is given an eps first.
    _pending_loss: Loss | None = None
    # The axis of channels, from the end, if this is the result of a convolution.
    _channel_axis: int | None = None

    @classmethod
    def _adopt(cls, fresh: torch.Tensor, steps: Steps | None) -> Self:
        """Unlike `as_subclass`, this makes no view, which autograd would restrict writes to."""
        fresh.__class__ = cls
        assert isinstance(fresh, cls)
        fresh._set_steps(steps)
        return fresh

    def _count_writes(self) -> int:
        with as_plain():
            return 0 if self.is_inference() else self._version

    def _measure_distance(self) -> float:
        """Returns 0 unless there is a reason to read the values."""
        if self._steps is None or not (self._aliases is not None and self._aliases.is_exposed):
            return 0
        with torch._C.DisableTorchFunction(), _disable_current_modes(), untraced():
            return measure_distance(self, self._steps)

    def _mark_checked(self) -> None:
        self._checked_version = self._count_writes()
        self._checked_distance = self._measure_distance()

    def _is_unchanged(self) -> bool:
        return (
            self._checked_version == self._count_writes()
            and self._measure_distance() <= self._checked_distance
        )

    def _set_steps(self, steps: Steps | None) -> None:
        self._steps, self._pending_loss = steps, None
        self._mark_checked()

    def _get_steps(self) -> Steps | None:
        if self._steps is not None and not self._is_unchanged():
            self._steps = None
            reason = "the tensor was changed in place, through another view of it"
            Loss.here(f"eps is lost: {reason}").warn()
        return self._steps

    def _report_pending_loss(self) -> None:
        loss, self._pending_loss = self._pending_loss, None
        if loss is not None:
            loss.warn()

    def _get_aliases(self) -> Aliases:
        if self._aliases is None:
            self._aliases = Aliases({id(self): self})
        return self._aliases

    def _share_memory_with(self, view: "Carrier") -> None:
        view._aliases = self._get_aliases()
        view._aliases[id(view)] = view
        view._checked_distance = view._measure_distance()

    def _expose(self) -> None:
        """Prepares for writes that PyTorch will not count."""
        if not (aliases := self._get_aliases()).is_exposed:
            aliases.is_exposed = True
            for view in aliases.values():
                view._checked_distance = view._measure_distance()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Lets the other views keep their steps, if the block leaves those of this one alone."""
        before = self._get_steps()
        views = list(self._aliases.values()) if self._aliases else []
        others = [view for view in views if view is not self and view._is_unchanged()]
        yield
        is_kept = are_equal(before, self._steps)
        for view in others:
            if is_kept:
                view._mark_checked()
            else:
                view._checked_version = _STALE
