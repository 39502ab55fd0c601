"""Trains a network on scikit-learn's digits with QAT, and runs it on an emulated microcontroller.

./dev run python -m examples.firmware
"""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import qtensor as qt
from examples import digits
from examples.firmware.boards import BOARDS, BoardError

MAIN = Path(__file__).with_name("main.c")


def write_samples(path: Path, codes: Tensor, labels: Tensor) -> None:
    def spell(values: Tensor) -> str:
        return "{" + ", ".join(map(str, values.flatten().tolist())) + "}"

    images = ",\n".join(map(spell, codes))
    path.write_text(
        f"#define SAMPLE_COUNT {len(labels)}\n"
        f"static const uint8_t kLabels[] = {spell(labels)};\n"
        f"static const digits_input0_t kImages[][DIGITS_INPUT0_COUNT] = {{\n{images}}};\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser("examples.firmware", description=__doc__.partition("\n")[0])
    parser.add_argument("--target", choices=BOARDS, default="mcu:cortex-m4")
    parser.add_argument("--epochs", type=int, default=8, help="in float, and again with QAT")
    parser.add_argument("-o", type=Path, default=Path("build/firmware"), metavar="FOLDER")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    board, folder = BOARDS[options.target], options.o
    if missing := board.find_missing():
        sys.exit(missing)

    # torch.ao warns that it is deprecated.
    warnings.filterwarnings("ignore", module="torch")
    warnings.filterwarnings("ignore", message=r"(?s).*deprecated")
    torch.manual_seed(0)
    images, held_out, labels, answers = digits.load()
    model = digits.Network()
    digits.fit(model, images, labels, options.epochs, rate=3e-3)
    train = partial(digits.fit, images=images, labels=labels, epochs=options.epochs, rate=3e-4)
    int8 = digits.with_eager_mode(model, images, train)
    right = int((digits.predict(int8, held_out) == answers).sum())
    print(f"In PyTorch, {right} of {len(answers)} held-out digits are right.")

    fast = qt.compile(int8, (held_out[:1],), target=options.target, flash=32_768, ram=8_192)
    assert isinstance(fast, qt.Firmware)
    size = fast.footprint
    print(f"Flash: {size.code:,} bytes of code and {size.weights:,} of weights.")
    print(f"RAM: {size.arena:,} bytes of arena and {size.stack:,} of stack.")

    codes = fast.inputs[0].quantize(held_out)
    _, *sources = fast.export(folder, "digits", inputs=[(x[None],) for x in codes[:4]])
    write_samples(folder / "samples.h", codes, answers)
    program = folder / "digits.elf"
    try:
        board.build(program, [MAIN, *sources])
        print(f"\n{program} on QEMU's {board.machine}:\n{board.run(program)}", end="")
    except BoardError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
