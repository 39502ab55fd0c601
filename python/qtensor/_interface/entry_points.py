"""One entry point of a compiled model: from the caller's arguments to its engine, and back."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .._engines import Engine, State, Unloaded
from .arrays import converter_like, to_dlpack, with_dtype
from .calls import CallTree
from .gpu_arrays import Library, gpu_library_of
from .printing import format_call
from .trees import nest


class EntryPoint:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.dtypes = engine.input_dtypes
        self._flat_labels = [f"input {index}" for index in range(len(self.dtypes))]
        self._is_nested = engine.input_tree is not None
        self._input_tree = (
            CallTree.from_json(engine.input_tree)
            if engine.input_tree
            else CallTree(list(range(len(self.dtypes))), {})
        )
        self._result_tree = json.loads(engine.result_tree or "null")

    def __str__(self) -> str:
        return format_call(self.engine, self._input_tree)

    def flatten(self, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the tensors of a call, by their labels."""
        if self._is_nested or keywords:
            return self._input_tree.match(inputs, keywords)
        if len(inputs) != len(self.dtypes):
            raise ValueError(
                f"the model takes {len(self.dtypes)} inputs, but {len(inputs)} were given"
            )
        return dict(zip(self._flat_labels, inputs, strict=True))

    def _to_arrays(self, leaves: Mapping[str, Any]) -> list[object]:
        return list(map(to_dlpack, leaves.values(), self.dtypes, leaves))

    def _run_on_gpu(
        self, library: Library, leaves: Mapping[str, Any], state: State | None
    ) -> list[Any]:
        engine: Any = self.engine
        device = getattr(engine, "device", None)
        if device is None:
            if isinstance(engine, Unloaded):
                engine.run(leaves)
            raise ValueError(
                f"{next(iter(leaves))} is on a GPU, but the model runs on {engine.target}; move it "
                'to the host, or compile with target="cuda"'
            )
        capsules = []
        for (label, value), dtype in zip(leaves.items(), self.dtypes, strict=True):
            value = with_dtype(value, dtype, label)
            if gpu_library_of(value) is not library:
                raise ValueError(
                    f"{label} must be on the GPU and of the same library, like {next(iter(leaves))}"
                )
            capsules.append(library.to_capsule(value))
        outputs = []

        def allocate(shape: list[int], dtype: str) -> object:
            outputs.append(library.empty(shape, dtype, device))
            return library.to_capsule(outputs[-1])

        engine.enqueue(capsules, allocate, library.current_stream(device), state)
        return outputs

    def run(self, inputs: Sequence[Any], keywords: Mapping[str, Any], state: State | None) -> Any:
        leaves = self.flatten(inputs, keywords)
        first = next(iter(leaves.values()), None)
        if library := gpu_library_of(first):
            outputs = self._run_on_gpu(library, leaves, state)
        else:
            arrays = self.engine.run(self._to_arrays(leaves), state)
            outputs = list(map(converter_like(first), arrays))
        if self._result_tree is None:
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        return nest(self._result_tree, outputs)

    def profile(
        self, inputs: Sequence[Any], keywords: Mapping[str, Any], state: State | None
    ) -> list[tuple[str, float]]:
        leaves = self.flatten(inputs, keywords)
        for label, value in leaves.items():
            if library := gpu_library_of(value):
                leaves[label] = library.to_host(value)
        return self.engine.profile(self._to_arrays(leaves), state)
