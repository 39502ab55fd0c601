"""What every stand-in for a `transformers` model has, and the folder that it is saved to.

Its class derives from the model's own, so it has that class's methods, and pipelines know it.
Its modules are there for their settings, which some `generate` reads, but have no weights.
"""

import copy
import dataclasses
import inspect
import json
import os
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from .._capture.exporter import name_positions
from .._errors import LoadError
from .._model import CompiledModel, PathLike, write_file

PROGRAM_FILE, LAYOUT_FILE = "model.qtm", "qtensor.json"
_CPU = torch.device("cpu")


class StandIn:
    """What `compile` and `load` return. It is an instance of the model's own class too."""

    device, dtype = _CPU, torch.float32
    compiled: CompiledModel
    # A dataclass with what the stand-in must know of its program.
    _layout: Any
    _model_class: type[PreTrainedModel]

    @property
    def max_batch(self) -> int:
        return int(self._layout.max_batch)

    @property
    def max_length(self) -> int | None:
        length: int | None = self._layout.max_length
        return length

    def __repr__(self) -> str:
        return f"<{self._model_class.__name__} compiled for {self.compiled.target}>"

    def save_pretrained(
        self: Any, save_directory: PathLike, safe_serialization: bool = True
    ) -> None:
        """Writes the program beside the usual configuration, for `qtensor.transformers.load`.

        `safe_serialization` has no effect. Other libraries pass it.
        """
        folder = Path(save_directory)
        folder.mkdir(parents=True, exist_ok=True)
        self.compiled.save(folder / PROGRAM_FILE)
        self._save_settings(folder)

    def _save_settings(self: Any, folder: Path) -> None:
        self.config.save_pretrained(folder)
        fields = {"class": name_class(self._model_class)}
        text = json.dumps(fields | dataclasses.asdict(self._layout), indent=2)
        write_file(folder / LAYOUT_FILE, f"{text}\n".encode())


def make_forward(own: Callable[..., Any], *more: inspect.Parameter) -> Callable[..., Any]:
    """Returns a `forward` that calls `_run`, with the parameters of `own`, which callers read."""
    signature = inspect.signature(own)
    _, *names = name_positions(signature)

    def forward(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > len(names):
            raise TypeError(f"the model takes {len(names)} arguments, but got {len(arguments)}")
        return self._run(**dict(zip(names, arguments, strict=False)), **keywords)

    parameters = dict(signature.parameters)
    for parameter in more:
        parameters.setdefault(parameter.name, parameter)
    in_order = sorted(parameters.values(), key=lambda parameter: parameter.kind)
    vars(forward)["__signature__"] = signature.replace(parameters=in_order)
    return forward


def _refuse_call(*_: Any, **__: Any) -> NoReturn:
    raise RuntimeError("a part of a compiled model cannot be called; call the whole model")


def make_skeleton(kind: type[PreTrainedModel], config: PreTrainedConfig) -> Any:
    """Returns a model whose weights are empty, and whose parts refuse to run."""
    with torch.device("meta"):
        model = kind(copy.deepcopy(config))
    empty = nn.Parameter(torch.empty(0), requires_grad=False)
    for module in model.modules():
        module._parameters = dict.fromkeys(module._parameters, empty)
        module._buffers = {}
        if module is not model:
            vars(module)["forward"] = _refuse_call
    return model.eval()


def name_class(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def find_class(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ValueError, AttributeError, ImportError, TypeError) as error:
        raise LoadError(f"the model's class {name} cannot be imported: {error}") from error


def require_files(folder: Path, *names: str) -> None:
    for name in names:
        if not (folder / name).is_file():
            raise FileNotFoundError(
                f"{os.fspath(folder)!r} has no {name}; load() takes the folder that a compiled "
                "model's save_pretrained has written"
            )


def read_layout(path: Path, make_layout: Callable[..., Any]) -> tuple[Any, Any]:
    """Returns the model's class, and what `make_layout` makes of it and the other fields."""
    try:
        fields = json.loads(path.read_text())
        kind = find_class(name := fields.pop("class"))
        if not (isinstance(kind, type) and issubclass(kind, PreTrainedModel)):
            raise LoadError(f"{path} is damaged: {name} is no model of transformers")
        return kind, make_layout(kind, **fields)
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise LoadError(
            f"{path} is damaged, or from another version of qtensor: {error}"
        ) from error
