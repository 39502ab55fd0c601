"""Reads a graph of ATen ops by partial evaluation, as the TorchScript reader does.

What depends on constants alone, PyTorch computes, so weights get the very bits that it gives
them. Quantizers, and whatever depends on an input, go to the importer.
"""

import json
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload
from torch.utils import _pytree as pytree

from .. import _compiler
from .._decompose import Call, Undecomposable, decompose, may_decompose, outline_of
from .._eps.capture import declare_in_program
from .._errors import CompileError
from .._interface.signature import Signature
from .._interface.trees import flatten_result
from .checks import DIVIDES_BY_ZERO
from .constants import Constants, is_wrapper
from .copying import find_user_hooks
from .eager import KeepsState
from .fake_quantizers import is_stock_fake_quantizer, refresh_fused_quantizer, run_fake_quantizer
from .places import Place, find_places
from .programs import Program, find_needed
from .recorded_types import RecordedTypes
from .size_conditions import Check
from .size_functions import SIZE_QUERIES, convert_size_function

_FUSED_QUANTIZER = "aten::fused_moving_avg_obs_fake_quant"
_FUNCTIONAL_FUSED_QUANTIZER = "aten::_fused_moving_avg_obs_fq_helper_functional"
# The importer chooses these for itself, and only asks whether channels go last.
_PLACEMENT_ARGUMENTS = ("device", "layout", "memory_format")
_MEMORY_FORMAT_NUMBERS = {torch.channels_last: 2, torch.channels_last_3d: 3}
# This ends a cycle of ops that are defined by each other.
_MAX_DECOMPOSITION_DEPTH = 24
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)


def _is_poison(value: object) -> bool:
    return isinstance(value, _compiler.Symbolic) and value.is_poison


def can_read(module: fx.GraphModule) -> bool:
    """Whether `module` is all in its graph. If it has other Python code, that must be traced."""
    return not find_user_hooks(module) and all(
        is_stock_fake_quantizer(module.get_submodule(str(node.target)))
        if node.op == "call_module"
        else node.op != "call_method"
        for node in find_needed(module.graph)
    )


