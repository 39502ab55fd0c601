"""Reads texts from a file of lines, a table or JSON."""

import csv
import io
import itertools
import json
import mimetypes
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

# A text, or a pair of them.
type Example = tuple[str, ...]

_USUAL_COLUMNS = "text", "sentence"
_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|"}
_NOT_SPACE = re.compile(r"\S")
_JSON = ".json", ".jsonl", ".ndjson"
# A title and notes may stand above the header.
_MOST_TITLE_ROWS = 20
_OTHER_FORMATS = {
    *(".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".arrow"),
    *(".docx", ".doc", ".odt", ".rtf", ".pdf"),
    *(".zip", ".gz", ".bz2", ".xz", ".zst"),
}


def _decode(path: Path, encoding: str | None) -> str:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"{path} is a {path.suffix} file; save its texts as .txt, .csv or .jsonl")
    if (mimetypes.guess_type(path)[0] or "").startswith("image/"):
        raise ValueError(f"{path} is one image; pass a folder of them")
    contents = path.read_bytes()
    try:
        text = contents.decode(encoding or json.detect_encoding(contents))
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}:{line}: this is not text in {error.encoding}; save it as UTF-8, or name its "
            "encoding, as in --encoding cp1252"
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path}:{line}: this is not text, since it holds a NUL byte")
    return text.removeprefix("\ufeff")


def _find_columns(names: Iterable[str], wanted: Sequence[str]) -> list[str] | None:
    """Returns the names that are wanted, whatever their case and the spaces around them."""
    known = {name.strip().casefold(): name for name in reversed(list(names))}
    for choice in [wanted] if wanted else [[name] for name in _USUAL_COLUMNS]:
        keys = [name.strip().casefold() for name in choice]
        if all(key in known for key in keys):
            return [known[key] for key in keys]
    return None


def _lack_columns(place: str, noun: str, wanted: Sequence[str], names: Iterable[str]) -> ValueError:
    lacking = " and ".join(map(repr, wanted)) or " or ".join(map(repr, _USUAL_COLUMNS))
    found = ", ".join(f"{name[:40]!r}" for name in itertools.islice(names, 12))
    return ValueError(f"{place}: found no {noun} {lacking} among {found}; name one with --column")


def _find_header(path: Path, text: str, wanted: Sequence[str]) -> tuple[str, int]:
    """Returns the delimiter, and the index of the first row that names the columns."""
    found: list[tuple[int, int, int, str]] = []
    widest: list[str] = []
    for delimiter in _DELIMITERS[path.suffix.lower()]:
        lines = itertools.islice(io.StringIO(text, None), _MOST_TITLE_ROWS)
        rows = [next(csv.reader([x], delimiter=delimiter, skipinitialspace=True)) for x in lines]
        for index, row in enumerate(rows):
            if _find_columns(row, wanted):
                found.append((index, -len(row), len(found), delimiter))
        widest = max(widest, next(filter(None, rows), []), key=len)
    if not found:
        raise _lack_columns(str(path), "column", wanted, widest)
    index, *_, delimiter = min(found)
    return delimiter, index


def _read_table(path: Path, text: str, wanted: Sequence[str]) -> Iterator[Example]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    delimiter, start = _find_header(path, text, wanted)
    lines = list(io.StringIO(text, None))[start:]
    options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True, "strict": True}
    if delimiter == "\t":
        # Spreadsheets quote such fields, while scripts write them as they are.
        try:
            for _ in csv.reader(lines, **options):
                pass
        except csv.Error:
            options["quoting"] = csv.QUOTE_NONE
    reader = csv.reader(lines, **options)
    last = start
    try:
        header = next(reader)
        columns = [header.index(name) for name in _find_columns(header, wanted) or ()]
        last += reader.line_num
        for row in reader:
            if any(field.strip() for field in row[len(header) :]):
                raise csv.Error(f"the row has {len(row)} fields, but the header has {len(header)}")
            if row != header:
                yield tuple(row[column] if column < len(row) else "" for column in columns)
            last = start + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{path}:{last + 1}: {error}; put quotes around a text that holds {delimiter!r} or a "
            "quote, and double the quotes within it"
        ) from None


def _parse_json(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Yields each record with its place. They may follow each other, or be items of one array."""
    decoder, end, line = json.JSONDecoder(), 0, 1
    values = []
    while found := _NOT_SPACE.search(text, end):
        start = found.start()
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}:{error.lineno}: this is not JSON: {error.msg}") from None
        values.append((f"{path}:{line}", value))
        line += text.count("\n", start, end)
    if len(values) == 1 and isinstance(items := values[0][1], list):
        values = [(f"{path}, item {index}", own) for index, own in enumerate(items)]
    yield from values


def _read_json(path: Path, text: str, wanted: Sequence[str]) -> Iterator[Example]:
    for place, record in _parse_json(path, text):
        fields = record if isinstance(record, list) and len(record) == 2 else [record]
        if isinstance(record, dict):
            if not (keys := _find_columns(record, wanted)):
                raise _lack_columns(place, "key", wanted, record)
            fields = [record[key] for key in keys]
        for field in fields:
            if field is not None and not isinstance(field, str):
                raise ValueError(f"{place}: a text must be a string, but is {field!r:.60}")
        yield tuple(field or "" for field in fields)


def read_texts(path: Path, columns: Sequence[str], encoding: str | None) -> list[Example]:
    """Returns each distinct text or pair that is not blank, in the order of the file."""
    text, suffix = _decode(path, encoding), path.suffix.lower()
    examples: Iterable[Example]
    if not text.strip():
        examples = []
    elif suffix in _DELIMITERS:
        examples = _read_table(path, text, columns)
    elif suffix in _JSON:
        examples = _read_json(path, text, columns)
    elif columns:
        raise ValueError(f"--column needs a .csv, .tsv or .jsonl file, but {path} is read as lines")
    else:
        examples = ((line,) for line in io.StringIO(text, None))
    stripped = (tuple(field.strip() for field in own) for own in examples)
    distinct = list(dict.fromkeys(filter(all, stripped)))
    if len({len(own) for own in distinct}) > 1:
        raise ValueError(f"{path} has both single texts and pairs")
    return distinct
