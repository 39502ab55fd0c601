"""Checks for the PyTorch that the TorchScript reader was linked against."""

from importlib import metadata

from ._build import TORCH_VERSION


def require_pytorch() -> None:
    """LibTorch's ABI changes with each release, so another one would not load, or would crash."""
    try:
        installed = metadata.version("torch")
    except metadata.PackageNotFoundError:
        installed = "none"
    if not installed.startswith(f"{TORCH_VERSION}."):
        raise ImportError(
            f"to read a PyTorch model, qtensor needs PyTorch {TORCH_VERSION}, but {installed} is "
            f"installed; run: pip install 'torch=={TORCH_VERSION}.*'"
        )
