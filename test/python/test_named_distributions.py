"""Named distributions, against torch's on tensors that are aligned by hand."""

import pytest
import torch
from torch import distributions as plain

from qtensor import named
from qtensor.named import distributions
from support.named_cases import assert_matches


def test_parameters_and_values_align_by_name():
    mean = named.randn(3, 3, names=("a", "b"), requires_grad=True)
    scale, value = named.rand(3, names="a") + 1, named.randn(3, 5, names=("a", "draw"))
    normal = distributions.Normal(mean, scale=scale)
    expected = plain.Normal(mean.values, scale.values[:, None])
    assert (normal.batch_shape, normal.event_shape) == ({"a": 3, "b": 3}, {})
    for method in ("log_prob", "cdf"):
        actual = getattr(normal, method)(value)
        assert actual.dims == ("draw", "a", "b")
        assert torch.equal(actual.values, getattr(expected, method)(value.values.T[..., None]))
    assert_matches(normal.entropy(), expected.entropy(), "ab")
    assert_matches(normal.variance, expected.variance, "ab")
    draws = normal.rsample((4,), "draw")
    assert draws.shape == {"draw": 4, "a": 3, "b": 3}
    draws.sum().backward()
    assert torch.equal(mean.grad.values, torch.full((3, 3), 4.0))


def test_classes_and_events_may_be_any_axes():
    logits, labels = named.randn(4, 4, names=("k", "b")), named.tensor([0, 3, 1, 1], "b")
    categorical = distributions.Categorical(logits=logits, dim_logit="k")
    expected = plain.Categorical(logits=logits.values.T).log_prob(labels.values)
    assert_matches(categorical.log_prob(labels), expected, "b")
    assert distributions.OneHotCategorical(logits=logits, dim_logit="k").sample().dims == ("b", "k")

    covariance = named.tensor(torch.eye(4) + 0.5, ("r", "c"))
    normal = distributions.MultivariateNormal(
        logits, covariance, dims_event="k", dims_scale=("r", "c")
    )
    expected = plain.MultivariateNormal(logits.values.T, covariance.values)
    assert_matches(normal.log_prob(logits * 2), expected.log_prob(logits.values.T * 2), "b")

    rows = distributions.Independent(distributions.Normal(logits, 1), 1)
    expected = plain.Normal(logits.values, 1).log_prob(-logits.values).sum(1)
    assert_matches(rows.log_prob(-logits.transpose("k")), expected, "k")


def test_kl_divergence_aligns_by_name():
    x, y = named.randn(3, 3, names=("a", "b")), named.randn(3, 3, names=("b", "a"))
    actual = distributions.kl_divergence(distributions.Normal(x, 1), distributions.Normal(y, 1))
    assert_matches(actual, (x.values - y.values.T) ** 2 / 2, "ab")


def test_mistakes():
    x = named.rand(2, 3, names=("a", "b"))
    with pytest.raises(named.AxisError, match="dim_logit"):
        distributions.Categorical(x)
    with pytest.raises(named.AxisError, match="has the axis 'c'"):
        distributions.Categorical(x, dim_logit="c")
    with pytest.raises(named.AxisError, match="'b' has sizes 3 and 1"):
        distributions.Normal(x, 1).log_prob(named.zeros(1, names="b"))
    with pytest.raises(TypeError, match="no names to align by"):
        distributions.Normal(x, torch.ones(3))
