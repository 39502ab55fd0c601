from collections.abc import Mapping, Sequence

def import_archive(
    archive: bytes,
    name: bytes,
    shapes: Sequence[Sequence[int]],
    names: Sequence[Sequence[str]],
    dynamic: Mapping[str, int],
    result_tree: str | None,
    /,
) -> bytes: ...
