"""The example that embeds a Parquet data set with Ray Data, on a cluster that loses a worker."""

import os
import pickle
import random
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

from utils import pypi

pytestmark = pytest.mark.unsanitized

ROOT = Path(__file__).resolve().parents[2]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz"]
FILES, ROWS_PER_FILE, LENGTH = 4, 400, 24


def save_tiny_bert(folder):
    from transformers import BertConfig, BertModel, BertTokenizer

    vocabulary = {word: index for index, word in enumerate(WORDS)}
    BertTokenizer(vocab=vocabulary, model_max_length=LENGTH).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    model = BertModel(BertConfig(vocab_size=len(WORDS), num_hidden_layers=1, **sizes)).eval()
    model.save_pretrained(folder)
    return model


def run_cluster(folder, fatal_row):
    # Ray's sockets need a short path. Any request by HTTP would come to this proxy.
    with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = {
            **{key: value for key, value in os.environ.items() if "proxy" not in key.lower()},
            "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]]),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            # This keeps Ray on loopback on any system, and from looking for a route to the outside.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # Other tests are running, which Ray must not take for a lack of memory or a dead node.
            "RAY_memory_monitor_refresh_ms": "0",
            "RAY_health_check_failure_threshold": "1000",
            "RAY_raylet_start_wait_time_s": "300",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "http_proxy": address,
            "https_proxy": address,
        }
        command = [sys.executable, "-P", ROOT / "test/python/support/ray_cluster.py"]
        done = subprocess.run(
            [*command, folder, str(fatal_row)],
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        assert not select.select([proxy], [], [], 0)[0], "Ray has made a request by HTTP"


def test_every_row_is_embedded_once_though_a_worker_is_killed(tmp_path):
    pypi.activate(pypi.RAY)
    import pyarrow as pa
    from pyarrow import parquet

    from examples import embed_parquet

    draw, count = random.Random(0), FILES * ROWS_PER_FILE
    texts = [" ".join(draw.choices(WORDS[5:], k=draw.randrange(LENGTH + 5))) for _ in range(count)]
    texts[7] = None
    table = pa.table({"id": range(count), "text": texts})
    (tmp_path / "texts").mkdir()
    for first in range(0, count, ROWS_PER_FILE):
        parquet.write_table(table[first:][:ROWS_PER_FILE], tmp_path / f"texts/{first}.parquet")
    bert = save_tiny_bert(tmp_path / "bert")
    model, tokenizer = embed_parquet.compile_encoder(str(tmp_path / "bert"), texts[:64], threads=2)
    (tmp_path / "encoder.pickle").write_bytes(pickle.dumps((model, tokenizer)))

    # The worker has finished other batches of that block by then.
    run_cluster(tmp_path, fatal_row=ROWS_PER_FILE - 1)

    result = parquet.read_table(tmp_path / "embeddings").sort_by("id")
    assert result["id"].to_pylist() == list(range(count))
    assert result["text"].to_pylist() == texts
    actual = np.float32(result["embedding"].to_pylist())
    alone = [model(*embed_parquet.tokenize(tokenizer, [text]))[0] for text in texts]
    assert actual.tobytes() == np.stack(alone).tobytes()
    ids, _ = embed_parquet.tokenize(tokenizer, texts[-1:])
    mean = bert(torch.from_numpy(ids)).last_hidden_state[0].mean(0).detach()
    assert actual[-1] @ (mean / mean.norm()).numpy() > 0.999

    loads = [line.split() for line in (tmp_path / "loads").read_text().splitlines()]
    workers, nodes, have_pytorch = zip(*loads, strict=True)
    assert len(workers) == len(set(workers)) and len(set(nodes)) == 2
    # The others may finish before the killed worker's successor has started.
    assert len(workers) in (2, 3) and (tmp_path / "killed").read_text() in workers
    assert set(have_pytorch) == {"False"}
