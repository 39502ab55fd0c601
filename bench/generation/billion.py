"""What a Llama of a billion parameters takes to compile and to run."""

from functools import partial
from typing import Any

from bench import memory
from bench.cuda.device.workers import Worker
from bench.generation import gguf_files, ours, seeded, speed
from bench.generation.contest import CONTEXT_LENGTH, Request
from bench.generation.options import Options
from bench.generation.tables import format_megabytes, print_table

_ALLOWANCE = 100e6
_RUN_SECONDS = 600


def report(options: Options) -> None:
    config = seeded.describe_billion()
    title = f"A seeded Llama of {config.num_hidden_layers} layers of {config.hidden_size}"
    compiled = None
    if options.own:
        settings = {"weight_bits": 4, "max_length": CONTEXT_LENGTH}
        load, source = partial(seeded.build, config), config.to_json_string()
        compiled = ours.compile_once("qtensor 4-bit", source, load, settings, seeded)
        _report_costs(title, config, compiled, max(options.threads))
    speed.compare(title, gguf_files.seeded(config) if options.peers else None, compiled, options)


def _report_costs(title: str, config: Any, compiled: ours.Ours, threads: int) -> None:
    request = max(speed.list_requests(), key=lambda request: len(request.prompt))
    with Worker() as worker:
        growth = worker.call(_RUN_SECONDS, _measure_growth, compiled, threads, request)
    cache = _count_cache_bytes(config, len(request.prompt) + request.new_tokens)
    sizes = {
        "Peak in compiling": compiled.cost.peak_bytes,
        "File": compiled.file_bytes,
        "Cache": cache,
        "File + cache + 100": compiled.file_bytes + cache + _ALLOWANCE,
        "Peak growth in loading and generating": growth,
    }
    rows = [["Compiling and saving, s", f"{compiled.cost.seconds:.0f}"]]
    rows += [[f"{name}, MB", format_megabytes(size)] for name, size in sizes.items()]
    print_table(title, ["", compiled.title], rows)


def _count_cache_bytes(config: Any, tokens: int) -> int:
    """Keys have 16 bits and values 8, each with an f32 step for each token and head."""
    heads = config.num_hidden_layers * config.num_key_value_heads
    return int(tokens * heads * (3 * config.head_dim + 8))


def _measure_growth(compiled: ours.Ours, threads: int, request: Request) -> int:
    """The peak of a process that generates, above what it holds once its imports are done."""
    before = memory.resident_bytes()
    compiled.start(threads).generate(request)
    return memory.peak_bytes() - before
