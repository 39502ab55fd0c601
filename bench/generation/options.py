"""What a run of the benchmark covers."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    bits: Sequence[int]
    threads: Sequence[int]
    rounds: int
    peers: bool
    own: bool
    """Whether qtensor takes part."""
