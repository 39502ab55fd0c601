"""Calls an exported model on a board or on the host, and reads back what it did."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

import qtensor as qt
from examples.firmware.boards import BOARDS, SUPPORT, WARNINGS, BoardError, execute

_PROGRAM = """\
#include "harness.h"
#include "model.h"

{vectors}

int main(void) {{
  void *memory = harness_allocate(MODEL_SELF_TEST_BYTES, MODEL_ARENA_ALIGNMENT);
  harness_print_number("self-test", (uint32_t)model_self_test(memory));

  char *arena = harness_allocate(MODEL_ARENA_BYTES, MODEL_ARENA_ALIGNMENT);
  model_reset(arena);
  for (int call = 0; call < {calls}; ++call) {{
    {buffers}
    harness_spoil(arena + MODEL_STATE_BYTES, MODEL_ARENA_BYTES - MODEL_STATE_BYTES);
    harness_begin();
    int32_t status = model_run({arguments});
    harness_end(harness_stack());
    harness_print_number("status", (uint32_t)status);
    {prints}
  }}
  harness_finish();
  return 0;
}}
"""


class Machine(Protocol):
    def build(self, program: Path, sources: Iterable[Path], flags: Sequence[str]) -> None: ...

    def run(self, program: Path) -> str: ...


@dataclass(frozen=True)
class Host:
    """This machine, with one of its C compilers."""

    compiler: str = "clang"

    def build(self, program: Path, sources: Iterable[Path], flags: Sequence[str] = ()) -> None:
        # The linker next to the compiler, and not the first on PATH, knows its libraries.
        tools = Path(shutil.which(self.compiler) or self.compiler).parent
        folders = (f"-B{tools}", f"-iquote{SUPPORT}", f"-I{program.parent}")
        execute(self.compiler, *WARNINGS, "-O2", *folders, *flags, *sources, "-o", program)

    def run(self, program: Path) -> str:
        return execute(program)


@dataclass(frozen=True)
class Call:
    """What one call returned, and what it took on a board."""

    status: int
    results: list[NDArray[Any]]
    instructions: int
    stack: int


def _write_program(fast: qt.Firmware, calls: Sequence[tuple[ArrayLike, ...]]) -> str:
    vectors, buffers, prints, arguments = [], [], [], ["arena"]
    for index in range(len(fast.inputs)):
        name, kind = f"input{index}", f"model_input{index}_t"
        rows = (np.asarray(call[index]).astype(np.int64).ravel().tolist() for call in calls)
        values = ",\n".join("{" + ",".join(map(str, row)) + "}" for row in rows)
        vectors.append(f"static const {kind} {name}s[][MODEL_INPUT{index}_COUNT] = {{{values}}};")
        copy = f"harness_copy({name}s[call], sizeof({name}s[call]), sizeof({kind}))"
        buffers.append(f"const {kind} *{name} = {copy};")
        arguments.append(name)
    for index in range(len(fast.outputs)):
        name, kind = f"output{index}", f"model_output{index}_t"
        size = f"MODEL_OUTPUT{index}_COUNT * sizeof({kind})"
        buffers.append(f"{kind} *{name} = harness_allocate({size}, sizeof({kind}));")
        prints.append(f'harness_print_bytes("{name}", {name}, {size});')
        arguments.append(name)
    return _PROGRAM.format(
        vectors="\n".join(vectors),
        calls=len(calls),
        buffers="\n    ".join(buffers),
        arguments=", ".join(arguments),
        prints="\n    ".join(prints),
    )


def _read_calls(fast: qt.Firmware, output: str) -> list[Call]:
    lines = defaultdict(list)
    for line in output.splitlines():
        label, _, value = line.partition(" ")
        lines[label].append(value)
    if lines["self-test"] != ["0"]:
        raise BoardError(f"the self-test returned {lines['self-test'][0]}")
    calls = []
    for call, status in enumerate(lines["status"]):
        results = [
            np.frombuffer(bytes.fromhex(lines[f"output{index}"][call]), c.dtype).reshape(c.shape)
            for index, c in enumerate(fast.outputs)
        ]
        instructions, stack = int(lines["instructions"][call]), int(lines["stack"][call])
        calls.append(Call(int(status), results, instructions, stack))
    return calls


def measure(
    fast: qt.Firmware,
    calls: Sequence[tuple[ArrayLike, ...]],
    machine: Machine | None = None,
    flags: Sequence[str] = (),
) -> list[Call]:
    """Exports `fast`, and runs `calls`, which are tuples of input codes, after a self-test.

    Each buffer has the size and the alignment that the header asks for, and no more. Between
    calls, only the arena's state is kept. `machine` is by default the target's board, or the host.
    """
    machine = machine or BOARDS.get(fast.target) or Host()
    with tempfile.TemporaryDirectory() as folder:
        main, program = Path(folder, "main.c"), Path(folder, "program")
        main.write_text(_write_program(fast, calls))
        sources = [path for path in fast.export(folder, inputs=calls[:1]) if path.suffix != ".h"]
        machine.build(program, [main, SUPPORT / "harness.c", *sources], flags)
        return _read_calls(fast, machine.run(program))
