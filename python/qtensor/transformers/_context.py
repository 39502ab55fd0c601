"""The tokens that a compiled decoder has seen, and how more of them are run."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._model import CompiledModel
from ._layout import Layout, name_steps

Integers = NDArray[np.int64]
Floats = NDArray[np.float32]


class Context:
    """An instance of the program, whose states hold the keys and values of `length` positions."""

    def __init__(self, program: CompiledModel, layout: Layout) -> None:
        self.program, self.layout = program, layout
        self._instance: Any = program.instance()

    def __deepcopy__(self, memo: object) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _instance=self._instance.copy())
        return twin

    def reset(self) -> None:
        self._instance.reset()

    def truncate(self, length: int) -> None:
        if length <= 0:
            self.reset()
        elif length < self.length:
            self._instance.truncate("past", length)

    @contextlib.contextmanager
    def undoing_on_error(self) -> Iterator[None]:
        """An error or an interrupt takes away the positions that have been added within."""
        length = self.length
        try:
            yield
        except BaseException:
            self.truncate(length)
            raise

    @property
    def length(self) -> int:
        return int(self._instance.sizes["past"])

    @property
    def rows(self) -> int:
        return int(self._instance.sizes["batch"])

    def select(self, rows: list[int]) -> None:
        """Keeps these rows, in this order. A row may be taken several times."""
        if self.length:
            self._check_rows(len(rows))
            self._instance.select("batch", rows)

    def read(self, name: str) -> Floats:
        """Returns a copy of the keys or the values of a layer."""
        states = self._instance.state_dict(name, name_steps(name))
        values: Floats = states[name] * states[name_steps(name)]
        return values

    def _check_rows(self, rows: int) -> None:
        if rows > self.layout.max_batch:
            raise ValueError(
                f"the batch has {rows} rows, with all its beams, but the model was compiled with "
                f"max_batch={self.layout.max_batch}"
            )

    def _check_length(self, what: str, length: int) -> None:
        if length > self.layout.max_length:
            raise ValueError(
                f"{what} needs {length} positions, but the model was compiled with "
                f"max_length={self.layout.max_length}"
            )

    def _list_mask(self, source: NDArray[Any], mask: Integers | None) -> list[Integers]:
        if not self.layout.takes_source_mask:
            return []
        ones = np.ones((len(source), self.layout.source_frames or source.shape[1]), np.int64)
        if mask is not None and mask.shape != ones.shape:
            raise ValueError(
                f"the encoder's attention mask must have the shape {ones.shape}, but has "
                f"{mask.shape}"
            )
        return [ones if mask is None else mask]

    def encode(self, source: NDArray[Any], mask: Integers | None) -> Floats:
        self._check_rows(len(source))
        if source.dtype == np.int64:
            self._check_length("the encoder's input", source.shape[-1])
        encoded: Floats = self._instance.encode(source, *self._list_mask(source, mask))
        return encoded

    def attend(self, encoded: Floats, mask: Integers | None) -> None:
        self._check_rows(len(encoded))
        self._instance.attend(encoded, *self._list_mask(encoded, mask))

    def decode(
        self, ids: Integers, mask: Integers | None, positions: Integers | None, kept: Integers
    ) -> Floats:
        """Appends `ids`, and returns the logits of the ascending `kept`."""
        (rows, length), past = ids.shape, self.length
        total = past + length
        self._check_rows(rows)
        self._check_length("the context", total)
        if past and rows != self.rows:
            raise ValueError(
                f"the batch has {rows} rows, with all its beams, but the cache has {self.rows}; "
                "its batch_repeat_interleave and batch_select_indices change that"
            )
        if mask is None:
            mask = np.ones((rows, total), np.int64)
        elif mask.ndim != 2 or len(mask) != rows or mask.shape[1] < total:
            raise ValueError(
                f"the attention mask must have the shape {(rows, total)}, which covers the cache "
                f"and the new tokens, but has {mask.shape}"
            )
        else:
            mask = mask[:, :total]
        if positions is None and self.layout.positions_skip_padding:
            positions = ((mask.cumsum(1) - 1) * mask)[:, past:]
        elif positions is None:
            positions = np.arange(past, total)[None]
        elif positions.shape not in (ids.shape, (1, length)):
            raise ValueError(
                f"the positions must have the shape {ids.shape} of the new tokens, but have "
                f"{positions.shape}"
            )
        if len(positions) != rows:
            positions = np.broadcast_to(positions, ids.shape)
        decode = self._decode_chunk if length <= self.layout.chunk else self._decode_chunks
        return decode(ids, mask, positions, kept)

    def make_appender(self) -> Callable[[int], Floats]:
        """Returns a quick `decode` of one token, for a single row with no padding."""
        decode, mask = self._instance.decode, np.ones((1, self.layout.max_length), np.int64)
        (ids, positions, kept), counter = np.zeros((3, 1, 1), np.int64), count(self.length)

        def append(token: int) -> Floats:
            past = next(counter)
            self._check_length("the context", past + 1)
            ids[0, 0], positions[0, 0] = token, past
            logits: Floats = decode(ids, mask[:, : past + 1], positions, kept)[0]
            return logits

        return append

    def _decode_chunk(
        self, ids: Integers, mask: Integers, positions: Integers, kept: Integers
    ) -> Floats:
        logits: Floats = self._instance.decode(ids, mask, positions, kept[None].repeat(len(ids), 0))
        return logits

    def _decode_chunks(
        self, ids: Integers, mask: Integers, positions: Integers, kept: Integers
    ) -> Floats:
        for start in range(0, ids.shape[1], self.layout.chunk):
            chunk = slice(start, start + self.layout.chunk)
            own = slice(*kept.searchsorted([chunk.start, chunk.stop]))
            part = self._decode_chunk(ids[:, chunk], mask, positions[:, chunk], kept[own] - start)
            if start == 0:
                logits = np.empty((len(ids), len(kept), part.shape[2]), np.float32)
            logits[:, own] = part
        return logits
