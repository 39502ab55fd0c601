"""A chat in the terminal with a compiled language model. An empty line starts a new one.

Run it with `./dev run --front-ends python examples/chat.py`.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, TextStreamer

import qtensor as qt


def open_model(name: str, bits: int, folder: Path | None) -> tuple[Any, Any]:
    """Returns the compiled model and its tokenizer. `folder` keeps them for the next time."""
    if folder and folder.exists():
        return qt.transformers.load(folder), AutoTokenizer.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = qt.transformers.compile(AutoModelForCausalLM.from_pretrained(name), weight_bits=bits)
    if folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return model, tokenizer


class Chat:
    """Keeps the cache from turn to turn, so that only what is new has to be run."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer
        self._messages: list[dict[str, str]] = []
        self._cache = DynamicCache()
        self._cached = torch.empty(0, dtype=torch.int64)

    def _rewind(self, ids: torch.Tensor) -> None:
        """An answer that is tokenized again may give other tokens than those that were chosen."""
        length = min(self._cache.get_seq_length(), len(ids) - 1)
        shared = int((self._cached[:length] == ids[:length]).cumprod(0).sum())
        self._cache.crop(shared - self._cache.get_seq_length())

    def answer(self, question: str, most_tokens: int) -> int:
        """Prints the answer as it is written, and returns the number of its tokens."""
        messages = [*self._messages, {"role": "user", "content": question}]
        prompt = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        length = prompt["input_ids"].shape[1]
        if length >= self._model.max_length:
            raise ValueError("this chat is too long for the model; an empty line starts a new one")
        self._rewind(prompt["input_ids"][0])
        (self._cached,) = self._model.generate(
            **prompt,
            cache=self._cache,
            max_new_tokens=min(most_tokens, self._model.max_length - length),
            streamer=TextStreamer(self._tokenizer, skip_prompt=True, skip_special_tokens=True),
        )
        text = self._tokenizer.decode(self._cached[length:], skip_special_tokens=True)
        self._messages = [*messages, {"role": "assistant", "content": text}]
        return len(self._cached) - int(length)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--bits", type=int, choices=range(2, 9), default=8, help="of the weights")
    parser.add_argument("--tokens", type=int, default=256, help="the most in an answer")
    parser.add_argument("--folder", type=Path, help="where the compiled model is saved and loaded")
    options = parser.parse_args()
    try:
        model, tokenizer = open_model(options.model, options.bits, options.folder)
    except (OSError, qt.CompileError, qt.LoadError) as error:
        sys.exit(f"Cannot open the model: {error}")

    chat = Chat(model, tokenizer)
    try:
        while True:
            if not (question := input("> ").strip()):
                chat = Chat(model, tokenizer)
                continue
            start = time.perf_counter()
            try:
                tokens = chat.answer(question, options.tokens)
                print(f"({tokens / (time.perf_counter() - start):.0f} tokens a second)")
            except ValueError as error:
                print(error)
    except (EOFError, KeyboardInterrupt):
        print()


if __name__ == "__main__":
    main()
