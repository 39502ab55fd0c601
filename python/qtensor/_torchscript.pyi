from collections.abc import Mapping, Sequence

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
) -> bytes: ...
