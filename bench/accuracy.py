"""Tells quantization noise from a wrong result."""

import numpy as np

from bench import BenchError
from bench.case import Array, Case, as_run

# Two right int8 programs differ by about the quantization noise, since one flipped tie reshuffles
# all later rounding. So results are compared with float, and the limits follow the error that the
# reference form of the int8 model has.
_SLACK = 1.5
# Without VNNI, the peers add pairs of products in 16 bits, which saturates.
_PEER_SLACK = 4.0
_PEER_ALLOWANCE = 0.25


class Checker:
    def __init__(self, case: Case) -> None:
        self._expected = case.run_all(as_run(case.model))
        reference = case.run_all(case.reference())
        self._reference_error = self._error(reference)
        self._reference_correlation = self._correlation(reference)

    def check(self, outputs: Array, source: Array | None, *, may_saturate: bool) -> float:
        """Returns the relative L2 error against the float model, or raises if it is too large.

        `source` is the result of the quantized model to follow, if not of the case's reference.
        """
        if outputs.shape != self._expected.shape:
            raise BenchError(f"wrong result: shape {outputs.shape}, not {self._expected.shape}")
        limit = _SLACK * (self._reference_error if source is None else self._error(source))
        if may_saturate:
            limit = max(_PEER_SLACK * self._reference_error, _PEER_ALLOWANCE)
        # The comparisons are negated so that NaN fails.
        if not (error := self._error(outputs)) <= limit:
            raise BenchError(f"wrong result: error {error:.1%}, above the limit of {limit:.1%}")
        if not self._correlation(outputs) > self._reference_correlation / 2:
            raise BenchError("wrong result: the output does not follow the input")
        return error

    def _error(self, outputs: Array) -> float:
        return float(np.linalg.norm(outputs - self._expected) / np.linalg.norm(self._expected))

    def _correlation(self, outputs: Array) -> float:
        """Most of a classifier's output is the same for all inputs. This compares the rest."""
        actual, expected = (y - y.mean(axis=0) for y in (outputs, self._expected))
        return float(np.corrcoef(actual.ravel(), expected.ravel())[0, 1])
