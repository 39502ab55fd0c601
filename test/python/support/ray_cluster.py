"""A script that embeds a folder's texts on two Ray nodes, and has one worker killed on the way."""

import os
import pickle
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

from examples import embed_parquet

WORKERS, THREADS = 2, 2


def watched(folder, fatal_row):
    class Watched(embed_parquet.Embed):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.node = ray.get_runtime_context().get_node_id()
            with open(folder / "loads", "a") as loads:
                print(os.getpid(), self.node, "torch" in sys.modules, file=loads)

        def __call__(self, batch):
            # Otherwise the first worker to start could take all the rows.
            (folder / f"working-{self.node}").touch()
            deadline = time.monotonic() + 120
            while len(list(folder.glob("working-*"))) < WORKERS:
                assert time.monotonic() < deadline, "only one node has been given rows"
                time.sleep(0.05)
            if fatal_row in batch["id"].to_pylist() and not (folder / "killed").exists():
                (folder / "killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    return Watched


def start_cluster():
    # Even with the dashboard and usage statistics off, this server asks the metadata addresses of
    # three clouds where it is, and reports that the statistics are off. Ray Data does not need it.
    with mock.patch.object(Node, "start_api_server"):
        cluster = Cluster()
        for _ in range(WORKERS):
            # Each has room for one worker, and for a task that reads or writes.
            cluster.add_node(
                node_ip_address="127.0.0.1",
                num_cpus=THREADS + 1,
                resources={"TPU": 0},
                include_dashboard=False,
                include_log_monitor=False,
                no_monitor=True,
            )
    return cluster


def main(folder, fatal_row):
    cluster = start_cluster()
    try:
        ray.init(cluster.address)
        model, tokenizer = pickle.loads((folder / "encoder.pickle").read_bytes())
        rows = ray.data.read_parquet(folder / "texts")
        with mock.patch.multiple(embed_parquet, Embed=watched(folder, fatal_row), BLOCK_ROWS=100):
            embedded = embed_parquet.embed(rows, model, tokenizer, "text", WORKERS, THREADS)
        embedded.write_parquet(folder / "embeddings")
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
