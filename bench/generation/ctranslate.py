"""Whisper in CTranslate2, with int8 weights."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import ctranslate2
import numpy as np

from bench.case import Cache
from bench.generation import SPEECH_MODEL
from bench.generation.contest import Generation, Request
from utils import pypi


@dataclass(frozen=True)
class CTranslate2:
    folder: Path
    mkl: bool
    """Whether MKL multiplies, and not oneDNN. CTranslate2's own choice goes by the CPU's maker."""
    packed: bool = False
    title: str = "CTranslate2 int8"

    @property
    def file_bytes(self) -> int:
        return (self.folder / "model.bin").stat().st_size

    @property
    def settings(self) -> str:
        return ("MKL, packed" if self.packed else "MKL") if self.mkl else "oneDNN"

    def start(self, threads: int) -> "_Whisper":
        os.environ["CT2_USE_MKL"] = str(int(self.mkl))
        os.environ["CT2_USE_EXPERIMENTAL_PACKED_GEMM"] = str(int(self.packed))
        return _Whisper(self.folder, threads)


def list_variants() -> list[CTranslate2]:
    def convert(folder: Path) -> None:
        converter = ctranslate2.converters.TransformersConverter(SPEECH_MODEL)
        converter.convert(str(folder), quantization="int8")

    folder = Cache("ctranslate2", [], [pypi.GENERATION], SPEECH_MODEL).get("int8", convert)
    return [CTranslate2(folder, False), CTranslate2(folder, True), CTranslate2(folder, True, True)]


class _Whisper:
    def __init__(self, folder: Path, threads: int) -> None:
        self._model = ctranslate2.models.Whisper(
            str(folder), compute_type="int8", intra_threads=threads
        )

    def generate(self, request: Request) -> Generation:
        assert request.features
        features = np.load(request.features)
        start = time.perf_counter()
        # It generates at most half of `max_length`.
        (result,) = self._model.generate(
            ctranslate2.StorageView.from_array(features),
            [request.prompt],
            beam_size=1,
            max_length=2 * request.new_tokens,
        )
        return Generation(result.sequences_ids[0], time.perf_counter() - start)
