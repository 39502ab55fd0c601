"""Imports any kind of PyTorch model as MLIR, through the reader that suits it."""

import io
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

# Reference and PT2E models name the ops that this defines.
import torch.ao.quantization.fx._decomposed

# These define the marker ops, which a saved program may name.
from . import _dims, _stacking, _tracing, named  # noqa: F401
from ._autograd_functions import autograd_functions_inlined
from ._constants import is_wrapper
from ._errors import CompileError
from ._fake_quantizers import check_observers
from ._labels import LabelError
from ._places import describe_error
from ._program_files import load_program
from ._programs import Program, is_exported, to_flat_module
from ._reader import can_read, import_program
from ._signature import AxisNames, Signature
from ._trees import is_plain


def _serialize(model: Any) -> bytes:
    if isinstance(model, torch.nn.Module) and any(map(is_wrapper, model.parameters())):
        # Saving such a model crashes PyTorch.
        raise CompileError("error: TorchScript cannot hold tensor subclasses; export the model")
    archive = io.BytesIO()
    with autograd_functions_inlined(model):
        try:
            torch.jit.save(model, archive)
        except RuntimeError as error:
            raise CompileError(f"error: PyTorch cannot serialize the model: {error}") from error
    return archive.getvalue()


@dataclass(frozen=True)
class Capture:
    """The arguments of `qtensor.compile` that bear on importing."""

    name: str
    examples: Sequence[Any] | None
    names: AxisNames | None
    dynamic: Mapping[str, int] | None
    strict: bool

    def to_mlir(self, model: Any) -> bytes:
        with warnings.catch_warnings(), torch.no_grad():
            # PyTorch deprecates TorchScript, which is our choice and not the caller's.
            warnings.filterwarnings("ignore", message=r".*torch\.jit\.\w+. is deprecated")
            try:
                return self._import_any(model)
            except LabelError as error:
                raise CompileError(describe_error(error, str(error))) from error

    def _import_any(self, model: Any) -> bytes:
        if isinstance(model, Path):
            if model.suffix != ".pt2":
                return self._import_script(model.read_bytes())
            model = load_program(model.read_bytes(), self.name)
        if isinstance(model, torch.export.ExportedProgram):
            return self._import_exported(model)
        if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            return self._import_script(_serialize(model))
        if isinstance(model, Mapping):
            raise CompileError(
                "error: this is a state dict, not a model; build the model, call load_state_dict "
                "on it, and compile that"
            )
        if not callable(model):
            raise TypeError(f"cannot compile a {type(model).__name__}")
        if isinstance(model, torch.nn.Module):
            check_observers(model)
        if is_exported(model):
            program = Program(model)
            signature = program.make_signature(self.examples, self.names, self.dynamic)
            if can_read(model):
                return import_program(program, self.name, signature, self.strict)
        return self._import_live(model)

    def _require_examples(self) -> Sequence[Any]:
        if self.examples is None:
            raise TypeError(
                "compile() needs example_inputs for anything but an exported program or MLIR"
            )
        return self.examples

    def _import_exported(self, exported: torch.export.ExportedProgram) -> bytes:
        if any(map(is_wrapper, exported.state_dict.values())):
            # With an empty table, this only spells out the ops of the subclasses.
            exported = exported.run_decompositions({})
        program = Program(to_flat_module(exported))
        signature = program.make_signature(self.examples, self.names, self.dynamic)
        return import_program(program, self.name, signature, self.strict)

    def _import_live(self, model: Any) -> bytes:
        examples = self._require_examples()
        signature = Signature.of(examples, {}, self.names, self.dynamic)
        if signature.dynamic and _tracing.hides_sizes(model):
            try:
                program = _tracing.export(model, examples, signature)
            except LabelError:
                raise
            except Exception as error:
                raise CompileError(
                    "error: a model that holds an exported program must be exported to have "
                    f"dynamic axes, but PyTorch cannot export it: {error}"
                ) from error
            return self._import_exported(program)
        try:
            traced, result_tree = _tracing.trace(model, examples, signature)
            archive = _serialize(traced)
        except LabelError:
            raise
        except Exception as error:
            try:
                program = _tracing.export(model, examples, signature)
            except LabelError:
                raise
            except Exception:
                if isinstance(error, CompileError):
                    raise error from None
                message = f"PyTorch cannot trace the model: {error}"
                raise CompileError(describe_error(error, message)) from error
            return self._import_exported(program)
        return self._import_archive(archive, signature, False, result_tree)

    def _import_script(self, archive: bytes) -> bytes:
        examples = self._require_examples()
        if any(map(is_plain, torch.utils._pytree.tree_leaves(examples))):
            raise TypeError("the example_inputs of a TorchScript model can hold only tensors")
        signature = Signature.of(examples, {}, self.names, self.dynamic)
        return self._import_archive(archive, signature, signature.tree.to_json() is not None, None)

    def _import_archive(
        self, archive: bytes, signature: Signature, nest_inputs: bool, result_tree: str | None
    ) -> bytes:
        from . import _torchscript

        return _torchscript.import_archive(
            archive,
            os.fsencode(self.name),
            *signature.to_importer(),
            self.strict,
            signature.tree.to_json(),
            nest_inputs,
            result_tree,
        )
