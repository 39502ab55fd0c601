"""Estimates with llvm-mca how busy the inner loops of `cpu:avx512vnni` keep the dot instruction."""

import argparse
import re
import statistics
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table

from bench import networks
from bench.case import ConvolutionalCase

_TARGET = "cpu:avx512vnni"
_CORES = ("cascadelake", "icelake-server", "znver4")
# A block that ends in a jump to its own label.
_LOOP = re.compile(r"^(\.LBB\w+):.*\n((?:[^.\n].*\n)*?)\tj\w+\t\1$", re.MULTILINE)
_DOT = re.compile(r"\tvpdp(?:busd|wssd)\t")
_VECTOR_SPILL = re.compile(r"zmm.*\(%rsp\)|\(%rsp\).*zmm")
_ITERATIONS = 100
_PEAK_LOOP = "".join(f"\tvpdpbusd\t%zmm30, %zmm31, %zmm{sum_}\n" for sum_ in range(24))


def _find_loops(name: str) -> list[str]:
    case = ConvolutionalCase(networks.load(name, pretrained=False), 1, _TARGET)
    with tempfile.TemporaryDirectory() as folder:
        source, assembly = Path(folder, "model.pt"), Path(folder, "model.s")
        torch.jit.trace(case.converted(), case.example).save(source)
        shape = "x".join(map(str, case.example[0].shape))
        flags = [f"--input={shape}xf32", f"--target={_TARGET}", "--emit-assembly"]
        subprocess.run(["qt-compile", source, *flags, "-o", assembly], check=True)
        return [body for _, body in _LOOP.findall(assembly.read_text()) if _DOT.search(body)]


def _estimate_dot_rates(loops: list[str], core: str) -> Iterator[float]:
    """The dots in a cycle of each loop, if its operands are in the first cache."""
    report = subprocess.run(
        ["llvm-mca", f"-mcpu={core}", f"-iterations={_ITERATIONS}"],
        input="".join(f"# LLVM-MCA-BEGIN\n{loop}# LLVM-MCA-END\n" for loop in loops),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    for loop, cycles in zip(loops, re.findall(r"Total Cycles: +(\d+)", report), strict=True):
        yield len(_DOT.findall(loop)) * _ITERATIONS / int(cycles)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev loops", description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NAME", help="torchvision classifiers")
    names = parser.parse_args().networks or networks.DEFAULT
    if unknown := set(names) - set(networks.names()):
        parser.error(f"unknown network {min(unknown)!r}")
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")

    table = Table("Network", "Loops", "With spills", *_CORES)
    table.caption = "The median and the least share of the peak, which a loop of only dots has"
    for name in names:
        loops, cells = _find_loops(name), []
        for core in _CORES:
            peak, *rates = _estimate_dot_rates([_PEAK_LOOP, *loops], core)
            cells.append(f"{statistics.median(rates) / peak:.0%} / {min(rates) / peak:.0%}")
        spilling = sum(bool(_VECTOR_SPILL.search(loop)) for loop in loops)
        table.add_row(name, str(len(loops)), str(spilling), *cells)
    Console().print(table)


if __name__ == "__main__":
    main()
