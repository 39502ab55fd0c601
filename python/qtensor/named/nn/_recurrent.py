"""Recurrent layers, whose state is named too."""

from typing import Any, Self

import torch
from torch import nn
from torch.nn.utils import rnn

from .._base import check_named, check_sizes
from .._indexing import expanded
from .._names import AxisError, Names, as_names
from .._tensor import NamedTensor


class _Recurrent(nn.Module):
    input_size: int
    _roles: Names = ()

    def spec(
        self, dim_in: str, dim_seq_len: str, name_out: str | None = None, dim_layers: str = "layers"
    ) -> Self:
        """Steps along `dim_seq_len`, and maps `dim_in` to `name_out`.

        The state has the batch axes, `dim_layers` and `name_out`.
        """
        self.batch_first = True
        self._roles = as_names((dim_seq_len, dim_in))
        self._state_roles = as_names((dim_layers, name_out or dim_in))
        return self

    def forward(self, input: Any, state: Any = None, lengths: Any = None) -> Any:
        """Returns the output and the state. `lengths` has the steps to take in each sequence."""
        if not self._roles:
            raise AxisError(f"call spec on this {type(self).__name__}, to name its axes")
        (time, features), (layers, out) = self._roles, self._state_roles
        x = check_named(input).assert_size(**{features: self.input_size}).transpose(time, features)
        batch, (*batch_sizes, steps, _) = x.dims[:-2], x.vshape

        def fold(own: NamedTensor, *roles: str) -> torch.Tensor:
            """Returns `own` with one batch axis, and then `roles`."""
            check_named(own)._select(roles)
            own._check_within(batch + roles, x)
            check_sizes(x._labelled(unshared=features), own._labelled())
            whole = expanded(own, batch + roles, x)
            return whole.flatten(0, len(batch) - 1) if batch else whole.unsqueeze(0)

        def unfold(own: torch.Tensor, *roles: str) -> Any:
            return x._new(own.reshape(*batch_sizes, *own.shape[1:]), as_names(batch + roles))

        rows: Any = fold(x, time, features)
        if state is not None:
            state = _each(state, lambda own: fold(own, layers, out).transpose(0, 1).contiguous())
        if lengths is not None:
            counts = fold(lengths).cpu()
            rows = rnn.pack_padded_sequence(rows, counts, batch_first=True, enforce_sorted=False)
        rows, state = super().forward(rows, state)
        if lengths is not None:
            rows, _ = rnn.pad_packed_sequence(rows, batch_first=True, total_length=steps)
        state = _each(state, lambda own: unfold(own.transpose(0, 1), layers, out))
        return unfold(rows, time, out), state


def _each(state: Any, function: Any) -> Any:
    return tuple(map(function, state)) if isinstance(state, tuple | list) else function(state)


class RNN(_Recurrent, nn.RNN):
    """`torch.nn.RNN`."""


class GRU(_Recurrent, nn.GRU):
    """`torch.nn.GRU`."""


class LSTM(_Recurrent, nn.LSTM):
    """`torch.nn.LSTM`."""