class _Reader:
    def __init__(self, importer: _compiler.Importer) -> None:
        self._importer = importer
        self._constants = Constants(importer)
        self._types = RecordedTypes()
        self._place = Place()
        self._reported: dict[str, _compiler.Symbolic] = {}
        # How many decompositions are running, one within another.
        self._depth = 0

    def to_importer(self, value: Any) -> Any:
        return self._constants.to_importer(value, self._place)

    def fail(self, message: str) -> _compiler.Symbolic:
        return self._importer.error(message, self._place)

    def _fail_once(self, message: str) -> _compiler.Symbolic:
        """Reports a fault that every layer has, and that has one cure."""
        if message not in self._reported:
            self._reported[message] = self.fail(message)
        return self._reported[message]

    def run_graph(self, module: fx.GraphModule, arguments: Sequence[Any]) -> Any:
        outer, places = self._place, find_places(module.graph)
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        *body, output = find_needed(module.graph)
        last_users = {source: node for node in (*body, output) for source in node.all_input_nodes}
        for node in body:
            place = places.get(node, outer)
            self._place = place._replace(module=place.module or outer.module)
            args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            try:
                self._check_divisor(node, args)
                values[node] = self._run_node(module, node, args, kwargs)
            except Undecomposable:
                raise
            except Exception as error:
                values[node] = self.fail(f"PyTorch cannot run '{node.target}': {error}")
            if mismatch := self._types.find_mismatch(node, values):
                values[node] = self.fail(mismatch)
            # Otherwise there would be copies of all the weights at once.
            for source in node.all_input_nodes:
                if last_users[source] is node:
                    del values[source]
        self._place = outer
        return fx.map_arg(output.args[0], values.__getitem__)

    def _check_divisor(self, node: fx.Node, args: Any) -> None:
        """Python refuses to divide by an `item()` of zero."""
        if node.target not in _DIVISIONS or not isinstance(args[1], _compiler.Symbolic):
            return
        from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

        divisor: Any = node.args[1]
        if free_unbacked_symbols(divisor.meta.get("val")):
            holds = self._run_function(operator.ne, (args[1], 0), {})
            self._importer.convert(
                "qtensor::check", self.to_importer([holds, DIVIDES_BY_ZERO]), self._place
            )

    def _run_node(self, module: fx.GraphModule, node: fx.Node, args: Any, kwargs: Any) -> Any:
        target = node.target
        is_cast = target is torch.ops.aten.type_as.default and "val" in node.meta
        if is_cast and self._constants.is_known(args[0]):
            # A constant stays one, though it takes the dtype of an input.
            return self._run_op(torch.ops.aten.to.dtype, args[0], node.meta["val"].dtype)
        if isinstance(target, OpOverload):
            return self._run_op(target, *args, **kwargs)
        if isinstance(target, HigherOrderOperator):
            return self._run_higher_order(target.name(), args)
        if not isinstance(target, str):
            return self._run_function(target, args, kwargs)
        attribute = operator.attrgetter(target)(module)
        if node.op == "call_module":
            return run_fake_quantizer(attribute, args[0], self._run_op)
        if not isinstance(attribute, torch.Tensor):
            return attribute
        if is_wrapper(attribute):
            return self.fail(
                f"'{target}' is of the tensor subclass {type(attribute).__name__}; compile the "
                "ExportedProgram in place of its module"
            )
        return self.declare_eps(attribute, self._constants.add_state(attribute))

    def declare_eps(self, source: object, value: Any) -> Any:
        return declare_in_program(source, value, self._run_op)

    def check_sizes(self, checks: Sequence[Check], signature: Signature, inputs: Any) -> None:
        needed = {axis for check in checks for axis in check.condition.axes}
        sizes = {
            name: self._run_op(torch.ops.aten.sym_size.int, value, axis)
            for own, value in zip(signature.inputs, inputs, strict=True)
            for axis, name in enumerate(own.names)
            if name in needed
        }
        for condition, message in checks:
            holds = condition.evaluate(sizes, lambda f, *args: self._run_function(f, args, {}))
            self._importer.convert(
                "qtensor::check", self.to_importer([holds, message]), self._place
            )

    def _run_function(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Runs a Python function, by which graphs take tuples apart and compute sizes."""
        if poison := next(filter(_is_poison, args), None):
            return poison
        if function is operator.getitem or self._constants.is_known([*args, *kwargs.values()]):
            return function(*args, **kwargs)

        def convert(op: str, *operands: Any) -> Any:
            return self._importer.convert(op, list(operands), self._place)

        if (result := convert_size_function(function, args, convert)) is not None:
            return result
        return self.fail(f"unsupported op '{function.__name__}' on a value known only at run time")

    def _run_higher_order(self, name: str, args: Any) -> Any:
        match name, args:
            case "cond", (condition, if_true, if_false, operands):
                return self._run_cond(condition, if_true, if_false, operands)
            case "while_loop", (condition, body, carried, operands):
                return self._run_while(condition, body, carried, operands)
            case "wrap_with_set_grad_enabled", (_, body, *operands):
                return self.run_graph(body, operands)
            case "wrap_with_autocast", (device, _, is_enabled, _, body, *operands):
                if is_enabled and device == "cpu":
                    return self.fail("autocast is not supported; export the model without it")
                return self.run_graph(body, operands)
            case "auto_functionalized" | "auto_functionalized_v2", (op, *_):
                # Only custom ops are wrapped like this, and none that writes has a converter.
                return self.fail(f"unsupported op '{op._schema.name}'")
        return self.fail(f"unsupported op 'higher_order::{name}'")

    def _run_cond(
        self, condition: Any, if_true: fx.GraphModule, if_false: fx.GraphModule, operands: Any
    ) -> Any:
        if self._constants.is_known(condition):
            return self.run_graph(if_true if condition else if_false, operands)
        condition = self.to_importer(condition)
        sides = []
        for side, body in ((True, if_true), (False, if_false)):
            self._importer.enter_branch(condition, side, self._place)
            sides.append(self.to_importer(self.run_graph(body, operands)))
            self._importer.leave_branch()
        return [
            self._importer.join(condition, a, b, self._place) for a, b in zip(*sides, strict=True)
        ]

    def _run_while(
        self, condition: fx.GraphModule, body: fx.GraphModule, carried: Any, operands: Any
    ) -> Any:
        def with_condition(values: Any) -> Any:
            return self.to_importer([self.run_graph(condition, [*values, *operands]), values])

        flag, first = with_condition(carried)
        current = self._importer.enter_loop(flag, first, self._place)
        flag, following = with_condition(self.run_graph(body, [*current, *operands]))
        return self._importer.leave_loop(flag, following, self._place)

    def _run_op(self, op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
        name, parameters = op._schema.name, op._schema.arguments
        arguments = {
            own.name: args[index] if index < len(args) else kwargs.get(own.name, own.default_value)
            for index, own in enumerate(parameters)
        }
        if name == _FUSED_QUANTIZER:
            return self._run_fused_quantizer(arguments)
        if name == _FUNCTIONAL_FUSED_QUANTIZER:
            # With the observer off, the state that this gives back is as good as unchanged.
            state = [
                arguments[key] for key in ("running_min", "running_max", "scale", "zero_point")
            ]
            return [self._run_fused_quantizer(arguments), None, *state]

        written = pytree.tree_leaves([arguments[own.name] for own in parameters if own.is_write])
        if name == "aten::copy_" and arguments["self"] is arguments["src"]:
            return arguments["self"]
        if any(map(self._constants.is_state, written)):
            return self._fail_once(_compiler.CHANGES_STATE)
        if (
            self._constants.is_known(list(arguments.values()))
            and torch.Tag.nondeterministic_seeded not in op.tags
            and not _compiler.must_be_imported(name)
        ):
            result = op(*args, **(kwargs | {"device": "cpu"} if "device" in kwargs else kwargs))
            for leaf in pytree.tree_leaves(result):
                if isinstance(leaf, torch.Tensor):
                    self._constants.steps.record(name, list(arguments.values()), leaf)
            return result
        if any(own.is_out for own in parameters):
            return self.fail(f"unsupported op '{name}' with out=")
        if _compiler.is_labelled_view(name) and self._constants.is_plain(args[0]):
            written.append(args[0])
        for tensor in written:
            if isinstance(tensor, torch.Tensor):
                self._constants.surrender(tensor, self._place)
        name, converted = SIZE_QUERIES.get(name, name), self._convert_arguments(arguments)
        result = self._importer.try_convert(name, converted, self._place)
        if result is not NotImplemented:
            return result
        try:
            return self._run_decomposition(op, list(arguments.values()))
        except Undecomposable as error:
            # The error is about the user's own op.
            if self._depth:
                raise
            if str(error):
                return self.fail(f"unsupported op '{name}': {error}")
            return self._importer.convert(name, converted, self._place)

    def _run_decomposition(self, op: OpOverload, arguments: list[Any]) -> Any:
        leaves = [
            own
            for own in pytree.tree_leaves(arguments)
            if isinstance(own, torch.Tensor | _compiler.Symbolic)
        ]
        if (poison := next(filter(_is_poison, leaves), None)) and (
            self._depth or may_decompose(op)
        ):
            return poison
        if self._depth == _MAX_DECOMPOSITION_DEPTH:
            raise Undecomposable
        graph = decompose(Call.of(op, outline_of(arguments)))
        self._depth += 1
        try:
            return self.run_graph(graph, leaves)
        finally:
            self._depth -= 1

    def _run_fused_quantizer(self, arguments: dict[str, Any]) -> Any:
        if self._constants.is_known(list(arguments.values())[1:]):
            if arguments["observer_on"]:
                return self._fail_once(_compiler.OBSERVER_IS_ON)
            arguments = refresh_fused_quantizer(arguments)
        return self._importer.convert(
            _FUSED_QUANTIZER, self._convert_arguments(arguments), self._place
        )

    def _convert_arguments(self, arguments: dict[str, Any]) -> Any:
        values = [
            _MEMORY_FORMAT_NUMBERS.get(own) if key in _PLACEMENT_ARGUMENTS else own
            for key, own in arguments.items()
        ]
        return self.to_importer(values)


class Imported(NamedTuple):
    """A model as MLIR, the inputs that it was imported for, and how its results nest."""

    contents: bytes
    signature: Signature
    result_tree: str | None = None


def import_program(
    program: Program, name: str, signature: Signature, strict: bool, result_tree: str | None = None
) -> Imported:
    """A `program` with flat results may have a `result_tree`."""
    importer = _compiler.Importer(os.fsencode(name), *signature.to_importer(), strict)
    reader = _Reader(importer)
    examples = [own.example for own in signature.inputs]
    inputs = list(map(reader.declare_eps, examples, importer.inputs))
    reader.check_sizes(program.find_checks(signature), signature, inputs)
    outputs = reader.run_graph(program.module, program.bind(signature, inputs))
    out_spec: Any = program.module._out_spec
    results: list[Any] = []
    tree = flatten_result(pytree.tree_unflatten(outputs, out_spec), results)
    for result in results or [None]:
        if not isinstance(result, torch.Tensor | _compiler.Symbolic | _compiler.Constant):
            results = [reader.fail(f"the model must return tensors, but returns {result!r}")]
    result_tree = result_tree or (None if isinstance(tree, int) else json.dumps(tree))
    try:
        contents = importer.finish(
            reader.to_importer(results), signature.tree.to_json(), result_tree, signature.least
        )
    except CompileError as error:
        if _compiler.CHANGES_STATE in str(error):
            raise KeepsState(*error.args) from None
        raise
    return Imported(contents, signature, result_tree)
