"""Copy-on-write record updates: updated records are appended to a spill file that replaces their lines."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from curate.common.arrays import BATCH_BYTES
from curate.common.files import to_json
from curate.corpus import Corpus, load_corpus
from curate.corpus.record_formats import CANONICAL_FIELDS
from curate.readers import Part
from curate.steps import Drop, Update
from harvest.common.limits import MAX_RECORD_BYTES

_RAW_FIELDS_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])


@contextmanager
def buffer_updates(
    corpus: Corpus, temp_directory: Path | None
) -> Iterator[Callable[[int, Update], Drop | None]]:
    """Yield `add_update(row, update)`, and apply the added updates to `corpus` on exit.

    `add_update` returns a `Drop` if the updated record would exceed `MAX_RECORD_BYTES` bytes.
    """
    with ExitStack() as stack:
        buffer = _UpdateBuffer(corpus, temp_directory, stack)
        yield buffer.add_update
        buffer.flush()
    buffer.commit()


class _UpdateBuffer:
    """Collects updates, and writes the updated records in batches. `stack` closes the spill file."""

    def __init__(self, corpus: Corpus, temp_directory: Path | None, stack: ExitStack) -> None:
        self._corpus, self._temp_directory, self._stack = corpus, temp_directory, stack
        self._spill_file: IO[bytes] | None = None
        # By row: the JSON object of the fields to set, and the names of the fields to delete.
        self._pending_updates: dict[int, tuple[bytes, tuple[str, ...]]] = {}
        self._pending_bytes = 0
        self._changed_fields: set[str] = set()
        # (rows, 3) int64: the 1-based line number, byte offset and byte length of each row's latest line in
        # the spill file. All three are 0 if the row has none.
        self._line_locations = np.zeros((len(corpus), 3), np.int64)
        self._line_count = 0

    def add_update(self, row: int, update: Update) -> Drop | None:
        if row in self._pending_updates:
            self.flush()
        # Encode immediately, because the step may reuse and mutate its dictionary.
        encoded_fields = to_json(update.fields)
        self._pending_updates[row] = encoded_fields, update.without
        self._pending_bytes += len(encoded_fields) + int(
            self._line_locations[row, 2] or self._corpus.byte_lengths[row]
        )
        self._changed_fields.update(update.fields, update.without)
        # A record near `MAX_RECORD_BYTES` fills a batch, so its drop is returned by the call that added it.
        return self.flush() if self._pending_bytes >= BATCH_BYTES else None

    def flush(self) -> Drop | None:
        """Append the pending records to the spill file.

        Only the last one can exceed `MAX_RECORD_BYTES`. If it does, omit it and return its `Drop`.
        """
        if not self._pending_updates:
            return None
        updates, self._pending_updates, self._pending_bytes = self._pending_updates, {}, 0
        spill_file = self._spill_file = self._spill_file or self._stack.enter_context(
            tempfile.NamedTemporaryFile(dir=self._temp_directory, delete=False)  # noqa: SIM115
        )
        rows = np.fromiter(updates, np.int64)
        batch = self._corpus.select(rows)
        records: list[dict[str, Any]] = batch.format_records()
        # A row that was updated before starts from its latest line in the spill file.
        for index in np.flatnonzero(self._line_locations[rows, 0]):
            _, offset, length = self._line_locations[rows[index]].tolist()
            spill_file.seek(offset)
            records[index] = _RAW_FIELDS_DECODER.decode(spill_file.read(length))
        lines = []
        for record, record_id, (encoded_fields, deleted_fields) in zip(
            records, batch.ids, updates.values(), strict=True
        ):
            for name in deleted_fields:
                record.pop(name, None)
            lines.append(to_json(record | _RAW_FIELDS_DECODER.decode(encoded_fields) | {"id": record_id}))
        oversize_drop = None
        if len(lines[-1]) > MAX_RECORD_BYTES:
            oversize_drop, rows = Drop(int(rows[-1]), "too_large", {"bytes": len(lines.pop())}), rows[:-1]
        lengths = np.fromiter(map(len, lines), np.int64)
        offsets = spill_file.seek(0, os.SEEK_END) + np.cumsum(lengths + 1) - lengths - 1
        line_numbers = np.arange(len(rows)) + self._line_count + 1
        self._line_locations[rows] = np.column_stack((line_numbers, offsets, lengths))
        spill_file.write(b"\n".join([*lines, b""]))
        self._line_count += len(rows)
        return oversize_drop

    def commit(self) -> None:
        """Replace each updated record of the corpus with its latest line in the closed spill file."""
        if self._spill_file and self._line_count:
            spill_path = Path(self._spill_file.name)
            spilled_records = load_corpus(
                [Part("a record that a step updated", spill_path, "update", None, CANONICAL_FIELDS)]
            )
            rows = np.flatnonzero(self._line_locations[:, 0])
            latest_records = spilled_records.select(self._line_locations[rows, 0] - 1)
            self._corpus.replace_records(rows, latest_records, self._changed_fields)
