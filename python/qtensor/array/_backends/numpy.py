"""The NumPy backend, whose results the others must give."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backend import Backend
from .._types import TensorBackend, TensorDataType, dtype_named


class NumPyBackend(Backend):
    def dtype_of(self, array: Any) -> TensorDataType:
        return self._own_dtypes.get(array.dtype.type) or dtype_named(array.dtype.name)

    def working_dtype(self, dtype: TensorDataType) -> TensorDataType:
        return dtype

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)


BACKEND = NumPyBackend(TensorBackend.numpy, np, (np.ndarray, np.generic))
