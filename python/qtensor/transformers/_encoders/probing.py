"""Runs the float model to learn which inputs it reads, and what it does without each."""

import inspect

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from transformers import PreTrainedModel
from transformers.utils import ModelOutput, logging

from ..._capture.places import summarize
from ..._errors import CompileError
from .batches import Tensors, reads_text
from .layout import TOKEN_TYPES

# Results that differ by less than this share of their largest value count as the same.
_TOLERANCE = 1e-3
_FAILURES = AssertionError, AttributeError, IndexError, RuntimeError, TypeError, ValueError


def _list_tensors(result: object) -> list[Tensor]:
    return [x for x in pytree.tree_leaves(result) if isinstance(x, Tensor)]


def _agree(first: list[Tensor] | None, second: list[Tensor] | None) -> bool:
    if first is None or second is None or [x.shape for x in first] != [x.shape for x in second]:
        return False
    return all(
        torch.allclose(
            a.float(), b.float(), 0, _TOLERANCE * float(b.float().nan_to_num(0, 0, 0).abs().max())
        )
        for a, b in zip(first, second, strict=True)
        if b.numel()
    )


class Probe:
    def __init__(self, model: PreTrainedModel, trial: Tensors, is_drawn: bool) -> None:
        self._model, self._parameters = model, inspect.signature(model.forward).parameters
        takes_any = any(own.kind is own.VAR_KEYWORD for own in self._parameters.values())
        self._trial = {k: x for k, x in trial.items() if takes_any or k in self._parameters}
        try:
            self.result = model(**self._trial)
        except _FAILURES as error:
            given = ", ".join(f"{k} of shape {tuple(x.shape)}" for k, x in self._trial.items())
            advice = "; pass batches with all of its inputs" if is_drawn else ""
            raise ValueError(f"the model fails on {given}: {summarize(error)}{advice}") from error
        if not isinstance(self.result, ModelOutput):
            raise TypeError(
                f"the model must return a ModelOutput, but returns a {type(self.result).__name__}; "
                "use qt.quantize and qt.compile"
            )
        self.tensors = _list_tensors(self.result)
        self.ignored = self._find_ignored(trial)
        self._trial = self.select(trial)

    def select(self, batch: Tensors) -> Tensors:
        return {name: x for name, x in batch.items() if name not in self.ignored}

    def _try(self, **changes: Tensor | None) -> list[Tensor] | None:
        inputs = {name: x for name, x in (self._trial | changes).items() if x is not None}
        # The library would warn the user about the inputs that are left out here.
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        try:
            return _list_tensors(self._model(**inputs))
        except Exception:
            return None
        finally:
            logging.set_verbosity(verbosity)

    def _find_ignored(self, trial: Tensors) -> list[str]:
        """A tokenizer may give more than the model reads, such as token types or offsets."""
        extras = dict(trial)
        if reads_text(self._model):
            extras.setdefault(TOKEN_TYPES, torch.zeros_like(trial["input_ids"]))

        def is_unread(name: str) -> bool:
            if name in trial and name not in self._trial:
                return True
            changed = self._try(**{name: (extras[name] == 0).to(extras[name].dtype)})
            return _agree(changed, self._try(**{name: None}))

        return [name for name in extras if name not in self._parameters and is_unread(name)]

    def find_default(self, name: str) -> int | None:
        """Returns the value that the model takes for every element of an input that it lacks."""
        if (x := self._trial[name]).is_floating_point():
            return None
        without = self._try(**{name: None})
        # The likelier value goes first, in case the trial does not tell them apart.
        values = (1, 0) if name.endswith("mask") else (0, 1)
        return next(
            (n for n in values if _agree(self._try(**{name: torch.full_like(x, n)}), without)), None
        )

    def check_rows(self) -> None:
        """A call is run in parts, so each row's results must come from its own inputs alone."""
        alone = self._try(**{name: x[:1] for name, x in self._trial.items()})
        has_rows = all(x.shape[:1] == (2,) for x in self.tensors)
        # A model may take no single row, and then shows nothing.
        if not has_rows or not (alone is None or _agree(alone, [x[:1] for x in self.tensors])):
            raise CompileError(
                f"error: {type(self._model).__name__} gives a result that is random, depends on "
                "the other rows or has no batch axis; use qt.quantize and qt.compile"
            )
