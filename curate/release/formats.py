"""Conversion between JSON Lines and the export formats: gzip, Zstandard and Parquet."""

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from compression import zstd
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import msgspec
lazy import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile, ParquetWriter

from curate.common.executor import map_in_threads
from curate.common.files import Written, compute_checksum, write_file

ExportFormat = Literal["jsonl", "jsonl.gz", "jsonl.zst", "parquet"]
_CHUNK_BYTES = 8 << 20
# The Parquet metadata key that lists the columns whose values are stored as JSON text.
_JSON_COLUMNS_KEY = b"harvest-curate json columns"


def write_shard(lines: Iterable[bytes], path: Path, column_types: dict[str, Any]) -> Written:
    """Write JSON `lines` in the format that the suffix of `path` selects, and return the checksum."""
    chunks = map(b"".join, batch_lines(lines, _CHUNK_BYTES))
    if path.suffix == ".parquet":
        _write_parquet(chunks, path, column_types)
        return compute_checksum(path)
    # Concatenated gzip members or Zstandard frames are a valid file, so chunks are compressed in parallel.
    compress = {".gz": lambda chunk: gzip.compress(chunk, 5, mtime=0), ".zst": zstd.compress}.get(
        path.suffix, bytes
    )
    return write_file(path, map_in_threads(compress, chunks))


def batch_lines(lines: Iterable[bytes], batch_bytes: float) -> Iterator[Iterator[bytes]]:
    """Group `lines` into consecutive batches of about `batch_bytes`.

    As with `itertools.groupby`, each batch must be consumed before the next one is requested.
    """
    end_offset = 0

    def assign_batch(line: bytes) -> float:
        nonlocal end_offset
        end_offset += len(line)
        return (end_offset - len(line)) // batch_bytes

    return (batch for _, batch in groupby(lines, assign_batch))


def unpack_to_jsonl(path: Path, temp_directory: Path) -> Path:
    """Convert the compressed or Parquet file `path` to a new JSON Lines file in `temp_directory`."""
    with tempfile.NamedTemporaryFile(dir=temp_directory, delete=False) as output_file:
        if path.suffix == ".parquet":
            output_file.writelines(_iter_parquet_lines(path))
        else:
            with (gzip if path.suffix == ".gz" else zstd).open(path, "rb") as stream:
                output_file.writelines(iter(lambda: stream.read(_CHUNK_BYTES), b""))
    return Path(output_file.name)


def to_parquet_types(column_types: dict[str, Any]) -> dict[str, Any]:
    """Return the types that the columns have in Parquet.

    Dates and times stay strings. A column with mixed types at any depth becomes a string of JSON text.
    """

    def replace_date_types(column_type: Any) -> Any:
        if isinstance(column_type, list):
            return list(map(replace_date_types, column_type))
        if isinstance(column_type, dict):
            return {name: replace_date_types(field_type) for name, field_type in column_type.items()}
        return "string" if column_type in ("date", "day", "time") else column_type

    return {
        name: "string" if _has_mixed_types(column_type) else replace_date_types(column_type)
        for name, column_type in column_types.items()
    }


def _has_mixed_types(column_type: Any) -> bool:
    if isinstance(column_type, str):
        return column_type == "json"
    return any(map(_has_mixed_types, column_type.values() if isinstance(column_type, dict) else column_type))


def _write_parquet(chunks: Iterable[bytes], path: Path, column_types: dict[str, Any]) -> None:
    def to_arrow_type(column_type: Any) -> Any:
        if isinstance(column_type, list):
            return pa.list_(to_arrow_type(column_type[0]))
        if isinstance(column_type, dict):
            return pa.struct({name: to_arrow_type(field_type) for name, field_type in column_type.items()})
        return pa.type_for_alias(column_type)

    json_columns = [name for name, column_type in column_types.items() if _has_mixed_types(column_type)]
    schema = pa.schema(
        to_arrow_type(to_parquet_types(column_types)),
        metadata={_JSON_COLUMNS_KEY: msgspec.json.encode(json_columns)},
    )
    # The file is opened here, because Arrow would encode the path as UTF-8 regardless of the locale.
    with path.open("wb") as stream, ParquetWriter(stream, schema, compression="zstd") as writer:
        for chunk in chunks:
            rows = msgspec.json.Decoder().decode_lines(chunk)
            for row in rows if json_columns else ():
                row |= {name: msgspec.json.encode(row[name]).decode() for name in json_columns if name in row}
            writer.write_table(pa.Table.from_pylist(rows, schema))


def _iter_parquet_lines(path: Path) -> Iterator[bytes]:
    """Yield the rows of a Parquet export as JSON lines, without their null fields."""
    with path.open("rb") as stream, ParquetFile(stream, pre_buffer=False) as parquet_file:
        json_columns = msgspec.json.decode(parquet_file.schema_arrow.metadata[_JSON_COLUMNS_KEY])
        for batch in parquet_file.iter_batches(512):
            for row in batch.to_pylist():
                record = {name: value for name, value in row.items() if value is not None}
                json_fields = {name: msgspec.Raw(record[name]) for name in json_columns if name in record}
                yield msgspec.json.encode(record | json_fields) + b"\n"
