"""Transcribes WAV files of any length with a compiled Whisper.

Run it with `./dev run --front-ends python examples/transcribe.py speech.wav`.
"""

import argparse
import sys
import time
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor

import qtensor as qt


def read_sound(path: Path, rate: int) -> NDArray[np.float32]:
    """Returns the samples of a 16-bit file, in one channel and at `rate` a second."""
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2 or not file.getnframes():
            raise wave.Error("it has no 16-bit samples")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        samples = frames.reshape(-1, file.getnchannels()).mean(1) / 2**15
        count = round(len(samples) * rate / file.getframerate())
    # Cutting the spectrum resamples with no aliasing.
    return np.asarray(np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", help="such as en; by default it is detected")
    options = parser.parse_args()
    try:
        processor = AutoProcessor.from_pretrained(options.model)
        model = AutoModelForSpeechSeq2Seq.from_pretrained(options.model)
    except OSError as error:
        sys.exit(f"Cannot open the model: {error}")
    extractor = processor.feature_extractor
    sounds = []
    for path in options.files:
        try:
            sounds.append(read_sound(path, extractor.sampling_rate))
        except (OSError, EOFError, ValueError, wave.Error) as error:
            sys.exit(f"Cannot read {path}: {error}")

    fast = qt.transformers.compile(model)
    for path, sound in zip(options.files, sounds, strict=True):
        start = time.perf_counter()
        # Whisper hears 30 seconds at once, and finds its way through more by timestamps.
        is_long = len(sound) > extractor.n_samples
        features = extractor(
            sound,
            sampling_rate=extractor.sampling_rate,
            truncation=not is_long,
            return_attention_mask=True,
            return_tensors="pt",
        )
        ids = fast.generate(**features, language=options.language, return_timestamps=is_long)
        text = processor.decode(ids[0], skip_special_tokens=True).strip()
        seconds = len(sound) / extractor.sampling_rate
        print(f"{path}, {seconds:.1f} s of sound in {time.perf_counter() - start:.2f} s:\n{text}")


if __name__ == "__main__":
    main()
