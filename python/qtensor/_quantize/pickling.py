"""What a pickle holds of an exported module, most parts of which PyTorch cannot pickle."""

from operator import attrgetter
from typing import Any, NamedTuple, Self

import torch
from torch import fx
from torch.fx.graph import _PyTreeCodeGen, _PyTreeInfo
from torch.utils import _pytree as pytree

from .records import Record, from_records, to_records


def find_attributes(module: fx.GraphModule) -> dict[str, Any]:
    """Returns the tensors and the submodules that the graph names."""
    nodes = (node for node in module.graph.nodes if node.op in ("get_attr", "call_module"))
    return {node.target: attrgetter(node.target)(module) for node in nodes}


class StoredGraph(NamedTuple):
    records: list[Record]
    # The body of a branch or a loop is a StoredGraph too.
    attributes: dict[str, Any]

    @classmethod
    def of(cls, module: fx.GraphModule) -> Self:
        attributes = {
            name: cls.of(own) if isinstance(own, fx.GraphModule) else own
            for name, own in find_attributes(module).items()
        }
        return cls(to_records(module.graph), attributes)

    def restore(self) -> tuple[dict[str, Any], fx.Graph]:
        attributes = {
            name: fx.GraphModule(*own.restore()) if isinstance(own, StoredGraph) else own
            for name, own in self.attributes.items()
        }
        return attributes, from_records(self.records)


class _Tree(NamedTuple):
    """A TreeSpec, whose leaves warn when they are unpickled."""

    kind: Any
    context: Any
    children: list["_Tree"]

    @classmethod
    def of(cls, spec: pytree.TreeSpec) -> Self:
        return cls(spec.type, spec.context, [cls.of(child) for child in spec.children()])

    def restore(self) -> pytree.TreeSpec:
        if self.kind is None:
            return pytree.treespec_leaf()
        return pytree.TreeSpec(self.kind, self.context, [x.restore() for x in self.children])


class _OpenSize(NamedTuple):
    # Axes of the same formula have the same size.
    formula: str
    example: int
    bounds: tuple[Any, Any]


class _Tensor(NamedTuple):
    dtype: torch.dtype
    shape: list[int | _OpenSize]


def _store_size(size: int | torch.SymInt) -> int | _OpenSize:
    if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
        return int(size)
    bounds = size.node.shape_env.bound_sympy(size.node.expr)
    return _OpenSize(str(size.node.expr), size.node.hint, (bounds.lower, bounds.upper))


class StoredInterface(NamedTuple):
    """How the inputs and the results nest, and what the exporter has recorded of the inputs."""

    parameters: list[str]
    inputs: _Tree
    results: _Tree
    values: list[Any]

    @classmethod
    def of(cls, graph: Any) -> Self:
        parameters, inputs, results = graph._codegen.pytree_info
        values = [
            _Tensor(x.dtype, list(map(_store_size, x.shape))) if torch.is_tensor(x) else x
            for x in (node.meta["val"] for node in graph.find_nodes(op="placeholder"))
        ]
        return cls(parameters, _Tree.of(inputs), _Tree.of(results), values)

    def restore(self, graph: fx.Graph) -> None:
        from torch._dynamo.source import ConstantSource
        from torch._subclasses.fake_tensor import FakeTensorMode
        from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

        trees = self.inputs.restore(), self.results.restore()
        graph.set_codegen(_PyTreeCodeGen(_PyTreeInfo(self.parameters, *trees)))
        shapes, sizes = ShapeEnv(), dict[str, Any]()

        def restore_size(size: int | _OpenSize) -> Any:
            if isinstance(size, int):
                return size
            if size.formula not in sizes:
                source = ConstantSource(f"size_{len(sizes)}")
                symbol: Any = shapes.create_symbol(size.example, source, DimDynamic.DYNAMIC)
                shapes.constrain_symbol_range(symbol, *size.bounds)
                sizes[size.formula] = shapes.create_symintnode(symbol, hint=size.example)
            return sizes[size.formula]

        with FakeTensorMode(shape_env=shapes):
            for node, value in zip(graph.find_nodes(op="placeholder"), self.values, strict=True):
                if isinstance(value, _Tensor):
                    value = torch.empty(list(map(restore_size, value.shape)), dtype=value.dtype)
                node.meta["val"] = value
