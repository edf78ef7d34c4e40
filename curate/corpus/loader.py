"""Loading a corpus: `open_inputs` presents any layout as JSON Lines parts, and `CorpusLoader` scans them."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile, tee
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from curate.common.arrays import Array
from curate.common.executor import parallel_map
from curate.common.spill import SpilledColumn, SpilledMatrix, SpillFile
from curate.corpus.corpus import Corpus, Table
from curate.corpus.lines import File, Lines
from curate.corpus.scanner import ChunkFunction, ScannedChunk, iter_chunk_ranges, scan_chunk
from curate.readers import CorpusInput, Fields, InvalidRow, Part, open_corpus
from curate.text.sketches import MAX_SKETCH_SIZE, Sketches
from harvest.common.errors import InputError
from harvest.common.logs import get_logger
from harvest.common.progress import track_progress
from harvest.common.sequences import ensure_list

logger = get_logger(__name__)

Inputs = CorpusInput | Sequence[CorpusInput]


def open_inputs(inputs: Inputs, temp_directory: Path, fields: Fields | None = None) -> list[Part]:
    """Return the parts of one or several corpora, and log the ignored files and the field mapping.

    Inputs that are not plain JSON Lines are converted into `temp_directory`. `fields` overrides the detected
    field names.
    """
    parts: list[Part] = []
    for corpus_input in ensure_list(inputs):
        corpus = open_corpus(corpus_input, temp_directory, fields or Fields())
        parts += corpus.parts
        if corpus.ignored_files:
            suffix = f" and {len(corpus.ignored_files) - 5} more" if len(corpus.ignored_files) > 5 else ""
            logger.warning(
                f"Ignored, because not part of the corpus: {', '.join(corpus.ignored_files[:5])}{suffix}"
            )
    for part in parts:
        keys = {name: getattr(part.fields, name) for name in Fields.__struct_fields__}
        if mappings := [f"{key!r} as {name}" for name, key in keys.items() if key not in (name, None)]:
            logger.info(f"{part.name}: reading {', '.join(mappings)}")
    return parts


class ChunkResult(NamedTuple):
    """What a `ChunkFunction` returned for one chunk, and the chunk's position in the corpus."""

    value: Any
    first_row: int
    part_index: int


