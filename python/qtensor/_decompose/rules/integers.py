"""Ops on the bits of integers, in arithmetic: the importer holds integers as reals."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .table import require, rule

# With these, an int64 can hold any int32 or uint32.
_INT64_BITS = 33
# Bits are combined a word at a time, so that each sum stays within the exact range of float32.
_WORD_BITS = 16


def _promote(first: Tensor | int, second: Tensor | int) -> list[Tensor]:
    dtype = torch.result_type(first, second)
    return [
        x.to(dtype)
        if isinstance(x, Tensor)
        else torch.scalar_tensor(x, dtype=torch.int64).to(dtype)
        for x in (first, second)
    ]


def _width(dtype: torch.dtype) -> int:
    return min(torch.iinfo(dtype).bits, _INT64_BITS)


def _combine_bits(
    combine: Callable[[Tensor, Tensor], Tensor], first: Tensor | int, second: Tensor | int
) -> Tensor:
    operands = _promote(first, second)
    dtype = operands[0].dtype
    width = _width(dtype)
    if dtype == torch.int64:
        limit = 2 ** (width - 1)
        for x in operands:
            require((x >= -limit) & (x < limit), f"a bitwise op needs integers of {width} bits")

    # In two's complement, all the bits above the width are the sign's.
    result = -combine(*(x < 0 for x in operands)).long()
    for start in reversed(range(0, width, _WORD_BITS)):
        count = min(_WORD_BITS, width - start)
        weights = 2 ** torch.arange(count)
        words = (x.long() // 2**start % 2**count for x in operands)
        bits = combine(*(word.unsqueeze(-1) // weights % 2 > 0 for word in words))
        result = result * 2**count + (bits * weights).sum(-1)
    return result.to(dtype)


@rule("bitwise_and __and__")
def bitwise_and(x: Tensor | int, y: Tensor | int) -> Tensor:
    if isinstance(x, Tensor) and isinstance(y, int) and 0 < y < 2**24 and not y & (y + 1):
        # A mask of the low bits, as packed weights have.
        return (x.long() % (y + 1)).to(torch.result_type(x, y))
    return _combine_bits(torch.logical_and, x, y)


@rule("bitwise_or __or__")
def bitwise_or(x: Tensor | int, y: Tensor | int) -> Tensor:
    return _combine_bits(torch.logical_or, x, y)


@rule("bitwise_xor __xor__")
def bitwise_xor(x: Tensor | int, y: Tensor | int) -> Tensor:
    return _combine_bits(torch.logical_xor, x, y)


@rule("bitwise_not")
def bitwise_not(x: Tensor) -> Tensor:
    return -x - 1


def _shift(x: Tensor | int, amount: Tensor | int, is_left: bool) -> Tensor:
    """Shifts by each bit of `amount` in turn. One that is out of range shifts all bits out."""
    x, amount = _promote(x, amount)
    dtype = x.dtype
    is_outside = (amount < 0) | (amount >= torch.iinfo(dtype).bits)
    amount = amount.long().masked_fill(is_outside, 0)
    shifted = x.masked_fill(is_outside, 0) if is_left else x
    for bit in range(torch.iinfo(dtype).bits.bit_length() - 1):
        is_set = amount // 2**bit % 2 > 0
        # Only what is shifted may overflow.
        chosen = shifted.masked_fill(~is_set, 0)
        shifted = torch.where(is_set, chosen << 2**bit if is_left else chosen >> 2**bit, shifted)
    return shifted if is_left else torch.where(is_outside, -(x < 0).to(dtype), shifted)


@rule("bitwise_left_shift __lshift__")
def shift_left(x: Tensor | int, amount: Tensor | int) -> Tensor:
    return _shift(x, amount, is_left=True)


@rule("bitwise_right_shift __rshift__")
def shift_right(x: Tensor | int, amount: Tensor | int) -> Tensor:
    return _shift(x, amount, is_left=False)


@rule("isclose")
def isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> Any:
    if x.is_floating_point():
        return NotImplemented
    return (x == y) | ((x.float() - y.float()).abs() <= atol + (rtol * y.float()).abs())
