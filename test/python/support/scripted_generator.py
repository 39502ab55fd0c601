"""An engine for bench/generation that reports given times, and takes none."""

from dataclasses import dataclass

from bench.generation.contest import Generation


@dataclass(frozen=True)
class Scripted:
    title: str
    settings: str
    seconds: float
    decode_seconds: float
    most_tokens: int = 100

    def start(self, threads):
        return self

    def generate(self, request):
        tokens = [0] * min(request.new_tokens, self.most_tokens)
        return Generation(tokens, self.seconds, self.decode_seconds)
