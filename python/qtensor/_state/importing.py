"""Imports a model that may keep state or have several methods, as a pure function for each."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .._building import ReadModel
from .._capture.eager import KeepsState
from .._capture.guards import to_guarded_module
from .._capture.live import failing_as
from .._capture.models import Capture, capturing
from .._capture.programs import is_exported
from .._capture.snapshots import Snapshot
from .._capture.verification import Mismatch
from .._entries import ImportedEntry, check_bounds_used, join_entries, select_bounds
from .._interface.signature import UnknownInput, read_bounds
from .agreement import check_independence, check_sequence
from .axes import Axes, StateAxes, find_key
from .discovery import discover_state
from .methods import ExampleCall, read_calls
from .pure import STATE_KEYWORD, PureModel
from .slots import name_of
from .stepping import StatefulModel


class _Importer:
    def __init__(self, capture: Capture, model: nn.Module, methods: Sequence[ExampleCall]) -> None:
        """Making one runs the examples, to find the state."""
        self._capture, self._model, self._methods = capture, model, methods
        self._calls = [method.call for method in methods]
        with failing_as("PyTorch cannot run the model"):
            self.found = discover_state(model, self._calls)

    def _check_keys(self, names: Mapping[str, Any]) -> None:
        used = {key for method in self._methods for key in method.keys}
        used.update(filter(None, (find_key(names, slot) for slot in self.found.initial)))
        if unknown := [key for key in names if key not in used]:
            inputs = (own.name for method in self._methods for own in method.signature.inputs)
            known = dict.fromkeys(filter(None, [*inputs, *map(name_of, self.found.initial)]))
            raise ValueError(
                f"names has the key {unknown[0]!r}, but the input tensors and the states are "
                f"{', '.join(known)}"
            )

    def _check_pure_functions(self) -> None:
        shared = Snapshot(self._model)
        try:
            with failing_as("PyTorch cannot run the model with its state passed in"):
                check_independence(self._model, self.found, self._calls)
                check_sequence(self._model, self.found)
        finally:
            shared.restore()

    def _import_method(self, method: ExampleCall, axes: StateAxes) -> ImportedEntry:
        model, name, signature = self._model, method.call.method, method.signature
        access = self.found.accesses[name]
        for slot in access.reads:
            axes.check_start(slot, name, signature.sizes)
        first, *later = [
            tuple(axes.fit(slot, step.before[slot], signature.sizes) for slot in access.reads)
            for step in self.found.steps
            if step.call.method == name
        ] or [()]
        keywords = {**method.examples.keywords, STATE_KEYWORD: first}
        examples = replace(method.examples, keywords=keywords, later_states=later)
        names: list[Axes] = [own.names for own in signature.inputs]
        names += [axes.names[slot] for slot in access.reads]
        bounds = select_bounds(self._capture.dynamic, names)
        pure = model.pure if isinstance(model, StatefulModel) else PureModel(model, access)
        imported = replace(self._capture, names=names, dynamic=bounds).import_call(pure, examples)
        assert imported.result_tree is not None
        result_tree, _ = json.loads(imported.result_tree)["tuple"]
        return ImportedEntry(
            name,
            imported.contents,
            list(map(name_of, access.reads)),
            list(map(name_of, access.writes)),
            signature.tree.to_json(),
            None if isinstance(result_tree, int) else json.dumps(result_tree),
        )

    def read(self) -> ReadModel:
        names, dynamic = self._capture.names, self._capture.dynamic
        if isinstance(names, Mapping):
            self._check_keys(names)
        axes = StateAxes(self.found, names, read_bounds(dynamic))
        named: list[Axes] = [x.names for method in self._methods for x in method.signature.inputs]
        check_bounds_used(dynamic, select_bounds(dynamic, [*named, *axes.names.values()]))
        entries = [self._import_method(method, axes) for method in self._methods]
        self._check_pure_functions()
        static = {name_of(k): v for k, v in self.found.initial.items() if not axes.is_dynamic(k)}
        return ReadModel(join_entries(entries, static), self._capture.name)


def _is_live_module(model: object) -> bool:
    return isinstance(model, nn.Module) and not isinstance(model, torch.jit.ScriptModule)


def import_model(
    capture: Capture, model: Any, inputs: Any, keywords: Mapping[str, Any] | None, methods: Any
) -> ReadModel:
    """Looks for state only where the model is refused without it, since that takes a few runs."""
    if methods is not None and not isinstance(methods, Mapping):
        raise TypeError('methods must map names to example inputs, as in {"encode": (x,)}')
    if methods and (not _is_live_module(model) or is_exported(model)):
        raise TypeError("methods is for an nn.Module, before it is exported or scripted")

    def survey(module: nn.Module) -> _Importer:
        calls = read_calls(capture, module, inputs, keywords, methods or {})
        return _Importer(capture, module, calls)

    with capturing():
        if methods or isinstance(model, StatefulModel):
            return survey(model).read()
        model = capture.load(model)
        try:
            imported = capture.import_any(model, inputs, keywords)
            return ReadModel(imported.contents, capture.name, imported.signature)
        except (KeepsState, Mismatch, UnknownInput):
            if isinstance(model, torch.export.ExportedProgram):
                model = to_guarded_module(model)
            if not _is_live_module(model) or not (importer := survey(model)).found.initial:
                raise
        return importer.read()
