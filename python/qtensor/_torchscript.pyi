from collections.abc import Callable, Mapping, Sequence
from typing import Any

def import_archive(
    archive: bytes,
    name: bytes,
    shapes: Sequence[Sequence[int]],
    dtypes: Sequence[str],
    names: Sequence[Sequence[str]],
    dynamic: Mapping[str, int],
    labels: Sequence[str],
    strict: bool,
    input_tree: str | None,
    nest_inputs: bool,
    result_tree: str | None,
    /,
    decompose: Callable[[str, str, list[Any]], str | None] | None = None,
) -> bytes: ...
