"""The guards of an exported program: what its inputs must be like for its graph to be right."""

import ast
import inspect
from collections.abc import Collection, Sequence
from typing import Any, Self
from unittest import mock

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .stride_guards import allow_ones

_PREFIX = "Guard failed: "


class FailedGuard(AssertionError):
    @property
    def condition(self) -> str:
        return str(self).removeprefix(_PREFIX)


class _NumberInputs(ast.NodeTransformer):
    """Writes `args[2]` for a name such as `batch['ids']`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name | ast.Subscript | ast.Attribute):
            number = self._numbers.get(ast.unparse(node))
            if number is not None:
                return ast.parse(f"args[{number}]", mode="eval").body
        return self.generic_visit(node)


class Guards(torch.nn.Module):
    """Does what PyTorch's `_guards_fn` does, but can be read and pickled."""

    # FX keeps the call, though it has no result.
    _is_impure = True

    def __init__(
        self,
        conditions: Sequence[str],
        names: Sequence[str],
        never_one: Collection[tuple[int, int]] = (),
    ) -> None:
        """`conditions` are Python, about the flat inputs that have these `names`.

        PyTorch keeps no guard against a size of 1, so `never_one` has each input and axis of one.
        """
        from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

        super().__init__()
        self._arguments = list(conditions), list(names), sorted(never_one)
        self.names, self.never_one = self._arguments[1:]
        texts = [*conditions, *(f"{names[i]}.size()[{axis}] >= 2" for i, axis in self.never_one)]
        numbering = _NumberInputs(names)
        # In terms of `args`, by their text.
        self.conditions = {
            text: ast.unparse(numbering.visit(ast.parse(text, mode="eval"))) for text in texts
        }
        checks = (f"torch._assert({v}, {_PREFIX + k!r})," for k, v in self.conditions.items())
        self._check = eval(f"lambda *args: ({''.join(checks)})", SYMPY_INTERP | {"inf": torch.inf})

    @classmethod
    def of(cls, module: fx.GraphModule) -> Self:
        """Reads the guards of what `ExportedProgram.module()` has given."""
        guards = getattr(module, "_guards_fn", None)
        if isinstance(guards, cls):
            return guards
        if guards is None:
            return cls([], [])
        # The source is not kept, but each message quotes its condition.
        code = inspect.getclosurevars(guards.forward).nonlocals["func"].__code__
        messages = [x for x in code.co_consts if isinstance(x, str) and x.startswith(_PREFIX)]
        return cls([x.removeprefix(_PREFIX) for x in messages], _name_inputs(module))

    def with_ones(self) -> Self:
        return type(self)(list(map(allow_ones, self._arguments[0])), self.names)

    def without_ones(self, axes: Collection[tuple[int, int]]) -> Self:
        return type(self)(*self._arguments[:2], axes)

    def forward(self, *args: Any) -> None:
        try:
            self._check(*args)
        except AssertionError as error:
            raise FailedGuard(*error.args) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments


def _name_inputs(module: Any) -> list[str]:
    placeholders = module.graph.find_nodes(op="placeholder")
    arguments, keywords = pytree.tree_unflatten(placeholders, module._in_spec)
    parameters = module.graph._codegen.pytree_info.orig_args
    named = dict(zip(parameters, arguments, strict=False)) | keywords
    return [
        name + pytree.keystr(path)
        for name, value in named.items()
        for path, _ in pytree.tree_leaves_with_path(value)
    ]


def to_guarded_module(program: torch.export.ExportedProgram) -> fx.GraphModule:
    """Returns `program.module()`, which would have no guards if a caller's path held "torchao"."""
    with mock.patch("torch.export._unlift._ok_to_generate_guards_fn", lambda: True):
        return program.module()
