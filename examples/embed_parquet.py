"""Embeds a column of texts in a Parquet data set, on a running Ray cluster.

The model is compiled once, and each worker loads it once. Workers need no PyTorch. A row's
embedding has the same bits whatever its batch, its worker's CPU and the number of threads.

Run it with `./dev run --front-ends python utils/pypi.py requirements/ray.txt python
examples/embed_parquet.py texts embeddings`.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from tokenizers import Tokenizer

import qtensor as qt

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH, LENGTH = 32, 256
CALIBRATION_ROWS = 128
# A block goes to one worker. Ray's own blocks, of 128 MB, would leave the others idle.
BLOCK_ROWS = 1024
# Each worker takes the best of these that its machine can run.
TARGETS = ("cpu:generic", "cpu:avx2", "cpu:avx512vnni")


def compile_encoder(
    name: str, texts: Sequence[str | None], threads: int
) -> tuple[qt.CompiledModel, Tokenizer]:
    """Returns a model that is calibrated on `texts`, and its tokenizer.

    The model gives the mean of a text's tokens, scaled to length 1.
    """
    import torch
    from transformers import AutoModel, AutoTokenizer

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModel.from_pretrained(name)

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            tokens = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
            return torch.nn.functional.normalize((tokens * mask.unsqueeze(-1)).sum(1), dim=-1)

    encoder, pretrained = Encoder().eval(), AutoTokenizer.from_pretrained(name)
    length = min(LENGTH, pretrained.model_max_length)
    tokenizer = pretrained.backend_tokenizer
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(pad_id=pretrained.pad_token_id)
    batches = [
        tuple(map(torch.from_numpy, tokenize(tokenizer, texts[first : first + BATCH])))
        for first in range(0, len(texts), BATCH)
    ]
    model = qt.compile(
        qt.quantize(encoder, batches),
        tuple(x[:2] for x in batches[0]),
        names=[("batch", "length")] * 2,
        dynamic={"batch": BATCH, "length": length},
        padding="mask",
        target=TARGETS,
        threads=threads,
    )
    return model, tokenizer


def tokenize(tokenizer: Tokenizer, texts: Sequence[str | None]) -> tuple[Any, Any]:
    """Returns the padded ids and their mask. A missing text counts as an empty one."""
    rows = tokenizer.encode_batch([text or "" for text in texts])
    return np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])


class Embed:
    """Adds the column "embedding" to a batch. Ray makes one of these for each worker."""

    def __init__(self, model: qt.CompiledModel, tokenizer: Tokenizer, column: str) -> None:
        # A model pickles as its .qtm file, so it has been loaded on its way here.
        self.model, self.tokenizer, self.column = model, tokenizer, column

    def __call__(self, batch: pa.Table) -> pa.Table:
        vectors = self.model(*tokenize(self.tokenizer, batch[self.column].to_pylist()))
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return batch.append_column("embedding", column)


def embed(
    rows: ray.data.Dataset,
    model: qt.CompiledModel,
    tokenizer: Tokenizer,
    column: str,
    workers: int,
    threads: int,
) -> ray.data.Dataset:
    """If a worker dies, Ray starts another, and gives it the rows that were not finished."""
    return rows.repartition(target_num_rows_per_block=BLOCK_ROWS).map_batches(
        Embed,
        fn_constructor_args=(model, tokenizer, column),
        batch_size=BATCH,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=threads,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a Parquet file or folder that every node can read")
    parser.add_argument("destination", help="a new folder that every node can write to")
    parser.add_argument("--column", default="text", help="default: %(default)s")
    parser.add_argument("--model", default=MODEL, help="a name or a folder; default: %(default)s")
    parser.add_argument("--workers", type=int, help="default: as many as the cluster has room for")
    parser.add_argument("--threads", type=int, default=1, help="for each worker; default: 1")
    options = parser.parse_args()
    if options.threads < 1 or (options.workers is not None and options.workers < 1):
        parser.error("--workers and --threads must be positive")
    try:
        ray.init(os.getenv("RAY_ADDRESS", "auto"))
    except ConnectionError:
        sys.exit("Found no Ray cluster. Set RAY_ADDRESS, or start one with: ray start --head")

    # Reading and writing need a CPU too, and Ray would wait for one for ever.
    cpus = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    room = min(sum(own // options.threads for own in cpus), (sum(cpus) - 1) // options.threads)
    if not 0 < (workers := options.workers or room) <= room:
        sys.exit(f"The cluster has room for {max(room, 0)} workers of {options.threads} threads")
    try:
        rows = ray.data.read_parquet(options.source)
    except FileNotFoundError:
        sys.exit(f"There is no {options.source}")
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read {options.source}: {error}")
    types = dict(zip(rows.schema().names, rows.schema().types, strict=True))
    if types.get(options.column) not in (pa.string(), pa.large_string()):
        sys.exit(f"{options.source} has no column of texts called {options.column!r}")
    if "embedding" in types:
        sys.exit(f"{options.source} has a column called 'embedding' already")
    if not (texts := [row[options.column] for row in rows.take(CALIBRATION_ROWS)]):
        sys.exit(f"{options.source} has no rows")
    try:
        model, tokenizer = compile_encoder(options.model, texts, options.threads)
    except OSError as error:
        sys.exit(f"Cannot load {options.model}: {error}")

    embedded = embed(rows, model, tokenizer, options.column, workers, options.threads)
    try:
        # Ray's default is to add to what is there, so a second run would repeat every row.
        embedded.write_parquet(options.destination, mode=ray.data.SaveMode.ERROR)
    except ValueError as error:
        sys.exit(f"Cannot write {options.destination}: {error}")
    print(f"Wrote {rows.count()} rows to {options.destination}")


if __name__ == "__main__":
    main()
