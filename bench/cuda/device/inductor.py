"""`torch.compile` in two phases, and its result as one CUDA graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config as inductor_config

_WARM_UP_RUNS = 3


class Compiled:
    """Compiles a function of one result, but runs nothing on the GPU before `capture`."""

    def __init__(
        self, function: Callable[..., Tensor], inputs: Sequence[Tensor], *, freezing: bool
    ) -> None:
        self._inputs = inputs
        inductor_config.freezing = freezing
        self._may_run = False
        self._compiled = torch.compile(
            function, backend=self._inductor, fullgraph=True, dynamic=False
        )
        self._stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.no_grad(), torch.cuda.stream(self._stream):
            self._compiled(*inputs)

    def _inductor(self, graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
        """The default backend, but held back: cuDNN and Triton tune themselves in the first run."""
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        return lambda *arguments: compiled(*arguments) if self._may_run else (None,)

    @torch.no_grad()
    def capture(self) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        """Returns a graph that reads the inputs, and the tensor that it writes."""
        self._may_run = True
        torch.backends.cudnn.benchmark = True
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                self._compiled(*self._inputs)
        with torch.cuda.graph(graph, stream=self._stream):
            result = self._compiled(*self._inputs)
        return graph, result
