"""The base class of tables that are stored as one array per column."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from curate.common.arrays import Array


class ColumnBatch(msgspec.Struct, frozen=True, eq=False):
    """A struct of equally long arrays, one per field. Iteration yields these columns."""

    # The dtype of each column, in field order.
    DTYPES: ClassVar[tuple[type[np.generic], ...]]

    def __iter__(self) -> Iterator[Array]:
        return iter(msgspec.structs.astuple(self))

    def take(self, rows: Array | slice) -> Self:
        """Return the rows that an index array, a boolean mask or a slice selects."""
        return type(self)(*(column[rows] for column in self))

    def replace(self, **columns: Any) -> Self:
        """Return a copy with the given columns. The others are shared."""
        return msgspec.structs.replace(self, **columns)

    @classmethod
    def concatenate(cls, batches: Iterable[Self]) -> Self:
        """Concatenate the rows of zero or more batches, and cast the columns to `DTYPES`."""
        empty_columns = (np.zeros(0, dtype) for dtype in cls.DTYPES)
        columns = zip(empty_columns, *batches, strict=True)
        return cls(*(np.concatenate(arrays, dtype=arrays[0].dtype) for arrays in columns))
