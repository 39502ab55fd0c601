"""Hands decompositions to the reader of TorchScript, as the text of that IR."""

import json
import math
import operator
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

from .._decompose import Call, Undecomposable, decompose, may_decompose, number_of
from .programs import as_list
from .size_functions import SIZE_QUERIES, convert_size_function


def _spell(kind: Any) -> str:
    """Returns the name of a type in the IR."""
    if isinstance(kind, torch.OptionalType):
        return f"{_spell(kind.getElementType())}?"
    if isinstance(kind, torch.ListType):
        return f"{_spell(kind.getElementType())}[]"
    return "Scalar" if isinstance(kind, torch.NumberType) else str(kind)


class _Writer:
    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        self._lines: list[str] = []
        # The name of each node's value, or a list of them.
        self._names: dict[fx.Node, Any] = {}

    def _emit(self, op: str, *operands: str, kind: str = "", count: int = 1) -> Any:
        names = [f"%v{len(self._lines)}.{index}" for index in range(count)]
        results = ", ".join(f"{name} : {kind}" if kind else name for name in names)
        self._lines.append(f"  {results}{' = ' if names else ''}{op}({', '.join(operands)})")
        return names[0] if count == 1 else names

    def _emit_constant(self, value: Any) -> str:
        name: str
        match value:
            case None:
                name = self._emit("prim::Constant", kind="NoneType")
            case torch.dtype() | torch.layout() | torch.memory_format():
                name = self._emit_constant(number_of(value))
            case torch.device():
                name = self._emit('prim::Constant[value="cpu"]', kind="Device")
            case complex():
                name = self._emit(
                    "aten::Complex", *map(self._emit_constant, (value.real, value.imag))
                )
            case float() if not math.isfinite(value):
                name = self._emit("aten::Float", self._emit_constant(str(value)))
            case _:
                literal = json.dumps(int(value) if isinstance(value, bool) else value)
                name = self._emit(f"prim::Constant[value={literal}]", kind=type(value).__name__)
        return name

    def _emit_tensor(self, tensor: torch.Tensor) -> Any:
        """Spells out one of the few small tensors that a decomposition has as literals."""
        elements = self._emit_argument(
            tensor.flatten().double().tolist(), torch.ListType.ofFloats()
        )
        options = map(self._emit_constant, (tensor.dtype, None, False))
        shape = self._emit_argument(list(tensor.shape), torch.ListType.ofInts())
        return self._emit("aten::view", self._emit("aten::tensor", elements, *options), shape)

    def _emit_value(self, value: Any) -> Any:
        return self._names[value] if isinstance(value, fx.Node) else self._emit_constant(value)

    def _emit_argument(self, value: Any, kind: Any) -> Any:
        """Gives `value` the very type of its parameter, by which the IR tells overloads apart."""
        if value is None:
            return self._emit("prim::unchecked_cast", self._emit_constant(None), kind=_spell(kind))
        if isinstance(kind, torch.OptionalType):
            kind = kind.getElementType()
        if isinstance(kind, torch.ListType):
            items = (self._emit_argument(item, kind.getElementType()) for item in as_list(value))
            return self._emit("prim::ListConstruct", *items, kind=_spell(kind))
        if isinstance(kind, torch.FloatType) and isinstance(value, int):
            value = float(value)
        name = self._emit_value(value)
        is_tensor = isinstance(value, fx.Node) and torch.is_tensor(value.meta.get("val"))
        if isinstance(kind, torch.TensorType):
            return name if is_tensor else self._emit("prim::NumToTensor", name)
        return self._emit("prim::unchecked_cast", name, kind=_spell(kind))

    def _emit_op(self, node: fx.Node, op: OpOverload) -> Any:
        schema = op._schema
        operands = [
            self._emit_argument(
                node.args[index]
                if index < len(node.args)
                else node.kwargs.get(own.name, own.default_value),
                own.type,
            )
            for index, own in enumerate(schema.arguments)
        ]
        name = SIZE_QUERIES.get(schema.name, schema.name)
        results = self._emit(name, *operands, count=len(schema.returns))
        if len(schema.returns) == 1 and isinstance(schema.returns[0].type, torch.ListType):
            count = len(node.meta["val"])
            return as_list(self._emit("prim::ListUnpack", results, kind="Tensor", count=count))
        return results

    def _emit_node(self, node: Any) -> Any:
        if isinstance(node.target, OpOverload):
            return self._emit_op(node, node.target)
        if node.op == "get_attr":
            return self._emit_tensor(getattr(self._module, node.target))
        if node.target is operator.getitem:
            return self._names[node.args[0]][node.args[1]]
        operands = fx.node.map_aggregate(node.args, self._emit_value)
        if (result := convert_size_function(node.target, operands, self._emit)) is None:
            raise Undecomposable
        return result

    def write(self, schema: torch.FunctionSchema) -> str:
        inputs: list[str] = []
        for node in self._module.graph.nodes:
            if node.op == "placeholder":
                self._names[node] = f"%input{len(inputs)}"
                kind = "Tensor" if torch.is_tensor(node.meta["val"]) else "int"
                inputs.append(f"{self._names[node]} : {kind}")
            elif node.op != "output":
                self._names[node] = self._emit_node(node)
        result = self._module.graph.output_node().args[0]
        results = [result] if len(schema.returns) == 1 else as_list(result)
        outputs = [
            self._emit_argument(value, own.type)
            for value, own in zip(results, schema.returns, strict=False)
        ]
        return "\n".join(
            [f"graph({', '.join(inputs)}):", *self._lines, f"  return ({', '.join(outputs)})"]
        )


def write_decomposition(name: str, overload: str, outlines: list[Any] | None) -> str | None:
    """Returns a graph whose inputs are the tensors and run-time sizes among the arguments.

    Raises `Undecomposable` if there is none. After an error there are no outlines, and the answer
    is an empty text if there might have been one, and otherwise None.
    """
    namespace, _, plain = name.partition("::")
    op = getattr(getattr(getattr(torch.ops, namespace), plain), overload or "default")
    if outlines is None:
        return "" if may_decompose(op) else None
    return _Writer(decompose(Call.of(op, outlines))).write(op._schema)
