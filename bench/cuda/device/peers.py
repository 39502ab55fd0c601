"""What GPU users run today: fp16 `torch.compile` for a network, and `torch._int_mm`."""

import functools
import itertools
from collections.abc import Callable
from contextlib import suppress

import torch
import torchvision
from torch import Tensor, nn

from bench.conditioning import condition
from bench.cuda.device import timing, workloads
from bench.cuda.device.inductor import Compiled
from bench.cuda.device.timing import DEVICE, PEER, PEER_CALL, Call

_CONDITIONING_IMAGES = 8

# Tunes a peer, for which it must have the GPU to itself. Returns its settings and its calls.
Tune = Callable[[], tuple[str, dict[str, Call]]]


def prepare(name: str, inputs: list[Tensor]) -> Tune:
    """Does the work that other processes cannot disturb."""
    if name == workloads.MATMUL:
        return functools.partial(_fastest_int_mm, *inputs)
    if name in workloads.ENCODERS:
        from bench.cuda.device import encoders  # It needs transformers.

        encoder = encoders.build(workloads.ENCODERS[name][0]).to(DEVICE, torch.float16)
        halves = [x.half() if x.is_floating_point() else x for x in inputs]
        return _Network(encoder, halves, "fp16, sdpa, frozen").tune
    torch.manual_seed(0)
    model = torchvision.models.get_model(workloads.NETWORKS[name][0]).to(DEVICE).eval()
    # Activations that die out would draw less power, and so run at a higher clock.
    condition(model, inputs[0][:_CONDITIONING_IMAGES])
    model = model.to(torch.float16, memory_format=torch.channels_last)
    x = inputs[0].to(torch.float16, memory_format=torch.channels_last)
    return _Network(model, [x], "fp16, channels last, frozen").tune


class _Network:
    def __init__(self, model: nn.Module, inputs: list[Tensor], settings: str) -> None:
        self._inputs, self._settings = inputs, settings
        self._static_inputs = [x.clone() for x in inputs]
        self._compiled = Compiled(model, self._static_inputs, freezing=True)

    def tune(self) -> tuple[str, dict[str, Call]]:
        graph, static_y = self._compiled.capture()

        def call() -> Tensor:
            for static_x, x in zip(self._static_inputs, self._inputs, strict=True):
                static_x.copy_(x)
            graph.replay()
            return static_y.clone()

        if not call().isfinite().all():
            raise ValueError("the fp16 network's result is not finite")
        return self._settings, {PEER: graph.replay, PEER_CALL: call}


def _fastest_int_mm(x: Tensor) -> tuple[str, dict[str, Call]]:
    def layouts(matrix: Tensor) -> list[tuple[str, Tensor]]:
        return [("row", matrix.contiguous()), ("column", matrix.T.contiguous().T)]

    weights = torch.from_numpy(workloads.matmul_weights()).to(DEVICE).T
    calls: dict[str, Call] = {}
    for (left, a), (right, b) in itertools.product(layouts(x), layouts(weights)):
        with suppress(RuntimeError):  # cuBLAS lacks some layouts.
            torch._int_mm(a, b)
            calls[f"{left}-major by {right}-major"] = functools.partial(torch._int_mm, a, b)
    times = timing.interleave(calls, rounds=3)
    best = min(times, key=lambda layout: times[layout].device_ms)
    return best, {PEER: calls[best], PEER_CALL: calls[best]}
