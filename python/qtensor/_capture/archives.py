"""Saves TorchScript in memory, for the reader that the command-line tools use too."""

from typing import Any

import torch

from .._compiler import create_memory_file
from .._errors import CompileError
from .autograd_functions import autograd_functions_inlined
from .constants import is_wrapper


def serialize(model: Any) -> bytes:
    if isinstance(model, torch.nn.Module) and any(map(is_wrapper, model.parameters())):
        # Saving such a model crashes PyTorch.
        raise CompileError("error: TorchScript cannot hold tensor subclasses; export the model")
    # Saving to a buffer would make three copies of the weights, and to a file makes one.
    with open(create_memory_file(), "rb") as archive, autograd_functions_inlined(model):
        try:
            torch.jit.save(model, f"/proc/self/fd/{archive.fileno()}")
        except RuntimeError as error:
            raise CompileError(f"error: PyTorch cannot serialize the model: {error}") from error
        return archive.read()
