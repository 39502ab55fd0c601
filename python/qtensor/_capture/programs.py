"""An exported program, and the inputs that it is right for.

The exporter bakes in every size, plain argument and branch that it was not told to leave open.
So a program must be held to the inputs that PyTorch itself would let it run on.
"""

import copy
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload
from torch.utils import _pytree as pytree

from .._errors import CompileError
from .._interface.arrays import HALF_DTYPES
from .._interface.calls import CallTree
from .._interface.signature import Examples, Input, Signature
from .._interface.trees import Leaf, is_same_constant
from .constants import is_wrapper
from .guards import Guards, to_guarded_module
from .size_conditions import Check, Condition, find_checks

# The exporter assumes that an open axis has at least this size, yet lets it be 0 or 1.
_LEAST_OPEN_SIZE = 2
_CURE_FOR_FIXED_SIZE = "export it with dynamic_shapes for that axis"

_ASSERTIONS = {
    torch.ops.aten._assert_async,
    torch.ops.aten._assert_scalar,
    torch.ops.aten.sym_constrain_range,
}


def is_exported(model: object) -> bool:
    """Whether `model` came from `ExportedProgram.module()`, as those of PT2E do."""
    if not isinstance(model, fx.GraphModule):
        return False
    spec = getattr(model, "_in_spec", None)
    return (
        spec is not None
        and [child.type for child in spec.children()] == [tuple, dict]
        and all("val" in node.meta for node in model.graph.find_nodes(op="placeholder"))
    )


def to_flat_module(program: torch.export.ExportedProgram) -> fx.GraphModule:
    """Returns `program.module()`, but with all of its state at the top.

    PyTorch takes quadratic time to rebuild the submodules, and no reader needs them.
    """

    def rename(path: str) -> str:
        return path.replace(".", "/")

    def retarget(specs: Sequence[Any]) -> list[Any]:
        return [replace(spec, target=spec.target and rename(spec.target)) for spec in specs]

    flat, signature = copy.copy(program), program.graph_signature
    flat._state_dict = {rename(path): value for path, value in program.state_dict.items()}
    flat._constants = {rename(path): value for path, value in program.constants.items()}
    flat._graph_signature = torch.export.ExportGraphSignature(
        retarget(signature.input_specs), retarget(signature.output_specs)
    )
    return to_guarded_module(flat)


def counts_batches(node: fx.Node) -> bool:
    """Whether `node` updates a batch norm's counter, as PT2E has it do even in eval mode."""
    return (
        node.target in (torch.ops.aten.add_.Tensor, torch.ops.aten.copy_.default)
        and str(getattr(node.args[0], "target", "")).endswith("num_batches_tracked")
        and not node.users
    )


def _has_effect(node: fx.Node) -> bool:
    if getattr(node.target, "overloadpacket", None) in _ASSERTIONS:
        return True
    if isinstance(node.target, OpOverload) and node.target._schema.is_mutable:
        return not counts_batches(node)
    return node.op == "output" or isinstance(node.target, HigherOrderOperator)


def find_needed(graph: fx.Graph) -> list[fx.Node]:
    """Returns the nodes that have an effect, or that the results depend on."""
    needed: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if _has_effect(node) or not needed.isdisjoint(node.users):
            needed.add(node)
    return [node for node in graph.nodes if node in needed and node.op != "placeholder"]


def as_list(results: Any) -> list[Any]:
    """A graph or an op gives one result as it is, and several in a tuple or a list."""
    return list(results) if isinstance(results, tuple | list) else [results]


def example_of(recorded: Any) -> Any:
    """Returns a recorded value at the sizes of the export's example. A tensor has no data."""
    if isinstance(recorded, torch.Tensor):
        shape = [example_of(size) for size in recorded.shape]
        return torch.empty(shape, dtype=recorded.dtype, device="meta")
    return recorded.node.hint if isinstance(recorded, torch.SymInt) else recorded


def _refuse(reason: str) -> CompileError:
    return CompileError(f"error: {reason}")


