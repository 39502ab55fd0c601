"""Runs one benchmark by its name. README.md in this folder has their methods."""

import os
import sys

_DEFAULT = "peers"
_MODULES = {"gpu": "cuda"}
BENCHMARKS = {
    "peers": "time networks beside PyTorch, ONNX Runtime and OpenVINO",
    "generation": "measure language models and Whisper beside llama.cpp and CTranslate2",
    "zoo": "compare quantized pretrained models of many kinds with their float sources",
    "firmware": "count the instructions of small networks on emulated microcontrollers",
    "gpu": "write a bundle that checks and times the CUDA back end on a GPU",
    "transformers": "measure dynamic sizes, padding, compile time, matmuls and encoders' errors",
    "families": "check one quantized torchvision classifier of each family",
    "balance": "estimate how well each launch would keep 16 and 64 threads busy",
    "pool": "time the thread pool on a machine that is too busy for it",
    "loops": "estimate the speed of the inner loops with llvm-mca",
    "calls": "time a call from Python beside the C API",
    "axes": "time names, dims and merged matmuls beside positional code",
    "growth": "time scans, scatters, sorts and recurrent layers against their length",
    "cache": "time a cold compile and a cached one",
    "weights": "measure the memory that compiling takes for each byte of weights",
    "scaling": "time importing and checking against a model's depth",
}


def _usage() -> str:
    rows = "\n".join(f"  {name:14}{summary}" for name, summary in BENCHMARKS.items())
    return (
        f"usage: ./dev bench [NAME] [OPTION...]\n\n{rows}\n\n"
        f"The default is {_DEFAULT}. ./dev bench NAME --help lists a benchmark's options."
    )


def main() -> None:
    name, *options = sys.argv[1:] or [_DEFAULT]
    if name in ("-h", "--help"):
        print(_usage())
        return
    if name.startswith("-"):
        name, options = _DEFAULT, [name, *options]
    if name not in BENCHMARKS:
        sys.exit(f"./dev bench: there is no benchmark named {name!r}\n\n{_usage()}")
    # The processes that a benchmark spawns find its functions through the main module.
    os.execv(sys.executable, [sys.executable, "-m", f"bench.{_MODULES.get(name, name)}", *options])


if __name__ == "__main__":
    main()
