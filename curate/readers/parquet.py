"""Reader for Parquet files. Batch sizes are derived from the row group metadata to bound memory."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

lazy import pyarrow
lazy from pyarrow.parquet import ParquetFile

from curate.readers.cells import RecordBuilder
from curate.readers.compression import translate_read_errors
from curate.readers.input_files import InputFile, RowBatch, Table
from curate.readers.limits import ExpansionCounter
from curate.readers.parts import Fields

_MAX_BATCH_ROWS = 1024
_TARGET_BATCH_BYTES = 1 << 20
# The limit for the worst case, in which every row of a batch references the longest dictionary entry.
_MAX_BATCH_BYTES = 128 << 20
# A lower bound on the size of a value in JSON, and an upper bound on the size of a dictionary index.
_MIN_VALUE_BYTES = 4


def read_tables(file: InputFile, overrides: Fields) -> Iterator[Table]:
    yield Table(file.name, "parquet", file.inferred_split, _iter_row_batches(file, overrides))


def _iter_row_batches(file: InputFile, overrides: Fields) -> Iterator[RowBatch]:
    # The built-in exceptions are raised for dates and time zones that Python cannot represent.
    error_types = pyarrow.ArrowException, ValueError, OverflowError, KeyError
    with file.path.open("rb") as stream, translate_read_errors(file.name, *error_types):
        # Without `buffer_size`, PyArrow reads an entire row group at once, which may be the entire file.
        parquet_file = ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        builder, row_number = RecordBuilder(parquet_file.schema_arrow.names, overrides), 1
        for batch in _iter_arrow_batches(parquet_file, file.get_expansion_counter()):
            yield RowBatch(file.name, row_number, builder.build_records(map(_to_cells, batch.columns)))
            row_number += batch.num_rows
        if row_number - 1 != parquet_file.metadata.num_rows:
            raise EOFError(f"read {row_number - 1:,} of {parquet_file.metadata.num_rows:,} rows")


def _iter_arrow_batches(parquet_file: Any, expansion_counter: ExpansionCounter) -> Iterator[Any]:
    """Yield the record batches of `parquet_file`, checking its declared sizes against `expansion_counter`."""
    expansion_counter.check_bytes(
        _MIN_VALUE_BYTES * parquet_file.metadata.num_rows * parquet_file.metadata.num_columns
    )
    for group_index in range(parquet_file.num_row_groups):
        row_group = parquet_file.metadata.row_group(group_index)
        expansion_counter.check_bytes(row_group.total_byte_size)
        # Read one row before accessing the column metadata. For a corrupt column, reading raises an
        # exception, whereas `row_group.column` aborts the process.
        batches = parquet_file.iter_batches(1, [group_index], use_threads=False)
        for first_batch in islice(batches, 1):
            chunks = list(map(row_group.column, range(row_group.num_columns)))
            group_bytes = sum(
                max(chunk.total_uncompressed_size, _MIN_VALUE_BYTES * chunk.num_values) for chunk in chunks
            )
            expansion_counter.check_bytes(group_bytes)
            # In the worst case, a dictionary has one entry that fills its entire column chunk.
            max_row_bytes = sum(
                chunk.total_uncompressed_size for chunk in chunks if _is_dictionary_only(chunk)
            )
            batch_rows = min(
                _TARGET_BATCH_BYTES * row_group.num_rows // (group_bytes or 1),
                _MAX_BATCH_BYTES // (max_row_bytes or 1),
            )
            parquet_file.reader.set_batch_size(max(1, min(batch_rows, _MAX_BATCH_ROWS)))
            yield first_batch
            for batch in batches:
                # Slice a large batch, because conversion copies it twice: to Python objects and to JSON.
                slice_rows = max(
                    1, 4 * _TARGET_BATCH_BYTES * len(batch) // (batch.get_total_buffer_size() or 1)
                )
                yield from (batch.slice(start, slice_rows) for start in range(0, len(batch), slice_rows))


def _is_dictionary_only(chunk: Any) -> bool:
    """Return whether all strings of a column `chunk` are dictionary references.

    The stored size of such a chunk does not predict the decoded size of its rows.
    """
    if not (chunk.has_dictionary_page and chunk.physical_type.endswith("BYTE_ARRAY")):
        return False
    data_page_bytes = chunk.total_compressed_size - (chunk.data_page_offset - chunk.dictionary_page_offset)
    return bool(data_page_bytes < _MIN_VALUE_BYTES * chunk.num_values + 1024)


def _to_cells(column: Any) -> Any:
    # Hive and Impala store text as binary columns, without the string annotation.
    if column.type in ("binary", "large_binary"):
        with suppress(ValueError):
            column = column.cast("large_string")
    return column.to_pylist()
