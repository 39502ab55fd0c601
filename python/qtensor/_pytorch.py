"""Checks the installed release of PyTorch, without importing it."""

import functools
import re
from importlib import metadata

from ._build import TORCH_VERSION

OLDEST = "2.13"


@functools.cache
def installed_version() -> str:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return "none"


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def require_pytorch() -> None:
    if _release(installed_version()) < _release(OLDEST):
        raise ImportError(
            f"to read a PyTorch model, qtensor needs PyTorch {OLDEST} or later, but "
            f"{installed_version()} is installed; run: pip install 'torch>={OLDEST}'"
        )


def is_oldest() -> bool:
    """Our tables name the ops of that release. A later one may have dropped some."""
    return _release(installed_version()) == _release(OLDEST)


def can_read_torchscript() -> bool:
    """The reader is linked against one LibTorch, whose ABI changes with each release."""
    return _release(installed_version()) == _release(TORCH_VERSION)


def explain_torchscript() -> str:
    """Says why TorchScript cannot be read."""
    return (
        f"qtensor reads TorchScript only with PyTorch {TORCH_VERSION}, but {installed_version()} "
        "is installed"
    )
