"""Eager tensors on one thread are not disturbed by a capture on another."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

import qtensor as qt
from support.dim_programs import Function
from support.running import trace


def export(function, x):
    return torch.export.export(Function(function), (x,)).module()


@pytest.mark.parametrize("capture", [trace, export])
def test_eager_code_runs_during_a_capture(capture):
    a, x = torch.randn(3, 4), torch.randn(2, 4)
    i, j, k = qt.dims()
    product = a[i, k] * a[j, k]

    def run_eagerly():
        assert_close(product.sum(k).order(i, j), a @ a.T)
        assert_close(a[i, k].softmax(k).order(k, i), a.softmax(1).T)
        assert qt.NamedTensor(a, ("i", "k")).values is a
        assert qt.stack_or_none(a.unbind()).data_ptr() == a.data_ptr()
        q = qt.QTensor([1.0, 2.0], 0.5)
        assert (q * 3).eps == 1.5
        with pytest.warns(qt.EpsWarning):
            q.exp()

    def model(x):
        row = qt.dims()
        scaled = x[row, k] * 2
        with ThreadPoolExecutor() as pool:
            pool.submit(run_eagerly).result()
        return scaled.sum(k).order(row)

    assert_close(capture(model, x)(-x), -2 * x.sum(1))
