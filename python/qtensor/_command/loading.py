"""Loads the float model that the command line names, as the class that it was saved from."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import CONFIG_NAME, cached_file

from ..transformers._sentences import CLASSES, MODULES_FILE
from ..transformers._stand_in import LAYOUT_FILE

# sentence-transformers leaves one of these in the configuration of a reranker.
_RERANKER_KEYS = "sentence_transformers", "sbert_ce_default_activation_function"


def _read_config(name: str) -> Any:
    path = Path(name)
    if path.is_file():
        raise ValueError(f"{name} is a file; pass a model's folder, or its name on the hub")
    if (path / LAYOUT_FILE).is_file():
        raise ValueError(f"{name} holds a compiled model; pass the float one")
    if path.is_dir() and not (path / CONFIG_NAME).is_file():
        raise ValueError(f"{name} has no {CONFIG_NAME}, which a model's save_pretrained writes")
    if not path.is_dir() and (name.startswith((".", "/", "~")) or name.count("/") > 1):
        raise ValueError(f"there is no folder {name}")
    # Without this, the library would stop to ask whether it may run the model's own code.
    return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)


def _find_sentence_class(name: str, config: Any) -> str | None:
    is_classifier = any("ForSequenceClassification" in x for x in config.architectures or ())
    if is_classifier and any(hasattr(config, key) for key in _RERANKER_KEYS):
        return "CrossEncoder"
    if cached_file(name, MODULES_FILE, _raise_exceptions_for_missing_entries=False):
        return "CrossEncoder" if is_classifier else "SentenceTransformer"
    return None


def _choose_class(name: str, config: Any) -> str:
    if kind := _find_sentence_class(name, config):
        if importlib.util.find_spec("sentence_transformers"):
            return kind
        print(
            f"{name} is a {kind}, but sentence-transformers is not installed. So its transformer "
            "is compiled alone.",
            file=sys.stderr,
        )
    saved = [own for own in config.architectures or () if hasattr(transformers, own)]
    if saved:
        return str(saved[0])
    classifies = type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    return "AutoModelForImageClassification" if classifies and config.num_labels else "AutoModel"


def load_model(name: str, kind: str | None) -> Any:
    config = _read_config(name)
    kind = kind or _choose_class(name, config)
    if kind in CLASSES:
        library = importlib.import_module("sentence_transformers")
        return getattr(library, kind)(name, device="cpu").float()
    if not (hasattr(transformers, kind) and ("Model" in kind or "For" in kind)):
        raise ValueError(f"--class must name a model of transformers, such as AutoModel: {kind!r}")
    load = getattr(transformers, kind).from_pretrained
    return load(name, dtype=torch.float32, trust_remote_code=False)
