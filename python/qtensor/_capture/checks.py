"""The op by which a trace keeps a condition, for the compiled model to check at each call."""

from collections.abc import Collection

import torch

DIVIDES_BY_ZERO = "this divides a number by zero"

_library = torch.library.Library("qtensor", "FRAGMENT")
# It has no result, so only its unknown effects keep TorchScript from dropping it.
_library.define("check(Tensor holds, str message) -> ()", alias_analysis="CONSERVATIVE")


def _check(holds: torch.Tensor, message: str) -> None:
    if not holds.all():
        raise ValueError(message)


_library.impl("check", _check, "CompositeExplicitAutograd")


def check(holds: torch.Tensor, message: str) -> None:
    """Records that every element of `holds` must be true."""
    torch.ops.qtensor.check(holds, message)


def check_is_among(number: torch.Tensor, values: Collection[float], message: str) -> None:
    """Records that a tensor of one element must have one of `values`."""
    if len(values) > 1:
        check((number == torch.tensor(sorted(values), dtype=number.dtype)).any(), message)
    else:
        check(number == next(iter(values)), message)
