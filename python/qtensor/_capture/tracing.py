"""Captures a live module or function, by tracing it or else by exporting it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch.jit._fuser import optimized_execution
from torch.utils import _pytree as pytree

from .._dims import DimTensor
from .._eps import QTensor
from .._eps.capture import DeclareConstants
from .._errors import CompileError
from .._interface.arrays import to_numpy
from .._interface.signature import Examples, Signature
from .._interface.trees import flatten_result, is_named, is_plain
from .._labels import LabelError
from .._labels.gradients import gradients_unwanted
from .._pytorch import can_read_torchscript
from .._state.pure import find_code, unwrap_pure
from .autograd_functions import autograd_functions_inlined
from .caches import drop_caches
from .copying import copy_model, find_user_hooks
from .eager import EagerModel
from .escapes import Allowed
from .export_watch import FollowData, Reads, SettledWeights, UserLines
from .exporter import export_program
from .nncf import fix_nncf_settings, prepare_nncf_quantizers
from .nncf_weights import expose_nncf_weights
from .numbers import traced_len
from .places import Place, place_of_function
from .programs import as_list
from .replay import replay_fx_modules
from .silence import silenced
from .snapshots import Snapshot
from .trace_watch import TraceWatch
from .whole_quantizers import WholeQuantizers


def _refill(example: Any, leaves: Iterator[torch.Tensor]) -> Any:
    """Returns `example` with other tensors. Unlike a tree, it keeps named tuples."""
    if isinstance(example, Mapping):
        return {key: _refill(item, leaves) for key, item in example.items()}
    if isinstance(example, tuple | list):
        items = [_refill(item, leaves) for item in example]
        plain = tuple if isinstance(example, tuple) else list
        return getattr(example, "_make", plain)(items)
    if is_named(example):
        return example._new(_refill(example._tensor, leaves), example.dims)
    if isinstance(example, QTensor):
        return QTensor(next(leaves), example.eps)
    return example if is_plain(example) else next(leaves)


def make_inputs(signature: Signature, sizes: Mapping[str, int]) -> list[torch.Tensor]:
    """Returns the example tensors, cut or repeated to other sizes of their dynamic axes."""
    inputs = []
    for own in signature.inputs:
        shape = list(map(sizes.get, own.names, own.shape))
        if 0 in own.shape or getattr(own.example, "is_meta", False):
            inputs.append(torch.zeros(shape, dtype=getattr(torch, own.dtype)))
            continue
        tensor = torch.tensor(to_numpy(own.example, own.dtype, own.label))
        for axis, (size, old) in enumerate(zip(shape, own.shape, strict=True)):
            if size != old:
                tensor = tensor.index_select(axis, torch.arange(size) % old)
        inputs.append(tensor)
    return inputs


def nest_like(
    examples: Examples, inputs: Sequence[torch.Tensor]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Returns the arguments and the keywords of the example call, with other tensors."""
    arguments, keywords = _refill((tuple(examples.arguments), examples.keywords), iter(inputs))
    return arguments, keywords


def unwrap(result: Any) -> Any:
    """Replaces each tensor wrapper, such as Brevitas's QuantTensor, by its value."""

    def is_wrapper(item: Any) -> bool:
        return isinstance(item, tuple) and torch.overrides.is_tensor_like(item)

    return pytree.tree_map(
        lambda item: item.value if is_wrapper(item) else item, result, is_leaf=is_wrapper
    )


def hides_sizes(model: Any) -> bool:
    """Whether `model` holds a graph of ATen ops, whose sizes a trace would bake in as numbers."""
    modules = unwrap_pure(model).modules() if isinstance(model, torch.nn.Module) else []
    return any(
        getattr(node.target, "namespace", None) == "aten"
        for module in modules
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
    )


class Untraceable(CompileError):
    """The model takes values out of its tensors in a way that no capture can follow."""


