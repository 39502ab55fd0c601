"""Builds bare-metal programs with clang and lld, and runs them under QEMU."""

import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

SUPPORT = Path(__file__).resolve().parent / "board"
WARNINGS = ("-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror")

_SECONDS = 120


class BoardError(Exception):
    """A program could not be built, or failed."""


def execute(*command: str | Path) -> str:
    """Returns what a command prints."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise BoardError(f"{command[0]} did not end in {_SECONDS} s") from None
    if done.returncode:
        output = (done.stderr + done.stdout)[-4000:]
        raise BoardError(f"{command[0]} ended with status {done.returncode}:\n{output}")
    return done.stdout


@dataclass(frozen=True)
class Board:
    """One of QEMU's machines. `flags` are clang's, and `options` are QEMU's."""

    machine: str
    emulator: str
    package: str
    startup: str
    flags: tuple[str, ...]
    options: tuple[str, ...]

    def find_missing(self) -> str | None:
        """Says what to install, if this machine cannot emulate the board."""
        if shutil.which(self.emulator):
            return None
        return f"{self.emulator} is not on PATH; Debian's package is {self.package}"

    def build(self, program: Path, sources: Iterable[Path], flags: Sequence[str] = ()) -> None:
        """Links C files and objects with no C library. Headers may lie next to `program`."""
        execute(
            *("clang", *self.flags, *WARNINGS, "-O2", "-ffreestanding", "-fomit-frame-pointer"),
            *(f"-I{SUPPORT}", f"-I{program.parent}", *flags),
            *(SUPPORT / "board.c", SUPPORT / self.startup, *sources),
            *("-nostdlib", "-fuse-ld=lld", "-Wl,--fatal-warnings", f"-L{SUPPORT}"),
            *("-T", SUPPORT / f"{self.machine}.ld", "-o", program),
        )

    def run(self, program: Path) -> str:
        """Returns what a program prints, which must exit with 0."""
        if missing := self.find_missing():
            raise BoardError(missing)
        return execute(
            *(self.emulator, "-machine", self.machine, "-nodefaults", "-display", "none"),
            *("-icount", "shift=0", "-chardev", "stdio,id=console", *self.options),
            *("-kernel", program),
        )


def _describe_arm(machine: str, core: str, megahertz: int) -> Board:
    # With GNU's names, clang calls `memcpy` and not `__aeabi_memcpy`.
    flags = ("--target=arm-none-eabi", f"-mcpu={core}", "-mfloat-abi=softfp", "-meabi", "gnu")
    return Board(
        machine,
        emulator="qemu-system-arm",
        package="qemu-system-arm",
        startup="cortex-m.c",
        flags=(*flags, f"-DBOARD_MHZ={megahertz}"),
        options=("-semihosting-config", "enable=on,chardev=console"),
    )


# The board for each of qtensor's targets.
BOARDS = {
    "mcu:cortex-m4": _describe_arm("mps2-an386", "cortex-m4", 25),
    "mcu:cortex-m55": _describe_arm("mps3-an547", "cortex-m55", 32),
    "mcu:rv32imc": Board(
        "virt",
        emulator="qemu-system-riscv32",
        package="qemu-system-misc",
        startup="riscv.c",
        flags=("--target=riscv32-unknown-elf", "-march=rv32imc_zicsr", "-mabi=ilp32"),
        # The core lacks every other extension, so that their instructions fault.
        options=(
            *("-cpu", "rv32,a=off,f=off,d=off,zba=off,zbb=off,zbc=off,zbs=off"),
            *("-bios", "none", "-serial", "chardev:console"),
        ),
    ),
}
