"""The time that Whisper takes to transcribe one window of speech, beside CTranslate2's."""

from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor

from bench.case import Cache
from bench.generation import SPEECH_MODEL, contest, ctranslate, ours
from bench.generation.contest import Request
from bench.generation.options import Options
from bench.generation.tables import format_megabytes, print_table
from bench.zoo import data

# The speech holds more tokens than either, so that no engine stops early.
_TOKEN_COUNTS = (8, 64)
_PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")


def report(options: Options) -> None:
    variants: list[ctranslate.CTranslate2 | ours.Ours] = []
    if options.peers:
        variants += ctranslate.list_variants()
    if options.own:
        variants.append(ours.compile_speech_model())
    sizes = {variant.title: format_megabytes(variant.file_bytes) for variant in variants}
    requests, rows = _list_requests(), []
    in_float = ours.Model(AutoModelForSpeechSeq2Seq.from_pretrained(SPEECH_MODEL))
    expected = in_float.generate(requests[-1]).tokens
    for threads in options.threads:
        results = contest.hold(variants, requests, threads, options.rounds)
        for title, scores in results.items():
            times = [f"{score.seconds * 1e3:.0f}" for score in scores]
            agreement = f"{SequenceMatcher(None, expected, scores[-1].tokens).ratio():.0%}"
            settings = "; ".join(dict.fromkeys(score.variant.settings for score in scores))
            rows.append([title, str(threads), sizes[title], *times, agreement, settings])
        if options.peers and options.own:
            pairs = zip(*results.values(), strict=True)
            ratios = [f"{theirs.seconds / own.seconds:.2f}" for theirs, own in pairs]
            rows.append(["CTranslate2 / qtensor", str(threads), "", *ratios, "", ""])
    titles = [request.title for request in requests]
    header = ["", "Threads", "File, MB", *titles, "Tokens shared with float", "Settings"]
    print_table(f"{SPEECH_MODEL}, in ms from features to tokens", header, rows)


def _list_requests() -> list[Request]:
    processor = AutoProcessor.from_pretrained(SPEECH_MODEL)
    spoken = " ".join(data.passages().tests[:2])

    def write(path: Path) -> None:
        audio = data.speak(spoken)
        np.save(path, processor(audio, sampling_rate=data.SAMPLE_RATE).input_features)

    features = Cache("speech", [], [], f"{SPEECH_MODEL} {spoken}").get("features.npy", write)
    prompt = processor.tokenizer.convert_tokens_to_ids(_PROMPT)
    return [Request(f"{n} tokens", prompt, n, features=features) for n in _TOKEN_COUNTS]
