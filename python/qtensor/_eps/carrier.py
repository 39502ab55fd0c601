"""How a tensor holds its steps, and how it learns that a write has made them untrue."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self
from weakref import WeakValueDictionary

import torch

from .._errors import EpsWarning
from .._labels import is_capturing
from .steps import Steps, are_equal

# In this block, ops on a QTensor are those of a plain tensor.
as_plain = torch._C.DisableTorchFunctionSubclass

_LIBRARIES = tuple(
    folder + os.sep
    for folder in (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
)
_STALE = -1


def warn(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, skip_file_prefixes=_LIBRARIES)


def warn_of_loss(message: str) -> None:
    # The compiler reports its own losses, and gradients have no eps to lose.
    if not is_capturing() and torch._C._current_graph_task_id() == -1:
        warn(message, EpsWarning)


class Aliases(WeakValueDictionary[int, "Carrier"]):
    """The tensors that are known to share memory, by id."""

    # Whether that memory stands in for a parameter or a buffer, in a trace.
    is_state = False


class Carrier(torch.Tensor):
    """The base of QTensor.

    A write through a plain view shows in the version counter. Inference tensors have none, and
    `.data` has its own, so views also know of each other.
    """

    _steps: Steps | None = None
    _checked_version = 0
    _aliases: Aliases | None = None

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

    def _set_steps(self, steps: Steps | None) -> None:
        self._steps, self._checked_version = steps, self._count_writes()

    def _get_steps(self) -> Steps | None:
        if self._steps is not None and self._checked_version != self._count_writes():
            self._steps = None
            warn_of_loss("eps is lost: the tensor was changed in place, through another view of it")
        return self._steps

    def _share_memory_with(self, view: "Carrier") -> None:
        if self._aliases is None:
            self._aliases = Aliases({id(self): self})
        view._aliases = self._aliases
        self._aliases[id(view)] = view

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Lets the other views keep their steps, if the block leaves those of this one alone."""
        before = self._get_steps()
        others = [
            own
            for own in (self._aliases or {}).values()
            if own is not self and own._checked_version == own._count_writes()
        ]
        yield
        is_kept = are_equal(before, self._steps)
        for own in others:
            own._checked_version = own._count_writes() if is_kept else _STALE