class Trace(NamedTuple):
    """A graph whose inputs and results are flat, the tree of those, and what went on beside it."""

    graph: Any
    result_tree: str | None
    watch: TraceWatch

    @property
    def may_loop(self) -> bool:
        """Whether the model calls scripted code that has a loop."""
        return (
            self.watch.calls_script and self.graph.inlined_graph.findNode("prim::Loop") is not None
        )

    def run(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with autograd_functions_inlined(self.graph), optimized_execution(False):
            try:
                return as_list(self.graph(*inputs))
            except RuntimeError as error:
                # TorchScript wraps whatever an op of Python's raises.
                if "KeyboardInterrupt" in str(error):
                    raise KeyboardInterrupt from None
                raise


class Export(NamedTuple):
    program: torch.export.ExportedProgram
    result_tree: str | None


def _loses_a_write(arguments: Snapshot, result: Any) -> bool:
    """Whether a container among the arguments has been given a tensor, and is not returned."""
    for holder, now in arguments.find_changed():
        old = set(map(id, holder.contents.values()))
        added = [value for value in now.values() if id(value) not in old]
        is_container = isinstance(holder.owner, list | dict)
        if is_container and any(map(torch.is_tensor, pytree.tree_leaves(added))):
            return all(kept.owner is not holder.owner for kept in Snapshot(result).holders.values())
    return False


class _Results:
    """Flattens a result, since the tracer refuses most dicts, and the exporter dataclasses."""

    tree: str | None = None

    def flatten(self, result: Any) -> Any:
        result = drop_caches(unwrap(result))
        if isinstance(result, torch.Tensor):
            return result
        leaves: list[Any] = []
        self.tree = json.dumps(flatten_result(result, leaves))
        for leaf in leaves or [result]:
            if isinstance(leaf, DimTensor):
                raise LabelError(
                    "the model returns a tensor with the bound dims "
                    f"({', '.join(map(repr, leaf.dims))}); make them positional with order()"
                )
            if not isinstance(leaf, torch.Tensor):
                raise CompileError(f"error: the model must return tensors, but returns {leaf!r}")
        return tuple(leaves)


class _Function(torch.nn.Module):
    def __init__(self, function: Any) -> None:
        super().__init__()
        self._function = function

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)