class Program:
    def __init__(self, module: fx.GraphModule) -> None:
        self.module = module
        self._in_spec: Any = module._in_spec
        self._guards = Guards.of(module)
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._slots = pytree.tree_unflatten(self._placeholders, self._in_spec)
        # The exporter records the names of positional arguments, but no position for a keyword.
        codegen: Any = module.graph._codegen
        recorded_names = codegen.pytree_info.orig_args if hasattr(codegen, "pytree_info") else []
        self._tree = CallTree.of(*self._slots)
        self._parameters = list(recorded_names[: len(self._tree.positional)])
        self._nodes = list(self._tree.match(*self._slots).values())
        if not all(isinstance(slot, fx.Node) for slot in self._nodes):
            raise _refuse("a program's inputs can nest only in tuples, lists and dicts of names")

    @classmethod
    def of(cls, exported: torch.export.ExportedProgram) -> Self:
        if any(map(is_wrapper, exported.state_dict.values())):
            # With an empty table, this only spells out the ops of the subclasses.
            exported = exported.run_decompositions({})
        return cls(to_flat_module(exported))

    @property
    def python_signature(self) -> inspect.Signature:
        kind = inspect.Parameter
        return inspect.Signature(
            [kind(name, kind.POSITIONAL_OR_KEYWORD) for name in self._parameters]
            + [kind(name, kind.KEYWORD_ONLY, default=None) for name in self._tree.keywords]
        )

    @property
    def may_loop(self) -> bool:
        graphs = (part.graph for part in self.module.modules() if isinstance(part, fx.GraphModule))
        loop = torch.ops.higher_order.while_loop
        return any(graph.find_nodes(op="call_function", target=loop) for graph in graphs)

    @property
    def has_items(self) -> bool:
        """Whether it takes a number from a tensor."""
        items = torch.ops.aten.item.default, torch.ops.aten._local_scalar_dense.default
        return any(node.target in items for node in self.module.graph.nodes)

    def complete(self, examples: Examples) -> Examples:
        """Supplies the recorded examples for the arguments or the keywords, if none are given."""
        recorded = [example_of(node.meta["val"]) for node in self._placeholders]
        arguments, keywords = pytree.tree_unflatten(recorded, self._in_spec)
        if examples.arguments or not examples.keywords.keys().isdisjoint(self._parameters):
            arguments = examples.arguments
        return replace(
            examples,
            arguments=arguments,
            keywords=examples.keywords or keywords,
            parameters=self._parameters,
        )

    def with_least_sizes(self, signature: Signature) -> Signature:
        """Leaves out the small sizes that PyTorch would refuse too, as below a window's."""
        self._check_names(signature)
        arguments = self.bind(signature, signature.inputs)
        least: dict[str, int] = {}
        never_one: set[str] = set()
        for number, (own, node) in enumerate(zip(arguments, self._placeholders, strict=True)):
            if isinstance(own, Input) and isinstance(node.meta["val"], torch.Tensor):
                for axis, (name, size) in enumerate(
                    zip(own.names, node.meta["val"].shape, strict=False)
                ):
                    if name in signature.dynamic and isinstance(size, torch.SymInt):
                        lower = size.node.shape_env.bound_sympy(size.node.expr).lower
                        lower = min(int(lower), signature.dynamic[name])
                        least[name] = max(least.get(name, _LEAST_OPEN_SIZE), lower)
                        if (number, axis) in self._guards.never_one:
                            never_one.add(name)
        # The guards can be read only for inputs of the right kinds.
        self._check_inputs(replace(signature, least=least))
        conditions = self._conditions(signature).values()
        for name in least:
            own = [condition for condition in conditions if condition.axes == [name]]
            sizes = range(least[name], signature.dynamic[name] + 1)
            least[name] = next((n for n in sizes if all(x.holds({name: n}) for x in own)), 0)
        raised = {name: n for name, n in least.items() if n > _LEAST_OPEN_SIZE or name in never_one}
        return replace(signature, least=raised)

    def check(self, signature: Signature, suspects: Sequence[Mapping[str, int]] = ()) -> None:
        """Refuses a signature that the program is not right for. `suspects` are sizes to try."""
        self._check_names(signature)
        self._check_inputs(signature)
        conditions = self._conditions(signature)
        # An example may be smaller than any size that the program takes.
        example = {
            name: max(size, signature.least.get(name, _LEAST_OPEN_SIZE))
            for name, size in signature.sizes.items()
        }
        for changes in ({}, *suspects):
            sizes = {**example, **changes}
            for text, condition in conditions.items():
                if not condition.holds(sizes):
                    shapes = (tuple(map(sizes.get, x.names, x.shape)) for x in signature.inputs)
                    raise _refuse(
                        "the program was not exported for inputs of shape "
                        f"{', '.join(map(str, shapes))}: it needs {text}"
                    )

    def find_checks(self, signature: Signature) -> list[Check]:
        """Returns what each call must check, since the bounds do not imply every guard."""
        conditions = [own for own in self._conditions(signature).values() if own.axes]
        ranges = {}
        for name in signature.sizes:
            least = signature.least.get(name, _LEAST_OPEN_SIZE)
            ranges[name] = range(least, max(signature.dynamic[name], least) + 1)
        return find_checks(conditions, ranges)

    def _match(self, signature: Signature, leaves: Sequence[Any]) -> dict[str, Any]:
        """Returns the value of each of `self._nodes`, by its label."""
        arguments, keywords = signature.tree.nest(leaves)
        tree = replace(self._tree, parameters=self._parameters) if keywords else self._tree
        return tree.match(arguments, keywords)

    def bind(self, signature: Signature, leaves: Sequence[Any]) -> list[Any]:
        """Returns the graph's arguments, with `leaves` for the tensors of `signature`."""
        by_node = dict(zip(self._nodes, self._match(signature, leaves).values(), strict=True))
        return [by_node[node] for node in self._placeholders]

    def run(self, signature: Signature, leaves: Sequence[Any]) -> Any:
        """Returns PyTorch's results, with none of the guards checked."""
        interpreter = fx.Interpreter(self.module)
        interpreter.env = dict(zip(self._placeholders, self.bind(signature, leaves), strict=True))
        *body, output = find_needed(self.module.graph)
        for node in body:
            interpreter.env[node] = interpreter.run_node(node)
        out_spec: Any = self.module._out_spec
        return pytree.tree_unflatten(interpreter.run_node(output), out_spec)

    def _check_names(self, signature: Signature) -> None:
        def locate(leaf: Leaf) -> tuple[Any, ...]:
            slot, *keys = leaf.path
            return self._parameters.index(slot) if slot in self._parameters else slot, *keys

        exported = {locate(leaf): leaf.axis_names for leaf in self._tree.leaves()}
        for own, leaf in zip(signature.inputs, signature.tree.leaves(), strict=True):
            if (names := exported.get(locate(leaf))) is not None and names != own.names:
                raise TypeError(
                    f"{own.label} must have the axes {tuple(names)}, in this order, as when the "
                    "program was exported"
                )

    def _check_inputs(self, signature: Signature) -> None:
        given = self._match(signature, signature.inputs).items()
        sizes: dict[Any, tuple[int | str, str]] = {}
        cure = getattr(self.module, "cure_for_fixed_size", _CURE_FOR_FIXED_SIZE)
        for (label, own), node in zip(given, self._nodes, strict=True):
            recorded = node.meta["val"]
            if isinstance(recorded, torch.Tensor):
                _check_tensor(label, own, recorded, signature, sizes, cure)
            elif not is_same_constant(own, recorded) and not (
                isinstance(recorded, torch.SymInt) and isinstance(own, int)
            ):
                raise TypeError(f"{label} must be {recorded!r}, as when the program was exported")

    def _conditions(self, signature: Signature) -> dict[str, Condition]:
        """Returns the guards by their text, in terms of the dynamic axes."""
        arguments = self.bind(signature, signature.inputs)
        return {
            text: Condition(source, arguments, signature.dynamic)
            for text, source in self._guards.conditions.items()
        }


