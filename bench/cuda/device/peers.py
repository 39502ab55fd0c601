"""What GPU users run today: fp16 `torch.compile` for a network, and `torch._int_mm`."""

import functools
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import torchvision
from torch import Tensor
from torch._inductor import config as inductor_config

from bench.conditioning import condition
from bench.cuda.device import timing, workloads
from bench.cuda.device.timing import DEVICE, PEER, PEER_CALL, Call

_CONDITIONING_IMAGES = 8
_WARM_UP_RUNS = 3

# Tunes a peer, for which it must have the GPU to itself. Returns its settings and its calls.
Tune = Callable[[], tuple[str, dict[str, Call]]]


def prepare(name: str, x: Tensor) -> Tune:
    """Does the work that other processes cannot disturb."""
    if name == workloads.MATMUL:
        return functools.partial(_fastest_int_mm, x)
    return _Network(workloads.NETWORKS[name][0], x).tune


class _Network:
    def __init__(self, name: str, x: Tensor) -> None:
        torch.manual_seed(0)
        model = torchvision.models.get_model(name).to(DEVICE).eval()
        # Activations that die out would draw less power, and so run at a higher clock.
        condition(model, x[:_CONDITIONING_IMAGES])
        model = model.to(torch.float16, memory_format=torch.channels_last)
        self._x = x.to(torch.float16, memory_format=torch.channels_last)

        inductor_config.freezing = True
        self._may_run = False
        self._compiled = torch.compile(model, backend=self._inductor, fullgraph=True, dynamic=False)
        self._stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.no_grad(), torch.cuda.stream(self._stream):
            self._compiled(self._x)

    def _inductor(self, graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
        """The default backend, but held back: cuDNN and Triton tune themselves in the first run."""
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        return lambda *arguments: compiled(*arguments) if self._may_run else (None,)

    @torch.no_grad()
    def tune(self) -> tuple[str, dict[str, Call]]:
        self._may_run = True
        torch.backends.cudnn.benchmark = True
        static_x, graph = self._x.clone(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                self._compiled(static_x)
        with torch.cuda.graph(graph, stream=self._stream):
            static_y: Tensor = self._compiled(static_x)

        def call() -> Tensor:
            static_x.copy_(self._x)
            graph.replay()
            return static_y.clone()

        if not call().isfinite().all():
            raise ValueError("the fp16 network's result is not finite")
        return "fp16, channels last, frozen", {PEER: graph.replay, PEER_CALL: call}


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
