"""Readers that split predictions into one entry per document.

The input is a JSON, JSON Lines, CSV, TSV, Parquet or text file, or an in-memory collection.
"""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

lazy from pyarrow import ArrowException
lazy from pyarrow.parquet import ParquetFile

from curate.readers.compression import decompress_file
from curate.readers.fields import match_field_names, normalize_field_name
from curate.readers.input_files import InputFile
from curate.readers.parts import Fields
from harvest.common.errors import InputError
from harvest.common.limits import MAX_RECORD_BYTES


class NumberLiteral(str):
    """The source text of a JSON number, so that the id 1.10 does not become 1.1."""


_PREDICTION_FIELD_PREFIXES = ("pred", "generated", "extracted", "hypothes", "output")
# NaN is decoded as None, because pandas writes it for a missing value.
_JSON_DECODER = json.JSONDecoder(
    parse_int=NumberLiteral, parse_float=NumberLiteral, parse_constant=lambda _: None
)


class PredictionEntry(NamedTuple):
    """The unparsed predictions for one document.

    Attributes:
        location: The file and line, or equivalent, for error messages.
        value: A record, or only the phrases as a list or string.
        document_id: The key of `value`, if the input is a mapping.
    """

    location: str
    value: Any
    document_id: str | None = None


def find_prediction_fields(names: Iterable[str], nonempty_names: Iterable[str] = ()) -> list[str]:
    """Return the `names` that may contain predictions.

    A keyword field is only a fallback: next to "predictions", "keywords" contains the references.
    """
    names = list(names)
    prefixed_names = [
        name
        for name in names
        if normalize_field_name(name).startswith(_PREDICTION_FIELD_PREFIXES) and "score" not in name.lower()
    ]
    keyword_field = match_field_names(names, Fields(), set(nonempty_names)).keyword
    return prefixed_names or (
        [keyword_field]
        if keyword_field
        else [name for name in names if normalize_field_name(name) in ("phrases", "kps")]
    )


def to_entries(input_name: str, collection: Any) -> list[PredictionEntry]:
    """Return the entries of a mapping by id, a list in gold order, a DataFrame or a Series."""
    if hasattr(collection, "iloc"):
        # A named index contains the ids. So does the index of a Series if its dtype kind is object.
        if hasattr(collection, "columns"):
            frame = collection.reset_index(drop=collection.index.name is None)
            collection = json.loads(frame.to_json(orient="records"))
        else:
            has_id_index = collection.index.name or collection.index.dtype.kind == "O"
            collection = collection.to_dict() if has_id_index else collection.tolist()
    if isinstance(collection, Mapping):
        return [
            PredictionEntry(f"{input_name}, id {key!r}", value, str(key)) for key, value in collection.items()
        ]
    return [
        PredictionEntry(f"{input_name}, item {number}", value) for number, value in enumerate(collection, 1)
    ]