class _Root(torch.nn.Module):
    """Calls a module as its user would. Paths leave out the name that it has here."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self._export_root = module

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._export_root(*arguments, **keywords)


def _needs_root(module: torch.nn.Module) -> bool:
    """Whether the exporter would skip the hooks or the `forward` of `module`, or its own call."""
    if isinstance(module, torch.fx.GraphModule):
        return "forward" in vars(module) or bool(find_user_hooks(module))
    return type(module).__call__ is not torch.nn.Module.__call__


def _surround_call(
    module: torch.nn.Module, start: Callable[[Any], Any], finish: Callable[[Any], Any]
) -> None:
    """Makes `module` take its arguments from `start`, and hand its result to `finish`."""
    call = type(module).__call__
    if call is torch.nn.Module.__call__ or isinstance(module, torch.fx.GraphModule):
        module.register_forward_pre_hook(
            lambda _module, leaves, _keywords: start(leaves), prepend=True, with_kwargs=True
        )
        module.register_forward_hook(lambda _module, _leaves, result: finish(result))
        return

    # Hooks would run only within the model's own `__call__`.
    def surrounded(self: torch.nn.Module, *leaves: torch.Tensor) -> Any:
        arguments, keywords = start(leaves)
        return finish(call(self, *arguments, **keywords))

    module.__class__ = type(type(module).__name__, (type(module),), {"__call__": surrounded})


class LiveModel:
    """A module or a function, with an example call. Each capture starts from a fresh copy."""

    def __init__(self, model: Any, examples: Examples, signature: Signature, stands_in: bool):
        self.model = model
        self._examples = examples
        self.signature = signature
        # Only a copy that is made to check another may take over its parameters.
        self._last_copy: torch.nn.Module | None = None
        # Whether a trace gives tensors for `x.item()` and, with these globals, for `len(x)`.
        self.stands_in = stands_in
        self.len_scopes: list[dict[str, Any]] = []
        # What no copy has for itself, such as globals, as it was before the first run.
        self._shared = Snapshot(model)

    def restore(self) -> None:
        """Takes the tensors that runs have left out of the user's own objects."""
        if self._shared.has_new_tensors():
            self._shared.restore()

    @property
    def place(self) -> Place:
        """Where the model's code starts."""
        return place_of_function(find_code(self.model))

    def make_inputs(self, sizes: Mapping[str, int]) -> list[torch.Tensor]:
        return make_inputs(self.signature, sizes)

    def make_later_inputs(self) -> Iterator[list[torch.Tensor]]:
        """Yields the example tensors with the states of later calls, if those are within bounds."""
        for states in self._examples.later_states:
            inputs = self.make_inputs({})
            inputs[len(inputs) - len(states) :] = [state.clone() for state in states]
            sizes = self.signature.sizes_of([x.shape for x in inputs])
            if all(size <= self.signature.dynamic[axis] for axis, size in sizes.items()):
                yield inputs

    def _copy(self, donor: torch.nn.Module | None = None) -> torch.nn.Module:
        is_module = isinstance(self.model, torch.nn.Module)
        return copy_model(self.model, donor) if is_module else _Function(self.model)

    def run_eagerly(self) -> EagerModel:
        """Returns a copy that has run on the example, or refuses a model that has state."""
        module = self._last_copy = self._copy(self._last_copy)
        replay_fx_modules(module)

        def call(leaves: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            arguments, keywords = nest_like(self._examples, leaves)
            given = Snapshot((arguments, *keywords.values()))
            with prepare_nncf_quantizers(module):
                result = module(*arguments, **keywords)
            if _loses_a_write(given, result):
                raise CompileError(
                    f"{self.place.prefix}error: the model stores a tensor in a list or a dict of "
                    "its caller's, which a compiled model cannot change; copy that, or return it"
                )
            return as_list(_Results().flatten(result))

        root = module if isinstance(self.model, torch.nn.Module) else self.model
        self._shared.keep_common(Snapshot(root))
        return EagerModel(root, call, self.make_inputs({}))

    def trace(self, inputs: Sequence[torch.Tensor], allowed: Allowed | None) -> Trace:
        """Returns a trace, whose inputs are flat too. `allowed` is as for `Escapes`."""
        results = _Results()
        watch = TraceWatch(inputs, allowed, self.stands_in)

        def start(leaves: Sequence[torch.Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
            watch.start()
            return nest_like(self._examples, leaves)

        def finish(result: Any) -> Any:
            flat = results.flatten(result)
            watch.finish()
            return flat

        def call_function(*leaves: torch.Tensor) -> Any:
            arguments, keywords = start(leaves)
            return finish(self.model(*arguments, **keywords))

        traceable: Any = call_function
        self.restore()
        with ExitStack() as stack:
            if isinstance(self.model, torch.nn.Module):
                traceable = self._last_copy = self._copy(self._last_copy)
                replay_fx_modules(traceable)
                expose_nncf_weights(traceable)
                _surround_call(traceable, start, finish)
                stack.enter_context(prepare_nncf_quantizers(traceable))
            for scope in self.len_scopes if self.stands_in else ():
                if scope.setdefault("len", traced_len) is traced_len:
                    stack.callback(scope.pop, "len", None)
            stack.callback(watch.stop)
            # The model has given its own warnings in an eager run, and the rest are the tracer's.
            stack.enter_context(silenced())
            graph = torch.jit.trace(traceable, tuple(inputs), check_trace=False)
        if watch.escapes.refusals:
            raise Untraceable("\n".join(dict.fromkeys(watch.escapes.refusals)))
        return Trace(graph, results.tree, watch)

    def _copy_for_export(self) -> torch.nn.Module:
        module = self._last_copy = self._copy(self._last_copy)
        expose_nncf_weights(module)
        fix_nncf_settings(module)
        if not can_read_torchscript():
            replay_fx_modules(module)
        if _needs_root(module):
            module = _Root(module)
        return module

    def _make_export_inputs(self) -> list[torch.Tensor]:
        # The exporter takes any size below 2 to be static.
        return self.make_inputs({name: max(n, 2) for name, n in self.signature.sizes.items()})

    def record_reads(self) -> Reads:
        """Returns the values that reach Python on the inputs of an export."""
        module, reads = self._copy_for_export(), Reads()

        def run(inputs: Sequence[torch.Tensor]) -> None:
            arguments, keywords = nest_like(self._examples, inputs)
            module(*arguments, **keywords)

        self.restore()
        with prepare_nncf_quantizers(module), gradients_unwanted(), silenced():
            reads.record(run, self._make_export_inputs())
        return reads

    def export(self, reads: Reads | None = None) -> Export:
        """Returns an ExportedProgram, with the dynamic axes left open if they can be."""
        arguments, keywords = nest_like(self._examples, self._make_export_inputs())
        inputs = filter(torch.is_tensor, pytree.tree_leaves((arguments, keywords)))
        open_axes: Any = torch.export.ShapesCollection()
        for tensor, own in zip(inputs, self.signature.inputs, strict=True):
            axes = [axis for axis, name in enumerate(own.names) if name in self.signature.dynamic]
            open_axes[tensor] = dict.fromkeys(axes, torch.export.Dim.AUTO)
        results = _Results()
        module = self._copy_for_export()
        module.register_forward_hook(lambda _module, _inputs, result: results.flatten(result))
        self.restore()
        with ExitStack() as stack:
            stack.callback(self.restore)
            stack.enter_context(prepare_nncf_quantizers(module))
            for mode in (UserLines, WholeQuantizers, FollowData, SettledWeights, DeclareConstants):
                stack.enter_context(mode())
            if reads:
                stack.enter_context(reads.replayed())
            program = export_program(module, arguments, keywords, open_axes)
        return Export(program, results.tree)
