"""Makes a trace of an FX module show the lines and modules that the module was made from.

FX generates a new `forward`, and the tracer records nothing but the Python stack. So the graph is
interpreted instead, and each node runs under a frame that claims to be the user's line.
"""

import os
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from types import FunctionType
from typing import Any

import torch
from torch import fx

from .._state.pure import unwrap_pure
from .export_watch import run_and_list_nodes
from .places import MOVED_FROM, Place, find_places
from .programs import counts_batches


def _call_from(place: Place, function: Callable[[], Any]) -> Any:
    if not place.file:
        return function()
    code = (lambda function: function()).__code__.replace(
        co_filename=os.fsdecode(place.file), co_firstlineno=place.line, co_name="forward"
    )
    return FunctionType(code, {})(function)


def _has_attribute(module: torch.nn.Module, path: str) -> bool:
    try:
        attrgetter(path)(module)
    except AttributeError:
        return False
    return True


class _Replay(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, path: str) -> None:
        self._places = find_places(module.graph)
        # A module with no state is gone from the hierarchy, but a scope has to name one.
        for missing in sorted({place.module for place in self._places.values()}):
            if missing and not _has_attribute(module, missing):
                module.add_submodule(missing, torch.nn.Module())
        super().__init__(module)
        self.extra_traceback = False
        self._generated_forward = module.forward
        self._prefix = f"{path}." if path else ""

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        # The interpreter binds arguments by position only, and does not count them.
        if keywords or len(arguments) != len(self.graph.find_nodes(op="placeholder")):
            return self._generated_forward(*arguments, **keywords)
        return self.run(*arguments)

    def run_node(self, n: fx.Node) -> Any:
        if counts_batches(n):
            return None
        place = self._places.get(n, Place())
        run = partial(super().run_node, n)
        tracer = torch._C._get_tracing_state()
        if not tracer and n.op != "call_module":
            result, made = run_and_list_nodes(lambda: _call_from(place, run))
            for node in made:
                node.meta["custom"] = {MOVED_FROM: (self._prefix + place.module).rstrip(".")}
            return result
        is_moved = n.op != "call_module" and place.module and place.module in self.submodules
        if not is_moved:
            return _call_from(place, run)
        # FX has moved this op out of its module's forward. The scope puts it back.
        tracer.push_scope(f"__module.{self._prefix}{place.module}")
        try:
            return _call_from(place, run)
        finally:
            tracer.pop_scope()


def replay_fx_modules(model: torch.nn.Module) -> None:
    """Changes `model` so that it is good only for being run or captured."""
    for path, module in list(unwrap_pure(model).named_modules()):
        if isinstance(module, fx.GraphModule) and "forward" not in vars(module):
            vars(module)["forward"] = _Replay(module, path).forward
