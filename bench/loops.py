"""Estimates with llvm-mca how busy the inner loops keep each target's dot instruction."""

import argparse
import re
import statistics
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table

from bench import networks
from bench.case import ConvolutionalCase

# A block that ends in a jump to its own label.
_LOOP = re.compile(r"^(\.LBB\w+):.*\n((?:[^.\n].*\n)*?)\t\S+\t(?:.*, )?\1$", re.MULTILINE)
_ITERATIONS = 100


@dataclass(frozen=True)
class _Target:
    triple: str
    cores: tuple[str, ...]
    dot: str
    """A pattern for the mnemonics of its dots."""
    spill: str
    """A pattern for a move between a vector register and the stack."""
    peak_step: str
    """A dot, with `{0}` for the number of its sum's register."""
    sums: int

    def count_dots(self, loop: str) -> int:
        return len(re.findall(rf"\s(?:{self.dot})\t", loop))

    def make_peak_loop(self) -> str:
        return "".join(f"\t{self.peak_step.format(sum_)}\n" for sum_ in range(self.sums))


_X86_DOT, _X86_SPILL = "vpdpbusd|vpdpwssd", r"[yz]mm.*\(%rsp\)|\(%rsp\).*[yz]mm"
_TARGETS = {
    "cpu:avx512vnni": _Target(
        "x86_64",
        ("cascadelake", "icelake-server", "znver4"),
        _X86_DOT,
        _X86_SPILL,
        "vpdpbusd\t%zmm30, %zmm31, %zmm{0}",
        sums=24,
    ),
    "cpu:avxvnni": _Target(
        "x86_64",
        ("alderlake", "znver5"),
        _X86_DOT,
        _X86_SPILL,
        "{{vex}} vpdpbusd\t%ymm14, %ymm15, %ymm{0}",
        sums=14,
    ),
    "cpu:i8mm": _Target(
        "aarch64",
        ("neoverse-v1", "neoverse-v2", "neoverse-n2"),
        "usmmla",
        r"\t(?:ld|st)\w+\t[qd]\d.*\[sp\b",
        "usmmla\tv{0}.4s, v30.16b, v31.16b",
        sums=24,
    ),
}


def _save_model(name: str, path: Path) -> str:
    """Returns the type of the model's input."""
    case = ConvolutionalCase(networks.load(name, pretrained=False), 1, "cpu")
    torch.jit.trace(case.converted(), case.example).save(path)
    return "x".join([*map(str, case.example[0].shape), "f32"])


def _find_loops(source: Path, input_type: str, target: str) -> list[str]:
    assembly = source.with_suffix(".s")
    flags = [f"--input={input_type}", f"--target={target}", "--emit-assembly"]
    subprocess.run(["qt-compile", source, *flags, "-o", assembly], check=True)
    loops = _LOOP.findall(assembly.read_text())
    return [body for _, body in loops if _TARGETS[target].count_dots(body)]


def _estimate_dot_rates(loops: list[str], target: _Target, core: str) -> Iterator[float]:
    """The dots in a cycle of each loop, if its operands are in the first cache."""
    report = subprocess.run(
        ["llvm-mca", f"-mtriple={target.triple}", f"-mcpu={core}", f"-iterations={_ITERATIONS}"],
        input="".join(f"# LLVM-MCA-BEGIN\n{loop}# LLVM-MCA-END\n" for loop in loops),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    for loop, cycles in zip(loops, re.findall(r"Total Cycles: +(\d+)", report), strict=True):
        yield target.count_dots(loop) * _ITERATIONS / int(cycles)


def _describe(loops: list[str], target: _Target) -> Iterator[str]:
    """The cells of a network's row."""
    yield str(len(loops))
    yield str(sum(bool(re.search(target.spill, loop)) for loop in loops))
    for core in target.cores if loops else ():
        peak, *rates = _estimate_dot_rates([target.make_peak_loop(), *loops], target, core)
        yield f"{statistics.median(rates) / peak:.0%} / {min(rates) / peak:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench loops", description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NAME", help="torchvision classifiers")
    parser.add_argument("--targets", nargs="+", choices=_TARGETS, default=list(_TARGETS))
    options = parser.parse_args()
    names = options.networks or networks.DEFAULT
    if unknown := set(names) - set(networks.names()):
        parser.error(f"unknown network {min(unknown)!r}")
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")

    tables = {
        target: Table("Network", "Loops", "With spills", *_TARGETS[target].cores, title=target)
        for target in options.targets
    }
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.pt")
        for name in names:
            input_type = _save_model(name, source)
            for target, table in tables.items():
                loops = _find_loops(source, input_type, target)
                table.add_row(name, *_describe(loops, _TARGETS[target]))
    legend = "The median and the least share of the peak, which a loop of only dots has."
    Console().print(*tables.values(), legend)


if __name__ == "__main__":
    main()
