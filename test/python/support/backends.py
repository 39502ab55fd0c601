"""The array libraries that qt.array is tested on, reached without any code of qt.array's."""

import os
import sys
from contextlib import contextmanager
from importlib import import_module
from unittest import mock

import numpy as np
import pytest
import torch

import qtensor.array as qa
from utils import pypi

BUILT_IN = ("numpy", "torch", "tf")
# array-api-strict has the standard and nothing more. It is registered as a user would register it.
ALL = (*BUILT_IN, "strict")


@contextmanager
def on_path():
    """Other tests, and their children, find no TensorFlow."""
    with mock.patch.object(sys, "path", [*sys.path]), mock.patch.dict(os.environ):
        pypi.activate(pypi.ARRAY_BACKENDS)
        yield


@pytest.fixture(scope="module", autouse=True)
def libraries_on_path():
    """For a test module to import."""
    with on_path():
        yield


def _load_strict():
    xp = import_module("array_api_strict")
    return qa.Backend("strict", xp, type(xp.asarray(0)))


qa.register_backend("strict", _load_strict, module="array_api_strict")


def native(backend, array):
    """A copy of a NumPy array in the backend's library."""
    array = np.array(array, order="C")
    if backend == "tf":
        return import_module("tensorflow").constant(array)
    if backend == "strict":
        return import_module("array_api_strict").asarray(array)
    return torch.from_numpy(array) if backend == "torch" else array


def wrap(backend, array):
    return qa.Tensor(native(backend, array))


def read(tensor):
    """The values of a Tensor, as its own library gives them."""
    data = tensor.data
    return np.asarray(data.numpy()) if hasattr(data, "numpy") else np.from_dlpack(data)
