"""Reader for a pandas DataFrame. Rows are numbered from 1, regardless of the index."""

from collections.abc import Iterator

lazy import pandas

from curate.readers.cells import RecordBuilder
from curate.readers.input_files import RowBatch, Table
from curate.readers.parts import Fields

_TABLE_NAME = "DataFrame"
_MAX_BATCH_ROWS = 2000
_TARGET_BATCH_CHARACTERS = 1 << 20
# The row length for sizing a batch is estimated from every n-th row of the previous batch.
_SAMPLE_STRIDE = 16


def read_table(frame: pandas.DataFrame, overrides: Fields) -> Table:
    return Table(_TABLE_NAME, "dataframe", None, _iter_row_batches(frame, overrides))


def _iter_row_batches(frame: pandas.DataFrame, overrides: Fields) -> Iterator[RowBatch]:
    # A named index level is data, as after set_index("id"). An unnamed level only numbers the rows.
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    builder = RecordBuilder(list(frame.columns), overrides)
    start, row_count = 0, 1
    while start < len(frame) and len(frame.columns):
        batch = frame.iloc[start : start + row_count]
        columns = [_to_cells(column) for _, column in batch.items()]
        yield RowBatch(_TABLE_NAME, start + 1, builder.build_records(columns))
        sample_characters = sum(
            len(cell) for column in columns for cell in column[::_SAMPLE_STRIDE] if isinstance(cell, str)
        )
        start += row_count
        target_row_count = _TARGET_BATCH_CHARACTERS * len(batch[::_SAMPLE_STRIDE]) // (sample_characters + 1)
        row_count = max(1, min(8 * row_count, _MAX_BATCH_ROWS, target_row_count))


def _to_cells(column: pandas.Series) -> list[object]:
    """Return the values of `column` as Python objects, with None for missing values."""
    cells: list[object] = column.astype(object).tolist()
    for index in column.isna().to_numpy().nonzero()[0].tolist():
        cells[index] = None
    return cells
