"""Checks every layer against exact arithmetic, in any model whose quantizers are modules.

This does for other front ends what `oracle` does for torch.ao. `Tapped` is the model changed to
also return the output of every activation quantizer. Its `check` runs the model in float64, and
feeds each layer the codes that the implementation under test had produced.
"""

import contextlib
from dataclasses import dataclass

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from support.grids import MARGIN


@dataclass
class Levels:
    """The values `n * step` for whole `n` from `low` to `high`. Each may vary by channel."""

    step: torch.Tensor
    low: torch.Tensor
    high: torch.Tensor
    floors: bool = False

    def __post_init__(self):
        self.step, self.low, self.high = (
            torch.as_tensor(x).detach().double() for x in (self.step, self.low, self.high)
        )

    def multiples(self, values):
        """The `n` of each value, which must be a level to within the rounding of float32."""
        steps = values.double() / self.step
        rounding = 2.0**-21 * torch.maximum(-self.low, self.high)
        assert ((steps - steps.round()).abs() <= rounding).all(), "the values are not on the grid"
        return steps.round()

    def assert_faithful(self, actual, exact, where):
        """Checks that `actual` is `exact` rounded, either way within MARGIN of a boundary."""
        assert actual.shape == exact.shape, f"{where} has the wrong shape"
        multiples, steps = self.multiples(actual), exact / self.step
        shifted = steps if self.floors else steps + 0.5
        least, most = ((shifted + m).floor().clamp(self.low, self.high) for m in (-MARGIN, MARGIN))
        wrong = (~((least <= multiples) & (multiples <= most))).nonzero()
        if len(wrong):
            first = tuple(wrong[0].tolist())
            raise AssertionError(
                f"{where} is not faithful in {len(wrong)} of {actual.numel()} elements: "
                f"at {first} it is {multiples[first]} steps, for an exact {steps[first]:.6f}"
            )


def fake_quantize_levels(quantizer, x):
    """The levels of a FakeQuantize module of torch.ao or torchao, once it has run on `x`."""
    shape = [-1 if axis == quantizer.ch_axis else 1 for axis in range(x.dim())]
    scale, zero_point = quantizer.scale.reshape(shape), quantizer.zero_point.reshape(shape)
    return Levels(scale, quantizer.quant_min - zero_point, quantizer.quant_max - zero_point)


class Tapped(nn.Module):
    """Returns the result of `model`, and the outputs of its activation quantizers.

    The quantizers are the modules of type `kind`. `levels_of(module, *arguments)` describes a call.
    """

    def __init__(self, model, x, kind, levels_of):
        super().__init__()
        self.model, self.kind, self.levels_of = model, kind, levels_of
        self.training = False
        self.activations = set()
        self._walk(x, lambda index, name, levels, exact, own: self.activations.add(index) or own)
        assert self.activations, "the model has no activation quantizer"

    def forward(self, x):
        outputs = []

        def record(name, module, arguments, output):
            # A later op may overwrite the output.
            outputs.append(output.clone() if len(outputs) in self.activations else None)

        with self._hooks(lambda *_: None, record):
            result = self.model(x)
        return result, tuple(output for output in outputs if output is not None)

    def check(self, x, outputs):
        """Checks `outputs`, which some implementation of this module gave for `x`."""
        result, taps = outputs
        taps = dict(zip(sorted(self.activations), taps, strict=True))

        def judge(index, name, levels, exact, own):
            levels.assert_faithful(taps[index], exact, f"quantizer '{name}'")
            assert len(taps[index].unique()) > 1, f"the signal has died before '{name}'"
            return taps[index]

        expected = self._walk(x, judge)
        torch.testing.assert_close(
            result.double(), expected, rtol=0, atol=2e-6 * expected.abs().max().item()
        )

    def _walk(self, x, choose):
        """Runs in float64, going on from each activation quantizer with what `choose` returns.

        Only what depends on `x` is float64, so weights get the codes that the front end gives them.
        """
        inputs = []

        def narrow(module, arguments):
            inputs.append(next(filter(_is_double, arguments), None))
            return tuple(a.float() if _is_double(a) else a for a in arguments)

        def widen(name, module, arguments, output):
            levels = self.levels_of(module, *arguments)
            if inputs[-1] is not None:
                output = choose(len(inputs) - 1, name, levels, inputs[-1], output)
            return levels.multiples(output) * levels.step

        # Outside inference mode, conv2d checks its dtypes before any mode sees it.
        with self._hooks(narrow, widen), _PromoteToDouble(), torch.inference_mode():
            return self.model(x.double())

    @contextlib.contextmanager
    def _hooks(self, before, after):
        with contextlib.ExitStack() as hooks:
            for name, module in self.model.named_modules():
                if isinstance(module, self.kind):
                    hooks.enter_context(module.register_forward_pre_hook(before))
                    hooks.enter_context(
                        module.register_forward_hook(lambda *call, name=name: after(name, *call))
                    )
            yield


def _is_double(value):
    return isinstance(value, torch.Tensor) and value.dtype == torch.float64


class _PromoteToDouble(TorchDispatchMode):
    """Lets convolutions and norms take float32 parameters beside a float64 input."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if any(map(_is_double, tree_leaves(arguments))):
            arguments = tree_map_only(
                torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, arguments
            )
        return function(*arguments, **(options or {}))
