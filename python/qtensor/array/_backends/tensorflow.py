"""The TensorFlow backend, for eager tensors and variables."""

from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from .._backend import Backend
from .._types import TensorBackend, TensorDeviceType
from . import tensorflow_namespace


class TensorFlowBackend(Backend):
    linalg_errors = (tf.errors.InvalidArgumentError,)
    is_mutable = False

    def device_of(self, array: Any) -> TensorDeviceType:
        on_host = tf.DeviceSpec.from_string(array.device).device_type == "CPU"
        return TensorDeviceType.CPU if on_host else TensorDeviceType.GPU

    def to_device(self, array: Any, device: TensorDeviceType) -> Any:
        # TensorFlow would stay on the CPU without a word.
        if not tf.config.list_logical_devices(device.name):
            raise ValueError(f"the {self.name} backend has no {device.name} device")
        with tf.device(device.name):
            return tf.identity(array)

    def from_numpy(self, array: NDArray[Any], beside: Any = None) -> Any:
        with tf.device("CPU" if beside is None else beside.device):
            # TensorFlow may keep the memory that it is given, and its tensors must never change.
            return tf.convert_to_tensor(np.array(array, array.dtype.name, order="C"))

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.numpy())

    def overwrite(self, array: Any, values: Any) -> Any:
        if not isinstance(array, tf.Variable):
            return values
        array.assign(values)
        return array

    def bincount(self, bins: Any, weights: Any, length: int) -> Any:
        terms = tf.ones_like(bins) if weights is None else weights
        return tf.math.unsorted_segment_sum(terms, bins, length)


BACKEND = TensorFlowBackend(TensorBackend.tf, tensorflow_namespace, (tf.Tensor, tf.Variable))
