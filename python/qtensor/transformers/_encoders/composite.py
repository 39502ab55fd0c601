"""The stand-in for a model whose encoders are compiled one by one, while PyTorch runs the rest."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ..._errors import LoadError
from ..._model import PathLike, write_file
from .._stand_in import StandIn, require_files

_WEIGHTS_FILE = "rest.safetensors"


@dataclasses.dataclass(frozen=True)
class CompositeLayout:
    # The path of each compiled submodule, which is also the name of its folder.
    parts: list[str]

    def __post_init__(self) -> None:
        if not self.parts or not all(re.fullmatch(r"\w+(\.\w+)*", x) for x in self.parts):
            raise ValueError("its parts must be paths of modules")


def _list_float_tensors(model: nn.Module, parts: list[str]) -> dict[str, Tensor]:
    prefixes = tuple(f"{path}." for path in parts)
    tensors = (
        *model.named_parameters(remove_duplicate=False),
        *model.named_buffers(remove_duplicate=False),
    )
    return {name: x for name, x in tensors if not name.startswith(prefixes)}


class _Composite(StandIn):
    _layout: CompositeLayout

    @property
    def _parts(self: Any) -> dict[str, Any]:
        return {path: self.get_submodule(path) for path in self._layout.parts}

    @property
    def max_batch(self) -> int:
        return int(min(part.max_batch for part in self._parts.values()))

    @property
    def max_length(self) -> int | None:
        return max(filter(None, (part.max_length for part in self._parts.values())), default=None)

    def __repr__(self) -> str:
        return f"<{self._model_class.__name__} with compiled {', '.join(self._parts)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_empty, (self._model_class,), vars(self)

    def save_pretrained(
        self: Any, save_directory: PathLike, safe_serialization: bool = True
    ) -> None:
        folder = Path(save_directory)
        for path, part in self._parts.items():
            part.save_pretrained(folder / path)
        tensors = _list_float_tensors(self, self._layout.parts)
        # The format takes no tensors that share memory.
        copies = {name: x.contiguous().clone() for name, x in tensors.items()}
        write_file(folder / _WEIGHTS_FILE, save(copies))
        self._save_settings(folder)


@functools.cache
def _derive_class(kind: Any) -> type:
    return type(kind.__name__, (_Composite, kind), {"_model_class": kind, "__module__": __name__})


def _make_empty(kind: Any) -> Any:
    return object.__new__(_derive_class(kind))


def make_composite(model: Any, parts: Mapping[str, Any]) -> Any:
    """Turns `model` itself into the stand-in."""
    for path, part in parts.items():
        model.set_submodule(path, part, strict=True)
    for module in model.modules():
        # They may be shared with the source.
        for name, weight in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            module._parameters[name] = nn.Parameter(weight.detach().clone(), requires_grad=False)
    kind: Any = type(model)
    model.__class__, model._layout = _derive_class(kind), CompositeLayout(list(parts))
    model.config.dtype = torch.float32
    return model.eval()


def load_composite(
    folder: Path, kind: Any, layout: CompositeLayout, load_part: Callable[[Path], Any]
) -> Any:
    require_files(folder, _WEIGHTS_FILE)
    parts = {path: load_part(folder / path) for path in layout.parts}
    with torch.device("meta"):
        model = kind(kind.config_class.from_pretrained(folder))
    try:
        saved = load_file(folder / _WEIGHTS_FILE)
        for name, like in _list_float_tensors(model, layout.parts).items():
            if name not in saved or saved[name].shape != like.shape:
                raise ValueError(f"it has no {name} of shape {tuple(like.shape)}")
            owner, _, attribute = name.rpartition(".")
            is_weight = isinstance(like, nn.Parameter)
            value = (
                nn.Parameter(saved[name], requires_grad=False) if is_weight else saved[name].clone()
            )
            setattr(model.get_submodule(owner), attribute, value)
        return make_composite(model, parts)
    except (SafetensorError, ValueError, AttributeError) as error:
        raise LoadError(
            f"{folder / _WEIGHTS_FILE} is damaged, or of another model: {error}"
        ) from error
