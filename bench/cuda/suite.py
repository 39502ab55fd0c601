"""Records what `check` runs: the execution suite, a small decoder, and the probes."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import qtensor as qt
from bench import SOURCE, BenchError, networks, recipes
from bench.cuda.capture import quantize_network
from bench.cuda.device import cases, workloads
from bench.cuda.recording import Recorder, record

_PROBE_ROWS = 32
_VOCABULARY, _CONTEXT_LENGTH = 200, 160


def record_suite(folder: Path, pytest_arguments: Sequence[str]) -> None:
    """Runs the execution suite, which writes a case for each model that it runs everywhere."""
    shutil.rmtree(folder, ignore_errors=True)
    _record_decoder(folder / cases.DECODER)
    command = [sys.executable, "-m", "pytest", "-n", "auto", "--dist", "load"]
    command += [f"--record-cuda={folder}", "--software-gpu=none", *pytest_arguments]
    if subprocess.run(command, cwd=SOURCE.parent, check=False).returncode:
        raise BenchError("the suite failed on the CPU; --reuse bundles what it recorded")


def _build_decoder() -> Any:
    """The benchmark's 4-bit Llama, but small."""
    from bench.generation import seeded

    config = seeded.describe_billion()
    config.update({"vocab_size": _VOCABULARY, "hidden_size": 256, "intermediate_size": 352})
    config.update({"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2})
    return seeded.build(config)


def _record_decoder(case: Path) -> None:
    """Uses a cache in every way that `generate` does."""
    recipes.activate()
    options: dict[str, Any] = {"max_length": _CONTEXT_LENGTH, "target": "reference"}
    first = record(qt.transformers.compile(_build_decoder(), **options).compiled, case)
    generator = np.random.default_rng(0)

    def feed(instance: Recorder, rows: int, *lengths: int) -> None:
        for length in lengths:
            ids = generator.integers(_VOCABULARY, size=(rows, length))
            instance.decode(*workloads.make_decoder_call(ids, instance.sizes["past"]))

    feed(first, 1, 61, 1, 1, 1, 1, 5, 1)
    second = first.copy()
    first.truncate("past", 30)
    feed(first, 1, 1, 2)
    second.select("batch", [0, 0, 0])
    feed(second, 3, 1, 1)
    second.select("batch", [2, 0])
    feed(second, 2, 1)
    # A bad id leaves the cache as it was.
    with suppress(ValueError):
        first.decode(*workloads.make_decoder_call(np.array([[_VOCABULARY]]), first.sizes["past"]))
    feed(first, 1, 1)
    first.load_state_dict(second.state_dict())
    feed(first, 2, 1)
    first.reset()
    feed(first, 2, 17, 1)


def record_probes(folder: Path) -> None:
    """The network's arena takes a quarter of a megabyte for each row."""
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 256, 3, padding=1), nn.ReLU(), nn.Conv2d(256, 16, 1, stride=4)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 8 * 8, 10)).eval()
    x = torch.randn(_PROBE_ROWS, 3, 32, 32)
    network = quantize_network(networks.Network(workloads.NETWORK_PROBE, "seeded", model, x, x))
    _record_probe(network, x, folder / workloads.NETWORK_PROBE)

    lookup = nn.Sequential(nn.Embedding(_VOCABULARY, 16), nn.Linear(16, 10)).eval()
    ids = torch.randint(_VOCABULARY, (_PROBE_ROWS, 20))
    _record_probe(lookup, ids, folder / workloads.LOOKUP_PROBE)


def _record_probe(model: nn.Module, x: Tensor, case: Path) -> None:
    names, dynamic = [("batch", *[None] * (x.dim() - 1))], {"batch": workloads.PROBE_BOUND}
    record(qt.compile(model, (x,), target="reference", names=names, dynamic=dynamic), case)(x)
