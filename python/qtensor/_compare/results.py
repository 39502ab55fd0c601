"""Judges each result of a compiled model by what it is used for."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .. import array as qa
from .padding import BARRED, Padding
from .statistics import MIN_SAMPLES, find_damage, relative_error

_Array = NDArray[Any]

# That is a cosine of 0.99.
MAX_ERROR = 0.15
# A channel is lost if its error is nearly all that it varies by.
MAX_CHANNEL_ERROR = 0.9
# In nats. It raises a language model's perplexity by about 5%.
MAX_DIVERGENCE = 0.05
# The share of the choices that may change, other than near ties.
MAX_CHANGED_CHOICES = 0.1

# A channel that hardly varies is held to this share of what the average one does.
_LEAST_SPREAD = 0.25
# Two logits nearly tie if they differ by less than this, in nats and in standard deviations.
_NEAR_TIE = 0.25
# The highest of a row of logits is typically this far above the lowest.
_LEAST_SPAN, _GREATEST_SPAN = 2, 100
# Values have a common offset if it is this many times their span.
_OFFSET_RATIO = 2


@dataclass(frozen=True)
class ResultError:
    """How one result differs from the model's. A measure that does not apply to it is None."""

    # Such as "result", "result[1]" or "result.logits".
    name: str
    # The relative L2 error, or that of `damaged_part`. Of labels, the share that differ.
    error: float
    # Whether every measure is within what a sound int8 model shows.
    agrees: bool
    # The share of the rows of logits with the same largest one, or of the labels that are equal.
    top1_agreement: float | None = None
    # From the model's distribution to the compiled one's, in nats for each row.
    kl_divergence: float | None = None
    # The number of rows or labels that those two are taken over.
    choices: int | None = None
    # Each channel's error, over what the channel varies by.
    channel_errors: tuple[float, ...] = field(default=(), repr=False)
    # Such as "result[:, 4:7]", if the error is that of a part which larger values would hide.
    damaged_part: str | None = None

    @property
    def worst_channel(self) -> int | None:
        return int(np.argmax(self.channel_errors)) if self.channel_errors else None


@dataclass(frozen=True)
class Result:
    """One result of both models."""

    name: str
    actual: _Array
    expected: _Array
    channel_axis: int
    # Whether it comes straight from a linear layer, as logits do.
    is_linear: bool

    def judge(self, padding: Padding, are_logits: bool | None) -> ResultError:
        """If `are_logits` is None, the result's name and values decide that."""
        if self.expected.size == 0:
            return ResultError(self.name, 0.0, agrees=True)
        if self.expected.dtype in (np.bool_, np.int64):
            return self._judge_labels(padding)
        has_classes = self.expected.ndim > 0 and self.expected.shape[self.channel_axis] > 1
        if are_logits is False or not has_classes:
            return self._judge_values(padding)

        actual, expected = (
            self._to_rows(x, padding, -np.inf) for x in (self.actual, self.expected)
        )
        if _are_probabilities(expected):
            tiny = np.finfo(np.float32).tiny
            logits = _judge_logits(self.name, *np.log(np.maximum([actual, expected], tiny)))
            return replace(logits, error=self._judge_values(padding).error)
        if are_logits or "logit" in self.name.lower() or _are_log_probabilities(expected):
            return _judge_logits(self.name, actual, expected)
        values = self._judge_values(padding)
        if not (self.is_linear and self.expected.ndim > 1 and _may_be_logits(expected)):
            return values
        # They may as well be a regression's, and so must pass as both.
        logits = _judge_logits(self.name, actual, expected)
        return replace(
            logits,
            error=values.error if values.damaged_part else max(values.error, logits.error),
            agrees=values.agrees and logits.agrees,
            channel_errors=values.channel_errors,
            damaged_part=values.damaged_part,
        )

    def _to_rows(self, x: _Array, padding: Padding, fill: float) -> _Array:
        """A `[batch, length]` result, such as where an answer starts, gets `fill` for padding."""
        is_real = self._find_real(padding)
        return padding.to_rows(np.where(is_real, x.astype(np.float64), fill), self.channel_axis)

    def _find_real(self, padding: Padding) -> NDArray[np.bool_]:
        shape = self.expected.shape
        return padding.find_real(shape, self.channel_axis if len(shape) > 2 else None)

    def _judge_labels(self, padding: Padding) -> ResultError:
        is_same = (self.actual == self.expected)[self._find_real(padding)]
        error = float((~is_same).mean())
        return ResultError(
            self.name, error, error <= MAX_CHANGED_CHOICES, 1 - error, choices=is_same.size
        )

    def _judge_values(self, padding: Padding) -> ResultError:
        is_real = self._find_real(padding)
        pair = [np.where(is_real, x, 0) for x in (self.actual, self.expected)]
        tensors = list(map(qa.Tensor, pair))
        error, part = relative_error(*tensors), None
        if damage := find_damage(*tensors):
            error, part = damage.error, damage.part.describe(self.name)
        channels: tuple[float, ...] = ()
        if is_real.ndim > 1:
            channels = _measure_channels(*(self._to_rows(x, padding, 0) for x in pair))
        agrees = error <= MAX_ERROR and max(channels, default=0) <= MAX_CHANNEL_ERROR
        return ResultError(self.name, error, agrees, channel_errors=channels, damaged_part=part)


