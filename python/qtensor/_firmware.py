"""A model for a microcontroller. On this machine, the interpreter stands in for the chip."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from ._engines import Interpreter
from ._interface.arrays import Array, to_numpy
from ._model import CompiledModel, PathLike, write_file

if TYPE_CHECKING:
    from ._source import Source

_IS_EXPORTED = "firmware cannot be saved or pickled; export() writes its files"


class Footprint(NamedTuple):
    """The bytes that firmware takes. The state is part of the arena, and C has no code size."""

    arena: int
    state: int
    stack: int
    weights: int
    code: int


class Budgets(NamedTuple):
    flash: int | None
    ram: int | None

    def check(self, is_firmware: bool) -> None:
        for name, budget in self._asdict().items():
            if budget is None:
                continue
            if not is_firmware:
                raise ValueError(f"{name} is a budget for firmware, such as target='mcu:cortex-m4'")
            if type(budget) is not int or not 0 < budget < 2**63:
                raise ValueError(f"{name} must be a positive number of bytes, but is {budget!r}")


class Firmware(CompiledModel):
    """What `compile` returns for an `mcu:` target or `c`. A call takes and gives codes."""

    def __init__(self, engine: Interpreter, source: Source, footprint: Footprint) -> None:
        super().__init__(engine, source)
        self._firmware_source = source
        self.footprint = footprint

    def _read_call(self, call: Any) -> list[Array]:
        inputs = call if isinstance(call, tuple) else (call,)
        tensors = self._entry.flatten(inputs, {})
        arrays = []
        for (label, tensor), coding in zip(tensors.items(), self.inputs, strict=True):
            array = to_numpy(tensor, coding.dtype, label)
            if array.shape != coding.shape:
                raise ValueError(f"{label} must have shape {coding.shape}, but has {array.shape}")
            arrays.append(array.astype(np.int64, order="C"))
        return arrays

    def export(
        self,
        folder: PathLike,
        name: str = "model",
        *,
        inputs: Iterable[Any] | None = None,
        layers: bool = False,
    ) -> list[Path]:
        """Writes NAME.h, NAME.o or NAME.c, and NAME_test.c, and returns their paths.

        Args:
            folder: It is created if need be.
            name: Starts the name of each file, function and macro.
            inputs: The codes of each call that the self-test makes, in order from the first state.
                Each is a tuple of arguments. The default is seeded random codes.
            layers: Whether to add a model NAME_layers, which also gives the codes of each
                quantizer. Its self-test finds the first layer that goes wrong.
        """
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
            raise ValueError(
                f"the name {name!r} must be ASCII letters, digits and underscores, with a letter "
                "first"
            )
        calls = [self._read_call(call) for call in (() if inputs is None else inputs)]
        module = self._firmware_source.parsed()
        files, _ = module.compile_firmware(name, None, None, calls, layers)
        Path(folder).mkdir(parents=True, exist_ok=True)
        for own, contents in files.items():
            write_file(Path(folder, own), contents)
        return [Path(folder, own) for own in files]

    def save(self, path: PathLike) -> NoReturn:
        raise ValueError(_IS_EXPORTED)

    def __reduce__(self) -> NoReturn:
        raise ValueError(_IS_EXPORTED)
