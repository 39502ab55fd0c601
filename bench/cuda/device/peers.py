"""What GPU users run today: fp16 `torch.compile` for a network, and `torch._int_mm`."""

import functools
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch._inductor import config as inductor_config

from bench.conditioning import condition
from bench.cuda.device import timing, workloads
from bench.cuda.device.bert import Bert
from bench.cuda.device.timing import DEVICE, PEER, PEER_CALL, Call

_CONDITIONING_IMAGES = 8
_WARM_UP_RUNS = 3

# Tunes a peer, for which it must have the GPU to itself. Returns its settings and its calls.
Tune = Callable[[], tuple[str, dict[str, Call]]]


def prepare(name: str, inputs: dict[str, Tensor]) -> Tune:
    """Does the work that other processes cannot disturb."""
    if name == workloads.MATMUL:
        return functools.partial(_fastest_int_mm, inputs["x"])
    if name in workloads.BERTS:
        bert = Bert("sdpa").to(DEVICE, torch.float16)
        return _Network(bert, list(inputs.values()), "fp16, sdpa, frozen").tune
    torch.manual_seed(0)
    model = torchvision.models.get_model(workloads.NETWORKS[name][0]).to(DEVICE).eval()
    # Activations that die out would draw less power, and so run at a higher clock.
    condition(model, inputs["x"][:_CONDITIONING_IMAGES])
    model = model.to(torch.float16, memory_format=torch.channels_last)
    x = inputs["x"].to(torch.float16, memory_format=torch.channels_last)
    return _Network(model, [x], "fp16, channels last, frozen").tune


class _Network:
    def __init__(self, model: nn.Module, inputs: list[Tensor], settings: str) -> None:
        self._inputs, self._settings = inputs, settings
        inductor_config.freezing = True
        self._may_run = False
        self._compiled = torch.compile(model, backend=self._inductor, fullgraph=True, dynamic=False)
        self._stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.no_grad(), torch.cuda.stream(self._stream):
            self._compiled(*inputs)

    def _inductor(self, graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
        """The default backend, but held back: cuDNN and Triton tune themselves in the first run."""
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        return lambda *arguments: compiled(*arguments) if self._may_run else (None,)

    @torch.no_grad()
    def tune(self) -> tuple[str, dict[str, Call]]:
        self._may_run = True
        torch.backends.cudnn.benchmark = True
        static_inputs, graph = [x.clone() for x in self._inputs], torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                self._compiled(*static_inputs)
        with torch.cuda.graph(graph, stream=self._stream):
            static_y: Tensor = self._compiled(*static_inputs)

        def call() -> Tensor:
            for static_x, x in zip(static_inputs, self._inputs, strict=True):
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
