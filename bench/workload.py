"""What to measure, in a form from which every process builds the same case."""

from dataclasses import dataclass

from bench import networks
from bench.case import Case, ConvolutionalCase
from bench.encoder_case import TEXTS, EncoderCase
from bench.encoders import ENCODERS


@dataclass(frozen=True)
class Workload:
    network: str
    batch: int
    text: str | None = None
    """Which of `TEXTS` a text encoder reads."""
    target: str = "cpu"
    bits: int = 7
    equal_bits: bool = False
    recipes: tuple[str, ...] = ()
    seeded: bool = False

    @property
    def title(self) -> str:
        return f"{self.network}, {TEXTS[self.text].title}" if self.text else self.network

    def load(self) -> Case:
        settings = self.batch, self.target, self.bits
        if self.network in ENCODERS:
            text = self.text or "passage"
            return EncoderCase(self.network, *settings, self.equal_bits, self.recipes, text)
        network = networks.load(self.network, pretrained=not self.seeded)
        return ConvolutionalCase(network, *settings, self.equal_bits)
