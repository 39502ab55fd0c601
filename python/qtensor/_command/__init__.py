"""The command `qt-quantize`. PyTorch is imported only once the arguments have been read."""

import argparse
import codecs
import sys
from collections.abc import Sequence
from pathlib import Path

from .._build import VERSION
from .._errors import CompileError, LoadError

_NAME = "qt-quantize"
_FAILED, _DIFFERS, _INTERRUPTED = 1, 3, 130
# What pip calls the packages whose modules have other names.
_PACKAGES = {"PIL": "pillow", "sentence_transformers": "sentence-transformers"}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is no encoding, such as cp1252") from None


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        _NAME,
        description="Quantizes, compiles and saves a model of transformers or "
        "sentence-transformers. Then compares it with the float model, and times both.",
        epilog=f"The exit status is {_FAILED} after an error, and {_DIFFERS} if the model is saved "
        "but differs from the float one. qtensor.transformers.load opens the folder.",
    )
    add = parser.add_argument
    add("model", help="a name on the Hugging Face Hub, or a folder")
    add("data", type=Path, help="a file of texts (.txt, .csv, .tsv, .jsonl), or a folder of images")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="where to save it")
    add(
        "--column",
        action="append",
        default=[],
        metavar="NAME",
        help="the column or key of the texts (default: text or sentence); twice for pairs",
    )
    add("--encoding", type=_encoding, help="that of the texts (default: UTF-8, -16 or -32)")
    add(
        "--samples",
        type=_positive,
        default=32,
        metavar="N",
        help="the most examples to calibrate on, and the most others to compare on (default: 32)",
    )
    add(
        "--class",
        dest="kind",
        metavar="NAME",
        help="the class to load the model as, such as AutoModel or CrossEncoder (default: its own)",
    )
    add(
        "--weight-bits",
        type=int,
        choices=range(2, 9),
        default=8,
        metavar="N",
        help="from 2 to 8 (default: 8)",
    )
    add("--max-length", type=_positive, metavar="N", help="in tokens (default: the model's limit)")
    add("--target", action="append", help="such as cpu:avx2, and may repeat (default: this CPU)")
    add("--threads", type=_positive, metavar="N", help="for the timing (default: one for each CPU)")
    add("--version", action="version", version=f"{_NAME} {VERSION}")
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        package = _PACKAGES.get(error.name, error.name)
        return f"{package} is not installed; run: pip install {package}"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error).strip().removeprefix("error: ")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _make_parser()
    options = parser.parse_args(arguments)
    if len(options.column) > 2:
        parser.error("--column may be given once, or twice for pairs")
    try:
        from .steps import run

        return 0 if run(options) else _DIFFERS
    except (CompileError, ImportError, LoadError, OSError, TypeError, ValueError) as error:
        print(f"{_NAME}: error: {_describe(error)}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
