"""A product that is not computed until it is read, so that summing it can be a contraction."""

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from .axes import Labels, is_wide, union
from .capture import Size, is_capturing, static_size, untraced
from .gradients import check_custom_functions, is_outside_forward
from .markers import align, dot

type Factor = tuple[torch.Tensor, Labels]
# A number, or a tensor with no axes.
type Scalar = complex | torch.Tensor
type Scaling = tuple[Callable[[Any, Any], Any], Scalar]

# The most elements of an integer product that exist at once, where no matmul can sum it.
_BLOCK = 1 << 22
# A product that grows in a loop is computed whenever it has this many factors and scalings.
_LONGEST = 8


def snapshot(x: torch.Tensor, labels: Labels) -> Factor:
    """A factor that no later write can change. PyTorch does not see all writes, such as NumPy's."""
    return x.clone(), labels


class Product:
    """The elementwise product of labelled tensors, then multiplied or divided by numbers.

    The caller checks that sizes agree. A product that is kept needs a `snapshot` of each factor.
    """

    __slots__ = ("_factors", "_grad", "_scalings", "labels")

    def __init__(
        self, factors: Sequence[Factor], labels: Labels, scalings: tuple[Scaling, ...] = ()
    ) -> None:
        """`labels` are those of all the factors, in the order that the product has them."""
        if not is_outside_forward():
            check_custom_functions()
        self.labels = labels
        self._scalings = scalings
        self._grad = torch.is_grad_enabled()
        self._factors = list(factors)

    @staticmethod
    def is_worthwhile(lhs_labels: Labels, rhs_labels: Labels) -> bool:
        """Whether to put off a multiplication: with equal labels, or none, it is no matmul."""
        return bool(lhs_labels and rhs_labels) and set(lhs_labels) != set(rhs_labels)

    def factors(self) -> list[Factor]:
        """Factors for a longer product, which must also take `scalings()`."""
        return self._checked_factors() if self._is_open() else [(self.evaluate(), self.labels)]

    def scalings(self) -> tuple[Scaling, ...]:
        """See `factors`."""
        return self._scalings if self._is_open() else ()

    def scaled(self, number: Scalar, divide: bool = False) -> "Product":
        """This product, multiplied or divided by a number, as that is now."""
        if isinstance(number, torch.Tensor):
            # In a trace an int64 tensor may stand for a run-time size, which has arithmetic alone.
            number = number * 1 if number.dtype == torch.int64 else number.clone()
        scaling = (operator.truediv if divide else operator.mul, number)
        return Product(self.factors(), self.labels, (*self.scalings(), scaling))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape. An axis of size 1 stretches, as positional axes do."""
        sizes = {}
        for x, labels in self._factors:
            for label, size in zip(labels, x.shape, strict=True):
                if label not in sizes or static_size(size) != 1:
                    sizes[label] = size
        return tuple([sizes[label] for label in self.labels])

    @property
    def dtype(self) -> torch.dtype:
        dtypes = {x.dtype for x, _ in self._factors}
        if len(dtypes) == 1 and not self._scalings:
            return dtypes.pop()
        with untraced():
            samples = [torch.empty([0] * bool(own), dtype=x.dtype) for x, own in self._factors]
            return self._scale(math.prod(samples[1:], start=samples[0])).dtype

    @property
    def device(self) -> torch.device:
        return max((x for x, _ in self._factors), key=torch.Tensor.dim).device

    @property
    def requires_grad(self) -> bool:
        return self._grad and any(x.requires_grad for x in self._tensors())

    def evaluate(self) -> torch.Tensor:
        """The whole product, with its axes in the order of `labels`."""
        with self._original_mode():
            return self._multiply(self._checked_factors())

    def sum(self, over: Labels, dtype: torch.dtype | None = None) -> Factor:
        """The sum over some labels, and the labels that are left, in their order."""
        return self._sum(over, dtype, None)

    def mean(self, over: Labels, dtype: torch.dtype | None = None) -> Factor:
        """Likewise, the mean."""
        axes = zip(self.labels, self.sizes, strict=True)
        return self._sum(over, dtype, math.prod(size for label, size in axes if label in over))

    def _sum(self, over: Labels, dtype: torch.dtype | None, count: Size | None) -> Factor:
        def divide(total: torch.Tensor) -> torch.Tensor:
            return total if count is None else total / count

        kept = tuple([label for label in self.labels if label not in over])
        factors = self._checked_factors()
        if not self._grad:
            factors = [(x.detach() if x.requires_grad else x, own) for x, own in factors]
        if dtype is not None and dtype != self.dtype:
            return divide(self._sum_in_blocks(factors, over, dtype)), kept
        if not all(x.dtype == factors[0][0].dtype and x.is_floating_point() for x, _ in factors):
            common = self.dtype
            if not is_wide(common) or (common == torch.int64 and self.device.type != "cpu"):
                return divide(self._sum_in_blocks(factors, over, dtype)), kept
            factors = [(x if x.dtype == common else x.to(common), own) for x, own in factors]
        # The sum of float16 terms may overflow before it is scaled down.
        widens = factors[0][0].dtype == torch.float16 and (self._scalings or count is not None)
        x, labels = _contract([(x.float(), own) for x, own in factors] if widens else factors, kept)
        total = divide(self._scale(align(x, labels, kept)))
        return total.half() if widens else total, kept

    def _sum_in_blocks(
        self, factors: list[Factor], over: Labels, dtype: torch.dtype | None
    ) -> torch.Tensor:
        """For what no matmul does: multiplying in one dtype and adding in another."""
        axes = [self.labels.index(label) for label in over]
        if is_capturing() or math.prod(self.sizes) <= _BLOCK:
            return self._multiply(factors).sum(axes, dtype=dtype)
        size, axis = max((size, axis) for axis, size in enumerate(self.sizes))
        step = max(1, _BLOCK * size // math.prod(self.sizes))

        def cut(x: torch.Tensor, own: Labels, start: int) -> Factor:
            label = self.labels[axis]
            if label in own and x.size(own.index(label)) == size:
                x = x.narrow(own.index(label), start, min(step, size - start))
            return x, own

        blocks = ([cut(*factor, start) for factor in factors] for start in range(0, size, step))
        sums = (self._multiply(block).sum(axes, keepdim=True, dtype=dtype) for block in blocks)
        total = sum(sums, next(sums)) if axis in axes else torch.cat(list(sums), axis)
        return total.squeeze(axes)

    def _multiply(self, factors: list[Factor]) -> torch.Tensor:
        first, *others = [align(x, own, self.labels) if own else x for x, own in factors]
        if len(others) > 1 and not is_wide(first.dtype):
            # Narrow integers have joined a wider product, and must not meet each other first.
            first = first.to(self.dtype)
        return self._scale(math.prod(others, start=first))

    def _scale(self, x: Any) -> torch.Tensor:
        for apply, number in self._scalings:
            x = apply(x, number)
        return x  # type: ignore[no-any-return]

    def _is_open(self) -> bool:
        """Whether more factors can join: it takes the same grad mode, and no integer wrapping."""
        return (
            self._grad == torch.is_grad_enabled()
            and len(self._factors) + len(self._scalings) < _LONGEST
            and (self._factors[0][0].is_floating_point() or is_wide(self.dtype))
        )

    def _original_mode(self) -> contextlib.AbstractContextManager[None]:
        same = self._grad == torch.is_grad_enabled()
        return contextlib.nullcontext() if same else _grad_mode(self._grad)

    def _tensors(self) -> list[torch.Tensor]:
        numbers = [x for _, x in self._scalings if isinstance(x, torch.Tensor)]
        return [x for x, _ in self._factors] + numbers

    def _checked_factors(self) -> list[Factor]:
        if not is_outside_forward():
            check_custom_functions()
        return self._factors


@contextlib.contextmanager
def _grad_mode(enabled: bool) -> Iterator[None]:
    with torch.inference_mode(False), torch.set_grad_enabled(enabled):
        yield


def _contract(factors: list[Factor], kept: Labels) -> Factor:
    """Contracts two factors at a time: those whose result has the fewest axes."""

    def plan(pair: tuple[int, int]) -> tuple[int, tuple[int, int], Labels]:
        needed = union(kept, *(own for n, (_, own) in enumerate(factors) if n not in pair))
        labels = union(factors[pair[0]][1], factors[pair[1]][1])
        over = tuple([label for label in labels if label not in needed])
        return len(labels) - len(over), pair, over

    factors = list(factors)
    while len(factors) > 1:
        _, (first, second), over = min(map(plan, itertools.combinations(range(len(factors)), 2)))
        factors[first] = dot(*factors[first], *factors.pop(second), over)
    x, labels = factors[0]
    if axes := [axis for axis, label in enumerate(labels) if label not in kept]:
        return x.sum(axes), tuple(label for label in labels if label in kept)
    return x, labels
