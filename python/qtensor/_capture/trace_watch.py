"""Watches a model under PyTorch's tracer, and makes up for what that misses."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from .._labels.capture import static_shape, untraced
from .checks import check
from .escapes import READS_MEMORY, Allowed, Escapes
from .memory import MemoryWatch, memory_of, tensors_in
from .numbers import SIZE_QUERIES, Numbers, StandIn
from .places import Place, find_traced_place, find_user_frame, place_of

_aten, _Tensor = torch.ops.aten, torch.Tensor
_C: Any = torch._C
_TRACER = _C._dispatch_key_parse("Tracer")

_GET_DATA, _SET_DATA = _Tensor.data.__get__, _Tensor.data.__set__  # type: ignore[attr-defined]
_GET_NBYTES = _Tensor.nbytes.__get__  # type: ignore[attr-defined]
_TO_NUMBERS = {_Tensor.__bool__, _Tensor.__float__, _Tensor.__index__, _Tensor.__int__}
_ITEMS = {_Tensor.item, _aten.item.default, _aten._local_scalar_dense.default}
_CONVERSIONS: dict[Any, torch.dtype] = {
    **dict.fromkeys((_Tensor.__bool__, _Tensor.is_nonzero, torch.is_nonzero), torch.bool),
    _Tensor.__int__: torch.int64,
}
_CONSTRUCTORS = {torch.tensor, torch.as_tensor, torch.asarray, _Tensor.new_tensor, _Tensor.new}
_SHARES_MEMORY = {
    _Tensor.__array__,
    _Tensor.__dlpack__,
    _Tensor.apply_,
    _Tensor.map_,
    _Tensor.map2_,
    _Tensor.numpy,
}
_FORMATS = {_Tensor.__format__, _Tensor.__repr__}
# The ops that answer with a number, and which the tracer therefore does not record.
_READS = {_aten._local_scalar_dense, _aten.item, _aten.is_nonzero}
_UNRECORDED = {*_READS, _aten.equal, _aten.allclose, _aten._assert_async, _aten.set_}
# The nodes by which the tracer follows a tensor into an op that takes a number.
_PASSES_NUMBER = {"aten::Int", "aten::IntImplicit", "aten::FloatImplicit", "aten::ScalarImplicit"}
# The functions whose result may keep its size while their operand grows.
_WINDOWS = re.compile(r"conv|pool|__getitem__|interpolate")


class _UnrecordedOps(MemoryWatch):
    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__(inputs)
        self.pending: list[tuple[Any, Any]] = []

    def run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op is not _aten.convolution.default or not _C._is_tracing():
            return op(*args, **kwargs)
        # The tracer records only the op within this one, and a dispatch mode turns it off.
        with _C._SetExcludeDispatchKeyGuard(_TRACER, False), _C._IncludeDispatchKeyGuard(_TRACER):
            return op(*args, **kwargs)

    def on_result(self, op: Any, args: Any, result: Any) -> None:
        # The tracer is paused within each op that it records.
        if _C._is_tracing() and getattr(op, "overloadpacket", None) in _UNRECORDED:
            self.pending.append((op.overloadpacket, args))


def _now() -> int:
    """Returns a number below those of the values that the trace has yet to make."""
    node = _C._get_tracing_state().graph().create("prim::Uninitialized")
    number: int = node.output().unique()
    node.destroy()
    return number


def _is_followed(tensor: torch.Tensor, since: int) -> bool:
    """Whether an op that was traced after the time `since` takes `tensor` as a number."""
    if tensor.requires_grad and tensor.is_leaf:
        return False
    users = (use.user for use in _C._get_value_trace(tensor).uses())
    passes = (node for node in users if node.kind() in _PASSES_NUMBER)
    return any(node.hasUses() and node.output().unique() > since for node in passes)


def _passes_for_a_number(constant: torch.Tensor) -> bool:
    """Whether an archive would not tell `constant` from a number, which is promoted otherwise."""
    with untraced():
        if constant.dim() or constant.dtype not in (torch.int64, torch.float64):
            return False
        narrow = torch.empty((), dtype=torch.half if constant.is_floating_point() else torch.int8)
        return torch.result_type(narrow, constant) == constant.dtype


def _pass_through(constant: Any, op: str) -> None:
    """Makes the users of the node `constant` read what `op` makes of it."""
    graph = _C._get_tracing_state().graph()
    options = [graph.insertConstant(None) for _ in range(op == "aten::clone")]
    result = graph.create(op, [constant.output(), *options]).insertAfter(constant).output()
    for option in options:
        option.node().moveBefore(constant)
    constant.output().replaceAllUsesAfterNodeWith(result.node(), result)


class TraceWatch(TorchFunctionMode):
    """Is entered once the tracer has started, and left before that ends.

    With `stands_in`, the `item()` of data is a tensor. `allowed` is as for `Escapes`.
    """

    def __init__(self, inputs: Sequence[torch.Tensor], allowed: Allowed | None, stands_in: bool):
        super().__init__()
        self._inputs, self._stands_in = inputs, stands_in
        self._memory, self.numbers = _UnrecordedOps(inputs), Numbers()
        self._modes = ExitStack()
        self.escapes = Escapes(self._memory, self.numbers, allowed)
        # The sizes of each axis before and after one of `_WINDOWS`, by line.
        self.windows: dict[Place, list[tuple[int, int]]] = {}
        # The globals of the functions that take the `len` of a tensor, by id.
        self.len_scopes: dict[int, dict[str, Any]] = {}
        self.calls_script = self.has_given_stand_in = False

    def start(self) -> None:
        self._modes.enter_context(self._memory)
        self._modes.enter_context(self)

    def stop(self) -> None:
        self._modes.close()

    def finish(self) -> None:
        """Ends a run that has succeeded."""
        self.stop()
        self._record_pending(_now())
        graph = _C._get_tracing_state().graph()
        self.calls_script = any(map(graph.findNode, ("prim::CallFunction", "prim::CallMethod")))
        for node in graph.findAllNodes("prim::Constant"):
            if node.hasAttribute("value") and node.kindOf("value") == "t":
                self._check_constant(node)

    def _check_constant(self, node: Any) -> None:
        constant, users = node.t("value"), [use.user for use in node.output().uses()]
        if not users or not _C._has_storage(constant):
            return
        if _passes_for_a_number(constant):
            _pass_through(node, "aten::detach")
        memory = memory_of(constant)
        if (write := self._memory.writes.get(memory)) is not None:
            # The graph must start each call from what the literal held, and write to a copy.
            if self._memory.is_literal(memory):
                with untraced():
                    layout = constant.storage_offset(), constant.shape, constant.stride()
                    node.t_("value", constant.new_empty(0).set_(write.before, *layout))
            _pass_through(node, "aten::clone")
        elif self._memory.overlaps_data(memory):
            self.escapes.refuse(READS_MEMORY, find_traced_place(users[0].sourceRange()))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not _C._is_tracing():
            return func(*args, **kwargs)
        if func in _FORMATS:
            return self._format(func, *args, **kwargs)
        if _C._dispatch_tls_is_dispatch_key_excluded(_TRACER):
            # PyTorch is reading a list, as for `torch.LongTensor([n])`, and would record no check.
            if func in _TO_NUMBERS:
                self._memory.pending.append((_aten.item, args))
            return func(*args, **kwargs)
        if args and isinstance(args[0], _Tensor):
            if (mended := self._mend(func, *args)) is not NotImplemented:
                return mended
            func = self.numbers.out_of_place(func, args)
            args = self.numbers.act_as_python(func, args)

        since = _now()
        # Code of C++ may have read a tensor since the last call.
        self._record_pending(since)
        result = func(*args, **kwargs)
        if func in _ITEMS and (stand_in := self._stand_in(result)) is not None:
            return stand_in
        self._record_pending(since, _CONVERSIONS.get(func))
        self._record_call(func, args, kwargs, result)
        return result

    def _format(self, func: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        """Most text is only printed. A model that needs it, as for a key, fails on a stand-in."""
        if _C._has_storage(tensor) and self.escapes.is_data(tensor):
            if self._stands_in:
                return "<traced tensor>"
            if not tensor.is_floating_point():
                self.escapes.add(tensor)
        with untraced():
            return func(tensor, *args, **kwargs)

    def _mend(self, func: Any, tensor: torch.Tensor, *args: Any) -> Any:
        """Does what `func` does in a way that the tracer follows, or returns NotImplemented."""
        if func == _GET_NBYTES:
            return tensor.numel() * tensor.itemsize
        if func is _Tensor.is_same_size:
            return self._compare_shapes(tensor, args[0])
        if func not in (_GET_DATA, _SET_DATA, _Tensor.__deepcopy__):
            return NotImplemented
        # What a model does to its weights through `data` is in them when the trace is saved.
        if not _C._has_storage(tensor) or not self._memory.is_local(memory_of(tensor)):
            return NotImplemented
        if func == _GET_DATA:
            return tensor.detach()
        if func != _SET_DATA:
            return tensor.clone()
        if any(tensor is leaf for leaf in self._inputs):
            self.escapes.refuse("this replaces the data of an input; assign to a variable instead")
        source = args[0].detach()
        with untraced():
            func(tensor, source)
        return _C._set_value_trace(tensor, _C._get_value_trace(source))

    def _stand_in(self, value: object) -> torch.Tensor | None:
        """Returns the tensor to give for the `value` of an `item()`, if there is to be one."""
        if not self._stands_in or isinstance(value, bool) or len(self._memory.pending) != 1:
            return None
        _, (tensor,) = self._memory.pending[0]
        if not self.escapes.is_data(tensor):
            return None
        self._memory.pending.clear()
        self.has_given_stand_in = True
        with _C.DisableTorchFunctionSubclass():
            return self.numbers.stand_in_for(tensor)

    def _record_pending(self, since: int, as_dtype: torch.dtype | None = None) -> None:
        pending, self._memory.pending = self._memory.pending, []
        with _C.DisableTorchFunctionSubclass():
            for op, (first, *rest) in pending:
                if op in _READS:
                    if not _is_followed(first, since):
                        self.escapes.add(first, as_dtype)
                elif op is _aten._assert_async:
                    check(first.bool(), ": ".join(["an assertion fails", *rest]))
                elif op is _aten.allclose:
                    self.escapes.add(torch.isclose(first, *rest).all())
                elif op is _aten.equal:
                    # Tensors of unlike shapes are unequal, whatever they hold.
                    is_alike = self._compare_shapes(first, *rest)
                    if is_alike:
                        self.escapes.add((first == rest[0]).all())
                elif self.escapes.is_data(first):
                    self.escapes.refuse(READS_MEMORY)

    def _compare_shapes(self, first: torch.Tensor, second: torch.Tensor) -> bool:
        if first.dim() == second.dim():
            sizes: Any = zip(first.shape, second.shape, strict=True)
            for size, other in sizes:
                self.escapes.add(size == other)
        return static_shape(first) == static_shape(second)

    def _record_call(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        first = next(tensors_in(args[:1]), None)
        with _C.DisableTorchFunctionSubclass():
            if func in _CONSTRUCTORS:
                lists = [item for item in (*args, *kwargs.values()) if type(item) in (list, tuple)]
                for tensor in tensors_in(pytree.tree_leaves(lists)):
                    self.escapes.add(tensor)
            elif first is None:
                pass
            elif func in (_Tensor.__getitem__, _Tensor.__setitem__):
                keys = args[1] if isinstance(args[1], tuple) else args[1:2]
                for tensor in tensors_in([key for key in keys if isinstance(key, list)]):
                    self.escapes.add(tensor)
            elif func is _Tensor.tolist:
                self.escapes.add(first)
            elif func in _SHARES_MEMORY:
                self.escapes.add_memory(first)
            elif func is _Tensor.__len__ and first.dim() and self.escapes.may_vary(first):
                size: Any = first.size(0)
                self.numbers.add_size(size)
                self.escapes.add(size)
                if frame := find_user_frame():
                    self.len_scopes[id(frame.f_globals)] = frame.f_globals

        if func in SIZE_QUERIES:
            for size in tensors_in(result):
                self.numbers.add_size(size)
        elif type(result) in (_Tensor, StandIn) and not static_shape(result):
            self.numbers.derive(result, func, args, kwargs)
        elif first is not None and _WINDOWS.search(getattr(func, "__name__", "")):
            self._record_window(first, result)

    def _record_window(self, source: torch.Tensor, result: object) -> None:
        if isinstance(result, _Tensor):
            before, after = static_shape(source), static_shape(result)
            if len(before) == len(after):
                sizes = self.windows.setdefault(place_of(find_user_frame()), [])
                sizes += zip(before, after, strict=True)
