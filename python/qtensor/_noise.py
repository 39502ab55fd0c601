"""Drops what torchao logs when it is imported, as it is by `transformers` if it is installed.

Those lines are about GPU kernels and PyTorch's deprecations, and a user can do nothing about them.
"""

import logging

_NOISE = {
    "torchao": "Failed to load",
    "torch.utils._pytree": "is an Enum subclass and is now natively supported",
}


def _is_wanted(record: logging.LogRecord) -> bool:
    return _NOISE[record.name] not in str(record.msg)


def filter_noise() -> None:
    for name in _NOISE:
        logging.getLogger(name).addFilter(_is_wanted)
