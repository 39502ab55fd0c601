"""Checks for the release of PyTorch that qtensor was built for."""

from importlib import metadata

from ._build import TORCH_VERSION


def require_pytorch() -> None:
    """LibTorch's ABI and torch.export's internals change with each release."""
    try:
        installed = metadata.version("torch")
    except metadata.PackageNotFoundError:
        installed = "none"
    if not installed.startswith(f"{TORCH_VERSION}."):
        raise ImportError(
            f"to read a PyTorch model, qtensor needs PyTorch {TORCH_VERSION}, but {installed} is "
            f"installed; run: pip install 'torch=={TORCH_VERSION}.*'"
        )