def _check_tensor(
    label: str,
    own: object,
    recorded: torch.Tensor,
    signature: Signature,
    sizes: dict[Any, tuple[int | str, str]],
    cure: str,
) -> None:
    """`sizes` has what each of the program's symbols has stood for so far, and where."""
    dtype = str(recorded.dtype).removeprefix("torch.")
    if not isinstance(own, Input):
        raise TypeError(f"{label} must be a torch tensor or a NumPy array, but is {own!r}")
    if dtype in HALF_DTYPES:
        raise _refuse(
            f"the program takes {dtype}; hand over the live model, or export it in float32"
        )
    if own.dtype != dtype:
        raise TypeError(f"{label} must have the program's dtype {dtype}, but has {own.dtype}")
    if len(own.shape) != recorded.dim():
        raise _refuse(f"{label} has {len(own.shape)} axes, but the program's has {recorded.dim()}")

    for axis, exported in enumerate(recorded.shape):
        where, name, size = f"axis {axis} of {label}", own.names[axis], own.shape[axis]
        is_dynamic = name in signature.dynamic
        low, high = (
            (signature.least.get(name, 0), signature.dynamic[name]) if is_dynamic else (size, size)
        )
        wanted = f"is dynamic ('{name}', up to {high})" if is_dynamic else f"has size {size}"
        symbol = exported.node if isinstance(exported, torch.SymInt) else None
        if symbol is None or symbol.expr.is_number:
            if is_dynamic or size != int(exported):
                raise _refuse(
                    f"{where} {wanted}, but the program was exported for size {exported} alone; "
                    f"{cure}"
                )
            continue
        allowed = symbol.shape_env.bound_sympy(symbol.expr)
        if max(low, _LEAST_OPEN_SIZE) < allowed.lower or high > allowed.upper:
            limit = (
                f"at most {allowed.upper}" if high > allowed.upper else f"at least {allowed.lower}"
            )
            raise _refuse(f"{where} {wanted}, but the program was exported for {limit}")
        meaning = name if is_dynamic else size
        first_meaning, first_where = sizes.setdefault(symbol.expr, (meaning, where))
        if meaning != first_meaning:
            raise _refuse(f"the program needs {where} and {first_where} to have the same size")
