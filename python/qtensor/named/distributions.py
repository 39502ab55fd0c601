"""`torch.distributions` for named tensors. Parameters and values align by name."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.distributions import Distribution

from .. import _labels
from .._labels.capture import untraced
from ._base import Base, check_named, check_scalar, check_sizes, release
from ._names import AxisError, NameOrNames, Names, UnsupportedMethodError, as_names
from ._tensor import NamedTensor

_CLASSES = {
    name: kind
    for name, kind in vars(torch.distributions).items()
    if isinstance(kind, type) and issubclass(kind, Distribution) and kind is not Distribution
}


class NamedDistribution:
    """A torch distribution, with a name for each of its batch axes and event axes."""

    # Builds the distribution again, with its batch axes aligned to other names.
    _rebuild: Callable[[Names], Distribution] | None = None

    def __init__(
        self, dist: Distribution, batch_names: NameOrNames, event_names: NameOrNames = ()
    ) -> None:
        self._dist = dist
        self._batch, self._event = as_names(batch_names), as_names(event_names)
        self._names = as_names(self._batch + self._event)
        ranks = len(dist.batch_shape), len(dist.event_shape)
        if ranks != (len(self._batch), len(self._event)):
            raise AxisError(
                f"this {type(dist).__name__} has {ranks[0]} batch axes and {ranks[1]} event axes, "
                f"but got the names {self._batch} and {self._event}; see dims_event and dim_logit"
            )

    def __repr__(self) -> str:
        return f"{type(self._dist).__name__}(batch={self.batch_shape}, event={self.event_shape})"

    @property
    def batch_shape(self) -> dict[str, int]:
        return dict(zip(self._batch, self._dist.batch_shape, strict=True))

    @property
    def event_shape(self) -> dict[str, int]:
        return dict(zip(self._event, self._dist.event_shape, strict=True))

    def sample(self, sizes: Sequence[int] = (), names: NameOrNames = ()) -> NamedTensor:
        """Draws values, along new first axes that have these sizes and names."""
        return NamedTensor(self._dist.sample(tuple(sizes)), as_names(names) + self._names)

    def rsample(self, sizes: Sequence[int] = (), names: NameOrNames = ()) -> NamedTensor:
        """As `sample`, but gradients flow to the parameters."""
        return NamedTensor(self._dist.rsample(tuple(sizes)), as_names(names) + self._names)

    def log_prob(self, value: NamedTensor) -> NamedTensor:
        """The result has the axes that only `value` has, and then the batch axes."""
        return self._evaluate(self._dist.log_prob, value)

    def cdf(self, value: NamedTensor) -> NamedTensor:
        return self._evaluate(self._dist.cdf, value)

    def icdf(self, value: NamedTensor) -> NamedTensor:
        return self._evaluate(self._dist.icdf, value)

    def entropy(self) -> NamedTensor:
        return NamedTensor(self._dist.entropy(), self._batch)

    def perplexity(self) -> NamedTensor:
        return NamedTensor(self._dist.perplexity(), self._batch)

    def __getattr__(self, name: str) -> Any:
        if name in ("mean", "mode", "stddev", "variance"):
            return NamedTensor(getattr(self._dist, name), self._names)
        if name in ("arg_constraints", "support", "has_rsample"):
            return getattr(self._dist, name)
        raise UnsupportedMethodError(f"a NamedDistribution has no {name!r}")

    def _labelled(self) -> tuple[torch.Tensor, Names]:
        """An operand for `check_sizes`."""
        shape = map(_labels.static_size, self._dist.batch_shape + self._dist.event_shape)
        with untraced():
            return torch.empty(tuple(shape), device="meta"), self._names

    def _evaluate(self, function: Callable[..., torch.Tensor], value: NamedTensor) -> NamedTensor:
        check_sizes(self._labelled(), check_named(value)._labelled())
        value._select(self._event)
        names = value._without(self._names) + self._batch
        return value._new(function(release(value._aligned(names + self._event))), names)

    def _aligned(self, batch: Names) -> Distribution:
        """The torch distribution, in a form that broadcasts against the axes `batch`."""
        if batch[len(batch) - len(self._batch) :] == self._batch:
            return self._dist
        if self._rebuild is None:
            raise AxisError(f"the batch axes of {self} must be the last of {batch}, in that order")
        return self._rebuild(batch)


def kl_divergence(p: NamedDistribution, q: NamedDistribution) -> NamedTensor:
    """The Kullback-Leibler divergence, which has the batch axes of both."""
    if p._event != q._event:
        raise AxisError(f"{p} and {q} must have the same event axes")
    check_sizes(p._labelled(), q._labelled())
    batch = _labels.union(p._batch, q._batch)
    return NamedTensor(
        torch.distributions.kl_divergence(p._aligned(batch), q._aligned(batch)), batch
    )


def _wrap(kind: type[Distribution], base: NamedDistribution, *args: Any, **kwargs: Any) -> Any:
    """Builds a distribution on another, whose last batch axes may become event axes."""
    dist = kind(base._dist, *args, **kwargs)  # type: ignore[arg-type]
    count = len(dist.batch_shape)
    return NamedDistribution(dist, base._names[:count], base._names[count:])


def _build(
    kind: type[Distribution],
    /,
    *args: Any,
    dims_event: NameOrNames = (),
    dims_scale: NameOrNames = (),
    dim_logit: NameOrNames = (),
    **kwargs: Any,
) -> NamedDistribution:
    if args and isinstance(args[0], NamedDistribution):
        return _wrap(kind, *args, **kwargs)  # type: ignore[no-any-return]
    # The last axes of a parameter are the first of these groups that it has.
    groups = scale, logit, event = as_names(dims_scale), as_names(dim_logit), as_names(dims_event)
    parameters = [x for x in (*args, *kwargs.values()) if isinstance(x, Base)]
    names = _labels.union((), *[x._names for x in parameters])
    if absent := [name for name in scale + logit + event if name not in names]:
        raise AxisError(f"no parameter of this {kind.__name__} has the axis {absent[0]!r}")
    check_sizes(*[x._labelled() for x in parameters])

    def align(x: Any, batch: Names) -> Any:
        if not isinstance(x, Base):
            return check_scalar(x)
        last = next((group for group in groups if group and set(group) <= set(x._names)), ())
        x._check_within(batch + last, x)
        return release(x._aligned(batch + last))

    def rebuild(batch: Names) -> Distribution:
        keywords = {key: align(x, batch) for key, x in kwargs.items()}
        return kind(*[align(x, batch) for x in args], **keywords)

    batch = tuple(name for name in names if name not in scale + logit + event)
    dist = rebuild(batch)
    result = NamedDistribution(dist, batch, (event or logit or scale) if dist.event_shape else ())
    result._rebuild = rebuild
    return result


def __getattr__(name: str) -> Callable[..., NamedDistribution]:
    if name not in _CLASSES:
        raise UnsupportedMethodError(f"qtensor.named.distributions has no {name!r}")
    return functools.partial(_build, _CLASSES[name])


def __dir__() -> list[str]:
    return sorted(["NamedDistribution", "kl_divergence", *_CLASSES])
