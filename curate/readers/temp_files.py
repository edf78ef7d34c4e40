"""Writers for temporary copies. File names are random, never derived from the input."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import msgspec

from curate.readers.input_files import Row, RowBatch, escape_undecodable_bytes
from curate.readers.limits import NESTING_LIMIT_MESSAGE, SIZE_LIMIT_MESSAGE, ExpansionCounter
from curate.readers.origins import Origins
from curate.readers.parts import InvalidRow
from harvest.common.limits import MAX_RECORD_BYTES

NOT_UTF8_MESSAGE = "the text is not UTF-8; save the file again as UTF-8"
BLOCK_BYTES = 1 << 20


def write_temp_file(
    blocks: Iterable[bytes], temp_directory: Path, expansion_counter: ExpansionCounter | None = None
) -> Path:
    """Write `blocks` to a new file in `temp_directory`, count their bytes, and return the file's path."""
    if not temp_directory.is_dir():
        temp_directory.mkdir(parents=True, exist_ok=True)
    path = temp_directory / f"part-{os.urandom(12).hex()}"
    with path.open("xb", buffering=BLOCK_BYTES // 8) as stream:
        for block in blocks:
            if expansion_counter:
                expansion_counter.add_bytes(len(block))
            stream.write(block)
    return path


def iter_blocks(stream: IO[bytes], block_bytes: int = BLOCK_BYTES) -> Iterator[bytes]:
    return iter(lambda: stream.read(block_bytes), b"")


def write_rows(
    rows: Iterable[Row | RowBatch | InvalidRow],
    temp_directory: Path,
    expansion_counter: ExpansionCounter | None,
) -> tuple[Path, Origins, list[InvalidRow]]:
    """Write `rows` to a temporary JSON Lines file.

    Return its path, the origin of each line, and the rows that were omitted: those that were already
    invalid, cannot be encoded, or exceed `MAX_RECORD_BYTES`.
    """
    origins = Origins()
    invalid_rows: list[InvalidRow] = []
    encoder = msgspec.json.Encoder(enc_hook=_to_builtin, decimal_format="number")

    def encode_batch(batch: RowBatch) -> Iterator[bytes]:
        """Encode `batch` in one call, or record by record if any of them may be invalid."""
        try:
            lines = encoder.encode_lines(batch.records)
        except ValueError, TypeError, RecursionError:
            lines = b""
        if 0 < len(lines) <= MAX_RECORD_BYTES:
            origins.add_lines(escape_undecodable_bytes(batch.file), batch.line, len(batch.records))
            yield lines
        else:
            numbered_records = enumerate(batch.records, batch.line)
            yield from (encode_record(batch.file, line, record) for line, record in numbered_records)

    def encode_record(file_name: str, line: int, record: object) -> bytes:
        """Return the JSON line of `record`, or b"" after adding it to `invalid_rows`."""
        try:
            encoded = record.encode() if isinstance(record, str) else encoder.encode(record)
        except UnicodeEncodeError:
            cause = NOT_UTF8_MESSAGE
        except RecursionError:
            cause = NESTING_LIMIT_MESSAGE
        except (TypeError, ValueError) as error:
            cause = f"a value cannot be written as JSON ({error})"
        else:
            if len(encoded) <= MAX_RECORD_BYTES:
                origins.add_lines(escape_undecodable_bytes(file_name), line)
                return encoded + b"\n"
            cause = SIZE_LIMIT_MESSAGE
            # Count the omitted bytes too, or a small file could repeat an oversized record without bound.
            if expansion_counter:
                expansion_counter.add_bytes(len(encoded))
        invalid_rows.append(InvalidRow(escape_undecodable_bytes(file_name), line, cause))
        return b""

    def encode_rows() -> Iterator[bytes]:
        for row in rows:
            if isinstance(row, Row):
                yield encode_record(row.file, row.line, row.record)
            elif isinstance(row, RowBatch):
                yield from encode_batch(row)
            else:
                file_name, cause = escape_undecodable_bytes(row.file), escape_undecodable_bytes(row.cause)
                invalid_rows.append(InvalidRow(file_name, row.line, cause))

    return write_temp_file(encode_rows(), temp_directory, expansion_counter), origins, invalid_rows


def _to_builtin(value: object) -> object:
    """Convert a NumPy or pandas value, which can occur at any depth of a DataFrame cell, to a JSON type."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    for method_name in ("isoformat", "tolist"):
        if hasattr(value, method_name):
            return getattr(value, method_name)()
    return str(value)
