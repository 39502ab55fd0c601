"""A language model's tokens a second in prefill and in decode, beside llama.cpp's."""

from collections.abc import Sequence
from pathlib import Path

from bench.generation import LANGUAGE_MODEL, bandwidth, contest, gguf_files, llama, ours, text
from bench.generation.contest import Request, Score, Variant
from bench.generation.options import Options
from bench.generation.tables import format_megabytes, print_table

_DECODED_TOKENS = 64


def list_requests() -> list[Request]:
    ids = text.load_rows().held_out.flatten().tolist()
    return [
        Request("Decode", ids[:16], 1 + _DECODED_TOKENS, decode_only=True),
        Request("Decode after 600", ids[:600], 1 + _DECODED_TOKENS, decode_only=True),
        Request("Prefill of 512", ids[:512], 1),
    ]


def report(options: Options) -> None:
    for bits in options.bits:
        file = gguf_files.pretrained(bits) if options.peers else None
        compiled = ours.compile_language_model(bits) if options.own else None
        compare(f"{LANGUAGE_MODEL} at {bits} bits", file, compiled, options)


def compare(model: str, file: Path | None, compiled: ours.Ours | None, options: Options) -> None:
    """Times llama.cpp on `file` and qtensor on `compiled`, and prints a table of them."""
    variants: list[Variant] = []
    sizes = {}
    if file:
        variants += llama.list_variants(file)
        sizes[variants[0].title] = file.stat().st_size
    if compiled:
        variants.append(compiled)
        sizes[compiled.title] = compiled.file_bytes
    requests, rows, settings = list_requests(), [], []
    for threads in options.threads:
        results = contest.hold(variants, requests, threads, options.rounds)
        for title, scores in results.items():
            rates = _count_rates(requests, scores)
            limit = bandwidth.measure(sizes[title], threads)
            share = f"{rates[0] * sizes[title] / limit:.0%} of {limit / 1e9:.1f} GB/s"
            figures = [f"{rate:.1f}" for rate in rates]
            rows.append([title, str(threads), format_megabytes(sizes[title]), *figures, share])
        if file:
            peer, *_ = results.values()
            settings.append([str(threads), *(score.variant.settings for score in peer)])
        if file and compiled:
            pairs = zip(*results.values(), strict=True)
            ratios = [f"{theirs.seconds / own.seconds:.2f}" for theirs, own in pairs]
            rows.append(["qtensor / llama.cpp", str(threads), "", *ratios, ""])
    titles = [request.title for request in requests]
    header = ["", "Threads", "File, MB", *titles, "Decode's share of the bandwidth"]
    print_table(f"{model}, in tokens a second", header, rows)
    if settings:
        print_table("llama.cpp's fastest settings", ["Threads", *titles], settings)


def _count_rates(requests: Sequence[Request], scores: Sequence[Score]) -> list[float]:
    return [
        (request.new_tokens - 1 if request.decode_only else len(request.prompt)) / score.seconds
        for request, score in zip(requests, scores, strict=True)
    ]
