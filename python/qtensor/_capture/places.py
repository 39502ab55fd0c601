"""Finds where in the user's code each node of an FX graph came from."""

import inspect
import os
import re
import sys
import sysconfig
import textwrap
import traceback
from itertools import takewhile
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import fx, nn

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+)', re.MULTILINE)
_TRACED_FRAME = re.compile(r"^(.+)\((\d+)\): ", re.MULTILINE)
# SourceLines.cpp has the first line too, since the tools read traces without Python.
_LIBRARY_FILE = re.compile(
    r"-packages/torch/|/(torchao|brevitas|nncf)/|/qtensor/(_|named/)|^<eval_with_key>"
    rf"|^{re.escape(sysconfig.get_path('stdlib'))}/(?!\w+-packages/)|^<frozen |-packages/numpy/"
    rf"|^{re.escape(os.path.dirname(torch.__file__))}/"
)
# The key, in the metadata of a node, of the module that FX has moved its op out of.
MOVED_FROM = "qtensor_module"
# The most characters that are quoted of another library's message.
_MAX_QUOTE = 300


class Place(NamedTuple):
    """A line of the user's, and the path of the module that it ran in. Either may be unknown."""

    file: bytes = b""
    line: int = 0
    module: str = ""

    @property
    def prefix(self) -> str:
        """What a message about this line starts with."""
        return f"{os.fsdecode(self.file)}:{self.line}: " if self.file else ""


def _is_users(frame: FrameType) -> bool:
    code = frame.f_code
    # The exporter calls a model through a lambda that it has evaluated.
    is_made_up = code.co_filename == "<string>" and code.co_varnames[:1] == ("arg0",)
    return not is_made_up and not _LIBRARY_FILE.search(code.co_filename)


def find_user_frame(within: str | None = None) -> FrameType | None:
    """Returns the innermost frame of the user's among the callers, up to one in that file."""
    stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    frames = takewhile(lambda own: own.f_code.co_filename != within, stack)
    return next(filter(_is_users, frames), None)


def place_of(frame: FrameType | None) -> Place:
    return Place(os.fsencode(frame.f_code.co_filename), frame.f_lineno) if frame else Place()


def place_of_function(function: Any) -> Place:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or _LIBRARY_FILE.search(code.co_filename):
        return Place()
    return Place(os.fsencode(code.co_filename), code.co_firstlineno)


def find_traced_place(stack: str) -> Place:
    """Returns the user's line in the stack that the tracer has recorded for an op."""
    for file, line in _TRACED_FRAME.findall(stack):
        if not _LIBRARY_FILE.search(file):
            return Place(os.fsencode(file), int(line))
    return Place()


def _without_export_root(path: str) -> str:
    return re.sub(r"^(_export_root\.?)+", "", path)


def summarize(error: Exception) -> str:
    """Returns the start of another library's message, which may run to pages."""
    text = str(error).strip()
    # TorchScript puts its stack first, and the cause last.
    paragraph = text.rpartition("\nRuntimeError: ")[2].partition("\n\n")[0]
    return textwrap.shorten(paragraph, _MAX_QUOTE, placeholder=" ...") or type(error).__name__


def describe_error(error: Exception, message: str) -> str:
    """Words `message` as the compiler would, on the line of the user's that led to `error`."""
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [f"{frame.f_code.co_filename}:{line}: " for frame, line in frames if _is_users(frame)]
    modules = [
        own for frame, _ in frames if isinstance(own := frame.f_locals.get("self"), nn.Module)
    ]
    named = modules[0].named_modules() if modules else ()
    paths = {id(module): _without_export_root(path) for path, module in named}
    path = next(filter(None, (paths.get(id(module)) for module in reversed(modules))), None)
    return f"{lines[-1] if lines else ''}error: {message}{f' (in module {path})' if path else ''}"


def recorded_place(node: fx.Node) -> Place | None:
    """Returns None for a node that a quantization library has inserted or rewritten."""
    modules = list((node.meta.get("nn_module_stack") or {}).values())
    if not node.op.startswith("call_") or not node.stack_trace:
        return None
    # PT2E gives a quantizer the line of its input, but not the module.
    if not modules and getattr(node.target, "namespace", None) == "quantized_decomposed":
        return None
    path = node.meta.get("custom", {}).get(MOVED_FROM, modules[-1][0] if modules else "")
    path = _without_export_root(path)
    for file, line in reversed(_FRAME.findall(node.stack_trace)):
        if not _LIBRARY_FILE.search(file):
            return Place(os.fsencode(file), int(line), path)
    return Place(module=path) if path else None


def find_places(graph: fx.Graph) -> dict[fx.Node, Place]:
    """Returns the place of every node that has one, or is connected to a node that has.

    An inserted node belongs to the layer whose result it takes. One that starts from a weight or
    an input of the model belongs to the layer that it feeds.
    """
    places: dict[fx.Node, Place] = {}
    for node in graph.nodes:
        inherited = (places[source] for source in node.all_input_nodes if source in places)
        if place := recorded_place(node) or next(inherited, None):
            places[node] = place
    for node in reversed(graph.nodes):
        inherited = (places[user] for user in node.users if user in places)
        if place := places.get(node) or next(inherited, None):
            places[node] = place
    return places