def _measure_channels(actual: _Array, expected: _Array) -> tuple[float, ...]:
    """Few rows, or rows that are all alike, do not show what a channel varies by."""
    if len(expected) < MIN_SAMPLES or not np.isfinite([actual, expected]).all():
        return ()
    spreads = expected.std(0)
    typical = math.sqrt(np.square(spreads).mean())
    if typical <= np.finfo(np.float32).resolution * np.abs(expected).max():
        return ()
    errors = np.sqrt(np.square(actual - expected).mean(0))
    return tuple((errors / np.maximum(spreads, _LEAST_SPREAD * typical)).tolist())


def _are_probabilities(rows: _Array) -> bool:
    return bool((rows >= 0).all() and np.allclose(rows.sum(1), 1, atol=1e-3))


def _are_log_probabilities(rows: _Array) -> bool:
    return bool((rows <= 0).all()) and _are_probabilities(np.exp(rows))


def _may_be_logits(rows: _Array) -> bool:
    if not np.isfinite(rows).all():
        return False
    span, offset = np.median(np.ptp(rows, 1)), np.median(np.abs(rows.mean(1)))
    return bool(span <= _GREATEST_SPAN and (span >= _LEAST_SPAN or offset > _OFFSET_RATIO * span))


def _judge_logits(name: str, actual: _Array, expected: _Array) -> ResultError:
    """A softmax ignores what a row has in common, and so does each of these measures."""
    ours, theirs = torch.from_numpy(actual), torch.from_numpy(expected)
    choices = ours.argmax(1, keepdim=True)
    # How far below the model's own choice it puts the compiled model's.
    gaps = theirs.amax(1, keepdim=True) - theirs.gather(1, choices)

    log_p, log_q = theirs.log_softmax(1), ours.log_softmax(1)
    terms = (log_p.exp() * (log_p - log_q)).masked_fill(log_p <= BARRED, 0)
    divergence = float(terms.sum(1).mean().clamp(min=0).nan_to_num(math.inf, math.inf))

    # Classes that both models rule out, as a mask does, are no part of the row.
    is_open = ~((log_p <= BARRED) & (log_q <= BARRED))
    ours, theirs = (
        (x - x.where(is_open, math.nan).nanmean(1, keepdim=True))[is_open] for x in (ours, theirs)
    )
    error = relative_error(qa.Tensor(ours), qa.Tensor(theirs))
    is_changed = gaps > _NEAR_TIE * min(1.0, float(theirs.std(correction=0)))
    agrees = divergence <= MAX_DIVERGENCE and is_changed.sum() <= MAX_CHANGED_CHOICES * len(gaps)
    top1 = float((gaps == 0).double().mean())
    return ResultError(name, error, bool(agrees), top1, divergence, len(gaps))
