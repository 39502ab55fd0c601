"""Models of `sentence-transformers`, whose transformer is replaced by a stand-in.

Tokenizing, prompts, pooling and scoring remain the library's own. It is imported only for a model
or a folder that comes from it.
"""

import copy
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from transformers import GenerationMixin
from transformers.tokenization_utils_base import LARGE_INTEGER

from .._errors import LoadError
from ._stand_in import LAYOUT_FILE, require_files

CLASSES = "SentenceTransformer", "CrossEncoder"
MODULES_FILE, SETTINGS_FILE = "modules.json", "config_sentence_transformers.json"
_BATCH_SIZE = 8


def is_sentence_model(model: object) -> bool:
    library = sys.modules.get("sentence_transformers")
    return library is not None and isinstance(model, tuple(getattr(library, x) for x in CLASSES))


def has_modules(folder: Path) -> bool:
    return (folder / MODULES_FILE).is_file()


def _check_parts(model: Any) -> None:
    inner, name = model.transformers_model, type(model).__name__
    if model.backend != "torch":
        raise TypeError(f"the {name} must have the backend 'torch', but has {model.backend!r}")
    if inner is None or getattr(model[0], "model", None) is not inner:
        raise TypeError(
            f"the {name} must start with a Transformer, but has a {type(model[0]).__name__}"
        )
    if isinstance(inner, GenerationMixin):
        raise TypeError(f"the {name} must hold an encoder, but {type(inner).__name__} generates")
    if any(own["method"] != "forward" for own in model[0].modality_config.values()):
        raise TypeError(f"the {name} must have one encoder, but has one for each kind of input")


def _make_batches(model: Any, examples: Iterable[Any]) -> list[Mapping[str, Any]]:
    if isinstance(examples, str | Mapping):
        raise TypeError(f"batches must be a list of texts or pairs, but is {examples!r:.60}")
    examples = list(examples)
    for index, own in enumerate(examples):
        is_pair = isinstance(own, tuple | list) and len(own) == 2
        if model.model_type == "CrossEncoder" and not is_pair:
            raise TypeError(f"calibration example {index} must be a pair, but is {own!r:.60}")
        if model.model_type != "CrossEncoder" and isinstance(own, tuple | list):
            raise TypeError(f"calibration example {index} must be one text, but is {own!r:.60}")
    prompt = model.prompts.get(model.default_prompt_name)
    return [
        model.preprocess(examples[start : start + _BATCH_SIZE], prompt=prompt)
        for start in range(0, len(examples), _BATCH_SIZE)
    ]


def compile_sentence_model(
    model: Any,
    examples: Iterable[Any] | None,
    max_length: int | None,
    compile_part: Callable[..., Any],
) -> Any:
    _check_parts(model)
    inner = model.transformers_model
    twin = copy.deepcopy(model, {id(inner): inner})
    if twin[0].tokenizer is not None:
        # The library cuts texts at this length. A huge one means that it has no limit.
        limit = twin.max_seq_length
        if max_length is not None:
            twin.max_seq_length = min(max_length, limit)
        elif limit <= LARGE_INTEGER:
            max_length = limit
    batches = None if examples is None else _make_batches(twin, examples)
    twin[0].model = compile_part(inner, batches, max_length=max_length)
    return twin.float().eval()


def load_sentence_model(folder: Path, load_part: Callable[[Path], Any]) -> Any:
    require_files(folder, LAYOUT_FILE, SETTINGS_FILE)
    import sentence_transformers
    from sentence_transformers.base.modules import Transformer

    class Loader(Transformer):
        def _load_model(self, *_: Any, **__: Any) -> Any:
            return load_part(folder)

    try:
        name = json.loads((folder / SETTINGS_FILE).read_bytes())["model_type"]
        kind = getattr(sentence_transformers, name)
        first = json.loads((folder / MODULES_FILE).read_bytes())[0]["type"]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LoadError(
            f"{folder} has a damaged {SETTINGS_FILE} or {MODULES_FILE}: {error}"
        ) from error
    model = kind._load_with_module_classes(
        str(folder), {first: Loader}, device="cpu", local_files_only=True
    )
    # A model that is saved or pickled again names the class of each module.
    model[0].__class__, model._module_classes = Transformer, {}
    return model
