"""The op `qtensor::recurrent`: a stack of recurrent layers whose matmuls run on integers.

It is `aten::lstm` or one of its siblings, but that each matmul first rounds every row of its input
to the codes from -127 to 127. `lib/Import/ATen/Recurrent.cpp` compiles it to a loop.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# As ATen names their ops.
CELLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_TOP = 127
_SCHEMA = (
    "recurrent(str cell, Tensor input, Tensor[] states, Tensor[] parameters, bool has_biases, "
    "int num_layers, bool bidirectional, bool batch_first) -> Tensor[]"
)


def _apply_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    step = (x.abs().amax(-1, keepdim=True) / _TOP).clamp(min=torch.finfo(torch.float32).tiny)
    return F.linear((x / step).round().clamp(-_TOP, _TOP) * step, weight, bias)


class _Layer(NamedTuple):
    cell: str
    input_weight: Tensor
    state_weight: Tensor
    input_bias: Tensor | None
    state_bias: Tensor | None
    projection: Tensor | None

    @classmethod
    def of(cls, cell: str, parameters: Sequence[Tensor], has_biases: bool) -> "_Layer":
        input_weight, state_weight, *rest = parameters
        input_bias, state_bias = (rest.pop(0), rest.pop(0)) if has_biases else (None, None)
        return cls(cell, input_weight, state_weight, input_bias, state_bias, next(iter(rest), None))

    def _advance(self, x: Tensor, state: list[Tensor]) -> list[Tensor]:
        """Returns the next state, from the input's share `x` of the gates."""
        h = _apply_linear(state[0], self.state_weight, self.state_bias)
        if self.cell == "lstm":
            admit, keep, fresh, emit = (x + h).chunk(4, -1)
            memory = keep.sigmoid() * state[1] + admit.sigmoid() * fresh.tanh()
            h = emit.sigmoid() * memory.tanh()
            return [h if self.projection is None else _apply_linear(h, self.projection), memory]
        if self.cell == "gru":
            reset, update, _ = (x + h).sigmoid().chunk(3, -1)
            fresh = (x.chunk(3, -1)[2] + reset * h.chunk(3, -1)[2]).tanh()
            return [(state[0] - fresh) * update + fresh]
        return [(x + h).tanh() if self.cell == "rnn_tanh" else (x + h).relu()]

    def run(self, inputs: Tensor, state: list[Tensor]) -> list[Tensor]:
        """Returns the output of every step along axis 0, and then the last state."""
        outputs = []
        for share in _apply_linear(inputs, self.input_weight, self.input_bias):
            state = self._advance(share, state)
            outputs.append(state[0])
        return [torch.stack(outputs), *state]


def _run_stack(
    cell: str,
    x: Tensor,
    states: Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
) -> list[Tensor]:
    x = x.transpose(0, int(batch_first))
    each = len(parameters) // (num_layers * (1 + bidirectional))
    finals: list[list[Tensor]] = []
    for _ in range(num_layers):
        sides = []
        for flipped in ([], [0])[: 1 + bidirectional]:
            index = len(finals)
            layer = _Layer.of(cell, parameters[index * each : (index + 1) * each], has_biases)
            outputs, *last = layer.run(x.flip(flipped), [own[index] for own in states])
            sides.append(outputs.flip(flipped))
            finals.append(last)
        x = torch.cat(sides, -1)
    return [x.transpose(0, int(batch_first)), *map(torch.stack, zip(*finals, strict=True))]


def _make_results(
    cell: str,
    x: Tensor,
    states: Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
) -> list[Tensor]:
    steps = x.transpose(0, int(batch_first)).shape[:2]
    outputs = x.new_empty(*steps, states[0].shape[-1] * (1 + bidirectional))
    return [outputs.transpose(0, int(batch_first)), *(own.new_empty(own.shape) for own in states)]


_library = torch.library.Library("qtensor", "FRAGMENT")
_library.define(_SCHEMA)
_library.impl("recurrent", _run_stack, "CompositeExplicitAutograd")
torch.library.register_fake("qtensor::recurrent", _make_results, lib=_library)
