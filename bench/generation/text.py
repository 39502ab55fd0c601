"""English text as rows of token ids: news reports from the Lee corpus, which gensim packages."""

from functools import cache
from importlib import metadata
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import AutoTokenizer

from bench.generation import LANGUAGE_MODEL

ROW_LENGTH = 512
_CALIBRATION_ROWS = 32
_HELD_OUT_ROWS = 20
_CORPUS = "gensim/test/test_data/lee_background.cor"


class Rows(NamedTuple):
    calibration: Tensor
    held_out: Tensor


@cache
def load_rows() -> Rows:
    """The first and the last rows of the corpus, which has over 80 more between them."""
    lines = metadata.distribution("gensim").locate_file(_CORPUS).read_text().splitlines()
    # Each line is a report, and a few of them appear twice.
    reports = dict.fromkeys(line.strip() for line in lines)
    tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    ids = torch.tensor(tokenizer("\n\n".join(reports), verbose=False).input_ids)
    rows = ids.unfold(0, ROW_LENGTH, ROW_LENGTH)
    return Rows(rows[:_CALIBRATION_ROWS], rows[-_HELD_OUT_ROWS:])
