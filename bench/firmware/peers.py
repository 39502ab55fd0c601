"""What the peers take for the networks of MLPerf Tiny. docs/firmware.md has the method."""

# Of the convolutions and dense layers alone, at commit 99f736a, with clang 21 at -O3, under QEMU.
CMSIS_NN_INSTRUCTIONS = {
    "mcu:cortex-m4": {
        "keywords": 8_360_000,
        "images": 28_800_000,
        "wake-words": 26_500_000,
        "anomalies": 674_000,
    },
    "mcu:cortex-m55": {
        "keywords": 1_720_000,
        "images": 4_270_000,
        "wake-words": 6_140_000,
        "anomalies": 60_000,
    },
}

# The bytes of its arena that hold activations, with the input and the result.
TFLITE_MICRO_ACTIVATIONS = {
    "keywords": 16_000,
    "images": 49_152,
    "wake-words": 73_728,
    "anomalies": 768,
}