class CorpusLoader:
    """Scans parts once and builds a `Corpus`. Exhaust `scan`, then call `build_corpus`.

    Args:
        parts: The JSON Lines files, in row order.
        columns: Fields to store during the scan. Any other field costs one more pass when it is requested.
        skip_invalid: List invalid lines in `Corpus.invalid_rows` instead of raising `InputError`.
        with_sketches: If false, word counts and sketches stay empty, which halves the time.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        columns: Sequence[str] = (),
        *,
        skip_invalid: bool = False,
        with_sketches: bool = True,
    ) -> None:
        self._files = [File(part) for part in parts]
        self._skip_invalid, self._with_sketches = skip_invalid, with_sketches
        self._invalid_rows = [row for part in parts for row in part.invalid_rows]
        self._check_invalid_rows()
        self._sketch_file, column_file = SpillFile(), SpillFile()
        self._columns = {name: SpilledColumn(column_file) for name in columns}
        # Generated ids omit the common directory, so that they do not depend on where the corpus is.
        levels = zip(*(part.name.split("/")[:-1] for part in parts), strict=False)
        common_levels = takewhile(lambda names: len(set(names)) == 1, levels)
        self._common_directory = "".join(f"{names[0]}/" for names in common_levels)
        self._chunks: list[ScannedChunk] = []
        self._file_indices: list[Array] = []
        self._generated_id_rows: list[int] = []
        self._row_count = 0

    def scan(self, chunk_function: ChunkFunction | None = None) -> Iterator[ChunkResult]:
        """Scan all chunks in parallel, and yield the result of `chunk_function` for each, in row order."""
        files = self._files
        submitted, received = tee(
            (index, *span) for index, file in enumerate(files) for span in iter_chunk_ranges(file)
        )
        scan_function = partial(scan_chunk, list(self._columns), chunk_function, self._with_sketches)
        chunks = parallel_map(scan_function, ((files[index], start, end) for index, start, end in submitted))
        next_line_numbers = [1] * len(files)
        with track_progress("Reading", sum(file.size_bytes for file in files)) as progress:
            for (index, start, end), chunk in zip(received, chunks, strict=True):
                result = ChunkResult(chunk.function_result, self._row_count, index)
                self._add_chunk(chunk, index, next_line_numbers[index])
                next_line_numbers[index] += chunk.line_count
                yield result
                progress.advance(end - start)

    def build_corpus(self) -> Corpus:
        chunks, rows = self._chunks, np.arange(self._row_count)

        def concatenate_field(name: str) -> Array:
            return _concatenate_int64([getattr(chunk, name) for chunk in chunks])

        sketch_columns = (
            np.concatenate([np.zeros(0, dtype), *(getattr(chunk.sketches, name) for chunk in chunks)])
            for name, dtype in zip(Sketches.__struct_fields__[1:], Sketches.DTYPES[1:], strict=True)
        )
        table = Table(
            lines=Lines(
                self._files,
                _concatenate_int64(self._file_indices),
                *map(concatenate_field, ("byte_offsets", "byte_lengths", "line_numbers")),
            ),
            ids=np.array([record_id for chunk in chunks for record_id in chunk.ids], object),
            word_counts=concatenate_field("word_counts"),
            sketches=Sketches(
                SpilledMatrix(self._sketch_file, MAX_SKETCH_SIZE, np.uint32, rows.copy()), *sketch_columns
            ),
            columns=self._columns,
            invalid_rows=self._invalid_rows,
            has_generated_id=np.isin(rows, self._generated_id_rows),
        )
        return Corpus(table, rows)

    def _add_chunk(self, chunk: ScannedChunk, file_index: int, first_line_number: int) -> None:
        file = self._files[file_index]
        self._invalid_rows += [
            InvalidRow(*file.get_origin(first_line_number + line), cause)
            for line, cause in chunk.invalid_lines
        ]
        self._check_invalid_rows()
        chunk.line_numbers[:] += first_line_number
        if not all(chunk.ids):
            self._generated_id_rows += [
                row for row, record_id in enumerate(chunk.ids, self._row_count) if not record_id
            ]
            origins = map(file.get_origin, chunk.line_numbers.tolist())
            chunk.ids[:] = [
                record_id or f"{name.removeprefix(self._common_directory)}:{line}"
                for record_id, (name, line) in zip(chunk.ids, origins, strict=True)
            ]
        self._row_count += len(chunk.ids)
        self._sketch_file.append(chunk.sketches.keys)
        for name, json_array in chunk.columns.items():
            self._columns[name].append_chunk(json_array, len(chunk.ids))
        self._chunks.append(
            chunk._replace(sketches=chunk.sketches.replace(keys=None), columns={}, function_result=None)
        )
        self._file_indices.append(np.full(len(chunk.ids), file_index))

    def _check_invalid_rows(self) -> None:
        if self._invalid_rows and not self._skip_invalid:
            raise _make_invalid_row_error(self._invalid_rows[0])


def load_corpus(
    parts: Sequence[Part],
    *,
    columns: Sequence[str] = (),
    skip_invalid: bool = False,
    with_sketches: bool = True,
) -> Corpus:
    """Scan `parts` and return their records. The arguments are those of `CorpusLoader`."""
    loader = CorpusLoader(parts, columns, skip_invalid=skip_invalid, with_sketches=with_sketches)
    deque(loader.scan(), maxlen=0)
    return loader.build_corpus()


def load_nonempty_corpus(parts: Sequence[Part], **options: Any) -> Corpus:
    """Like `load_corpus`, but raise `InputError` if there is no valid record."""
    corpus = load_corpus(parts, **options)
    if not len(corpus):
        names = ", ".join(part.name for part in parts)
        cause = (
            f" First error: {_make_invalid_row_error(corpus.invalid_rows[0]).message}"
            if corpus.invalid_rows
            else ""
        )
        raise InputError(
            f"{names}: there is no valid record.{cause}", "Check that the input path is correct."
        )
    return corpus


def _make_invalid_row_error(row: InvalidRow) -> InputError:
    return InputError(
        f"{row.file}, line {row.line}: {row.cause.rstrip('.')}.", "Fix the line, or skip it with --skip-bad."
    )


def format_invalid_row(row: InvalidRow) -> dict[str, Any]:
    """Return the entry of a skipped invalid line in the list of removed records."""
    return {"id": f"{row.file}:{row.line}", "step": "read", "reason": "damaged"} | msgspec.structs.asdict(row)


def _concatenate_int64(arrays: list[Array]) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *arrays])