def read_entries(path: Path, temp_directory: Path, prediction_field: str | None) -> Iterator[PredictionEntry]:
    """Yield the entries of the file at `path`, whose format is detected from its suffix and first lines.

    `prediction_field` helps to distinguish a JSON object that is one record from a mapping by id.
    """
    if not path.is_file():
        cause = "is a directory" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}.", "Specify each prediction file, as in DIR/*.jsonl.")
    file = decompress_file(InputFile(path.as_posix(), path), temp_directory)
    if file.suffix == ".parquet":
        yield from _read_parquet_entries(file)
        return
    head_lines = list(islice(((number, line) for number, line in _iter_lines(file) if line.strip()), 2))
    lines, first_line = _iter_lines(file), head_lines[0][1].strip() if head_lines else ""
    if file.suffix in (".csv", ".tsv"):
        # Detect the separator from the header only, because the cells contain many semicolons.
        yield from _read_delimited_entries(file.name, lines, max(",\t;", key=first_line.count))
    elif file.suffix not in (".json", ".jsonl", ".ndjson") and not first_line.startswith(("{", '["', "[]")):
        # Plain text. A blank line is a document without predictions.
        yield from (
            PredictionEntry(f"{path}, line {number}", line.removesuffix("\n")) for number, line in lines
        )
    elif len(head_lines) > 1 and _is_json(first_line):
        # JSON Lines.
        for number, line in lines:
            if not line.isspace():
                yield PredictionEntry(f"{path}, line {number}", _decode_json(path, line.rstrip(), number))
    elif head_lines:
        # A single JSON value: a wrapper such as {"predictions": {...}}, one entry, or a collection.
        root = _decode_json(path, "".join(line for _, line in lines), 1)
        has_prediction_field = isinstance(root, dict) and (
            prediction_field in root or find_prediction_fields(root)
        )
        if (
            has_prediction_field
            and len(root) == 1
            and _is_entry_collection(member := next(iter(root.values())))
        ):
            yield from to_entries(file.name, member)
        elif has_prediction_field or not isinstance(root, dict | list):
            yield PredictionEntry(f"{path}, line {head_lines[0][0]}", root)
        else:
            yield from to_entries(file.name, root)


def _iter_lines(file: InputFile) -> Iterator[tuple[int, str]]:
    """Yield (line number, line). Raise `InputError` for a line with undecodable bytes."""
    with file.open_text() as stream:
        for number, line in enumerate(stream, 1):
            try:
                line.encode()
            except UnicodeEncodeError:
                raise InputError(
                    f"{file.name}, line {number}: invalid UTF-8.",
                    "Save the predictions as JSON Lines, CSV or plain text in UTF-8, or as Parquet.",
                ) from None
            yield number, line


def _read_parquet_entries(file: InputFile) -> Iterator[PredictionEntry]:
    try:
        with file.path.open("rb") as stream:
            rows = (row for batch in ParquetFile(stream).iter_batches(512) for row in batch.to_pylist())
            yield from (
                PredictionEntry(f"{file.name}, row {number}", row) for number, row in enumerate(rows, 1)
            )
    except ArrowException as error:
        raise InputError(
            f"{file.name}: invalid or truncated Parquet ({error}).", "Write the file again."
        ) from None


def _is_entry_collection(value: Any) -> bool:
    """Return whether `value` contains the entries of several documents, not the phrases of one."""
    return isinstance(value, dict) or (
        isinstance(value, list) and all(isinstance(item, dict | list) for item in value)
    )


def _is_json(line: str) -> bool:
    try:
        _JSON_DECODER.decode(line)
    except ValueError, RecursionError:
        return False
    return True


def _decode_json(path: Path, text: str, first_line_number: int) -> Any:
    """Decode `text`, which starts at `first_line_number` of the file at `path`."""
    try:
        return _JSON_DECODER.decode(text.lstrip("\ufeff"))
    except (json.JSONDecodeError, RecursionError) as error:
        line_number = first_line_number + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "nested too deeply")
        raise InputError(
            f"{path}, line {line_number}: invalid JSON ({cause}).", "Fix the file, or write it again."
        ) from None


def _read_delimited_entries(
    file_name: str, lines: Iterable[tuple[int, str]], separator: str
) -> Iterator[PredictionEntry]:
    # A row may contain the full text of a paper in addition to its predictions.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    reader = csv.reader((line for _, line in lines), delimiter=separator, strict=True)
    rows = (row for row in reader if any(map(str.strip, row)))
    try:
        header = [cell.strip() for cell in next(rows, [])]
        for row in rows:
            if any(row[len(header) :]):
                raise csv.Error("the row has more cells than the header")
            yield PredictionEntry(
                f"{file_name}, line {reader.line_num}",
                dict(zip(header, row + [""] * len(header), strict=False)),
            )
    except csv.Error as error:
        raise InputError(
            f"{file_name}, line {reader.line_num}: {error}.", "Enclose the list of phrases in quotes."
        ) from None
