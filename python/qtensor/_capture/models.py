"""Imports any kind of PyTorch model as MLIR, through the reader that suits it."""

import contextlib
import gc
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

# Reference and PT2E models name the ops that this defines.
import torch.ao.quantization.fx._decomposed
from torch.jit._trace import TracerWarning

# These define the marker ops, which a saved program may name.
from .. import _dims, _recurrent, _stacking, named  # noqa: F401
from .._build import TORCH_VERSION
from .._errors import CompileError
from .._interface.signature import AxisNames, Examples, Signature
from .._interface.trees import is_plain
from .._labels import LabelError
from .._pytorch import can_read_torchscript, explain_torchscript
from .archives import serialize
from .copying import find_user_hooks
from .eager import KeepsState
from .examples import read_examples
from .fake_quantizers import check_observers
from .live import CannotRun, Captured, capture_live, refuse_data_sizes
from .lock import exclusive_capture
from .places import describe_error
from .program_files import load_program
from .programs import Program, is_exported
from .reader import Imported, can_read, import_program
from .script_graphs import write_decomposition
from .verification import Mismatch

# The bytes from which freeing a copy of the model is worth a garbage collection.
_LARGE_ARCHIVE = 2**26


@contextlib.contextmanager
def capturing() -> Iterator[None]:
    """Surrounds all use of a `Capture`."""
    with exclusive_capture(), warnings.catch_warnings(), torch.no_grad():
        # PyTorch deprecates TorchScript, which is our choice and not the caller's.
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.\w+. is deprecated")
        # What the tracer warns of is checked at run time, or refused.
        warnings.filterwarnings("ignore", category=TracerWarning)
        try:
            yield
        except LabelError as error:
            raise CompileError(describe_error(error, str(error))) from error
        except (CannotRun, KeepsState, Mismatch) as error:
            raise CompileError(str(error)) from error.__cause__


@dataclass(frozen=True)
class Capture:
    """The arguments of `qtensor.compile` that bear on importing."""

    name: str
    names: AxisNames | None
    dynamic: Mapping[str, int] | None
    strict: bool

    def load(self, model: Any) -> Any:
        """Returns the program in a .pt2 file, and any other model as it is."""
        if isinstance(model, Path) and model.suffix == ".pt2":
            return load_program(model.read_bytes(), self.name)
        return model

    def _open(self, model: Any) -> Any:
        """Returns a Program, the path of a TorchScript file, or something to call."""
        if isinstance(model, Path | torch.jit.ScriptModule | torch.jit.ScriptFunction):
            if not can_read_torchscript():
                if isinstance(model, Path):
                    model.stat()
                raise CompileError(
                    f"{f'{self.name}: ' if isinstance(model, Path) else ''}error: "
                    f"{explain_torchscript()}; compile the live model or a .pt2 file, or run: "
                    f"pip install 'torch=={TORCH_VERSION}.*'"
                )
            return model
        if isinstance(model, torch.export.ExportedProgram):
            return Program.of(model)
        if isinstance(model, Mapping):
            raise CompileError(
                "error: this is a state dict, not a model; build the model, call load_state_dict "
                "on it, and compile that"
            )
        if not callable(model):
            raise TypeError(f"cannot compile a {type(model).__name__}")
        return model

    def import_any(self, model: Any, inputs: Any, keywords: Mapping[str, Any] | None) -> Imported:
        model = self._open(model)
        if (
            inputs is None
            and not keywords
            and not (isinstance(model, Program) or is_exported(model))
        ):
            raise TypeError(
                "compile() needs example_inputs for anything but an exported program or MLIR"
            )
        likelier, *others = read_examples(model, inputs, keywords)
        try:
            return self.import_call(model, likelier)
        except (CannotRun, TypeError):
            for examples in others:
                with contextlib.suppress(CannotRun, TypeError):
                    return self.import_call(model, examples)
            raise

    def import_call(self, model: Any, examples: Examples) -> Imported:
        if isinstance(model, Path):
            return self._import_script(model.read_bytes(), examples)
        if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            if isinstance(model, torch.nn.Module) and find_user_hooks(model):
                raise CompileError(
                    "error: the hooks of a TorchScript model itself cannot be compiled; hand over "
                    "the live model, or register them on a submodule"
                )
            return self._import_script(serialize(model), examples)
        if isinstance(model, torch.nn.Module):
            check_observers(model)
        program = Program(model) if is_exported(model) else model
        if not isinstance(program, Program):
            return self._import_live(model, examples)
        examples = program.complete(examples)
        signature = program.with_least_sizes(Signature.of(examples, self.names, self.dynamic))
        program.check(signature)
        if program is model or can_read(model):
            return import_program(program, self.name, signature, self.strict)
        return self._import_live(model, examples)

    def _import_live(self, model: Any, examples: Examples) -> Imported:
        signature = Signature.of(examples, self.names, self.dynamic)
        try:
            return self._capture_and_import(model, examples, signature)
        except CompileError as error:
            # Such a size causes many errors, none of which says where to cut the model.
            if not isinstance(error, CannotRun | KeepsState):
                refuse_data_sizes(model, examples, signature)
            raise

    def _capture_and_import(self, model: Any, examples: Examples, signature: Signature) -> Imported:
        captured = capture_live(model, examples, signature)
        try:
            return self._import_captured(captured, signature)
        except CompileError:
            # An op may need the number from an `item()` to be known, as the end of a slice does.
            if captured.has_stand_ins and not captured.objection:
                with contextlib.suppress(CompileError):
                    pinned = capture_live(model, examples, signature, stands_in=False)
                    return self._import_captured(pinned, signature)
            raise

    def _import_captured(self, captured: Captured, signature: Signature) -> Imported:
        if isinstance(captured.graph, Program):
            narrowed = captured.graph.with_least_sizes(signature)
            contents = import_program(
                captured.graph, self.name, narrowed, self.strict, captured.result_tree
            ).contents
        else:
            # The importer is about to load the weights again, and hooks keep a copy in a cycle.
            if len(captured.graph) > _LARGE_ARCHIVE:
                gc.collect()
            contents = self._import_archive(captured.graph, signature, False, captured.result_tree)
        if captured.objection:
            raise captured.objection
        return Imported(contents, signature, captured.result_tree)

    def _import_script(self, archive: bytes, examples: Examples) -> Imported:
        leaves = torch.utils._pytree.tree_leaves((examples.arguments, examples.keywords))
        if any(map(is_plain, leaves)):
            raise TypeError("the example_inputs of a TorchScript model can hold only tensors")
        signature = Signature.of(examples, self.names, self.dynamic)
        if not signature.tree.fits_positions:
            raise TypeError(
                "the keywords of a TorchScript model must name its first parameters, with none "
                f"left out; those are {list(examples.parameters)}, but the examples have "
                f"{list(examples.keywords)}"
            )
        is_nested = signature.tree.to_json() is not None
        return Imported(self._import_archive(archive, signature, is_nested, None), signature)

    def _import_archive(
        self, archive: bytes, signature: Signature, nest_inputs: bool, result_tree: str | None
    ) -> bytes:
        from .. import _torchscript

        return _torchscript.import_archive(
            archive,
            os.fsencode(self.name),
            *signature.to_importer(),
            self.strict,
            signature.tree.to_json(),
            nest_inputs,
            result_tree,
            write_decomposition,
        )
