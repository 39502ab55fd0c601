"""Opens the files that `torch.export.save` writes."""

import contextlib
import importlib
import io
import re
import zipfile

import torch

from .._errors import CompileError

_GRAPH_RECORDS = ("/models/model.json", "serialized_exported_program.json")
_OP = re.compile(r'"target": "torch\.ops\.(\w+)\.(\w+)')


def _read_graph(archive: zipfile.ZipFile) -> bytes | None:
    names = [name for name in archive.namelist() if name.endswith(_GRAPH_RECORDS)]
    return archive.read(names[0]) if names else None


def load_program(contents: bytes, name: str) -> torch.export.ExportedProgram:
    def refuse(reason: str) -> CompileError:
        return CompileError(f"{name}: error: {reason}")

    try:
        archive = zipfile.ZipFile(io.BytesIO(contents))
        # PyTorch does not verify the checksums.
        damaged = archive.testzip()
    except Exception:
        raise refuse(
            "this file is not a whole exported program: it is truncated, or torch.export.save "
            "did not write it"
        ) from None
    if damaged:
        raise refuse(f"this file is damaged: the checksum of {damaged} is wrong")
    graph = _read_graph(archive)
    if graph is None:
        raise refuse(
            "this file holds no exported program; write one with torch.export.save, or, if "
            "torch.jit.save wrote this, give it the suffix .pt"
        )
    for namespace, op in sorted(set(_OP.findall(graph.decode(errors="replace")))):
        if namespace == "torchao":
            with contextlib.suppress(ImportError):
                importlib.import_module("torchao")
        if not hasattr(getattr(torch.ops, namespace), op):
            raise refuse(f"unknown op '{namespace}::{op}'; import the package that defines it")
    try:
        return torch.export.load(io.BytesIO(contents))
    except Exception as error:
        raise refuse(f"PyTorch cannot load this program: {error}") from error
