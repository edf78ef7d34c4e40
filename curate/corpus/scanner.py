"""The first pass over a file, in chunks: validate each line, record its byte range, and sketch its text."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from curate.common.arrays import BATCH_BYTES, Array, bound_byte_count, kernel
from curate.common.buffers import get_buffer
from curate.common.simd import VECTOR_WIDTH, count_trailing_zeros, match_byte_range
from curate.corpus.decoder import MalformedRecordError, decode_id
from curate.corpus.lines import File
from curate.text.shingles import Shingles, compute_shingles
from curate.text.sketches import Sketches, compute_sketches
from curate.text.tokens import Texts
from harvest.common.limits import MAX_DEPTH, MAX_RECORD_BYTES

# Each chunk needs much work under the GIL, so fewer and larger chunks are faster.
_CHUNK_BYTES = 2 * BATCH_BYTES
# Runs on the scanning thread or worker with each chunk's shingles, which saves a second pass over the file.
type ChunkFunction = Callable[[Shingles, Sketches], Any]


class ScannedChunk(NamedTuple):
    """The valid records of one chunk. The arrays are (records,) int64."""

    # Including blank and invalid lines.
    line_count: int
    # Zero-based within the chunk.
    line_numbers: Array
    # From the start of the file.
    byte_offsets: Array
    byte_lengths: Array
    # An empty string for a record without an id.
    ids: list[str]
    word_counts: Array
    sketches: Sketches
    # Each requested field's values, as a JSON array.
    columns: dict[str, bytes]
    # The line number within the chunk, and the cause.
    invalid_lines: list[tuple[int, str]]
    # The return value of the `ChunkFunction`, if there is one.
    function_result: Any


def iter_chunk_ranges(file: File) -> Iterator[tuple[int, int]]:
    """Yield byte ranges of about `_CHUNK_BYTES` that cover `file` and end at line boundaries."""
    size_bytes = file.size_bytes
    with file.part.path.open("rb") as stream:
        start = 0
        while start < size_bytes:
            stream.seek(start + _CHUNK_BYTES)
            # Skip to the end of the line, in bounded reads.
            while (fragment := stream.readline(BATCH_BYTES)) and not fragment.endswith(b"\n"):
                pass
            end = min(stream.tell(), size_bytes)
            yield start, end
            start = end


def scan_chunk(
    columns: Sequence[str],
    chunk_function: ChunkFunction | None,
    with_sketches: bool,
    chunk: tuple[File, int, int],
) -> ScannedChunk:
    """Scan `chunk`, which is a file and a byte range. `CorpusLoader` describes the other arguments."""
    file, start, end = chunk
    decoder = file.get_decoder("id", *columns)
    # Only the last line can exceed `MAX_RECORD_BYTES`. Read just enough of it to detect that.
    read_length = min(end - start, _CHUNK_BYTES + MAX_RECORD_BYTES + 2)
    view = file.read_into(get_buffer("chunk", read_length, np.uint8).data, start)
    line_count, spans, max_depth, is_ascii = _find_lines(np.frombuffer(view, np.uint8))
    lines = [view[line_start:line_end] for line_start, line_end in spans[:, 1:].tolist()]
    invalid_lines = []
    # Decode the whole chunk at once, and validate line by line only if that fails or may exceed a limit.
    try:
        if not is_ascii:
            codecs.utf_8_decode(view, "strict", True)
        if read_length > MAX_RECORD_BYTES or max_depth > MAX_DEPTH:
            raise MalformedRecordError
        records = decoder.parse_lines(lines)
        texts = decoder.get_texts(records)
    except MalformedRecordError, ValueError, RecursionError:
        causes = [decoder.find_error(line) for line in lines]
        invalid_lines = [(int(spans[index, 0]), cause) for index, cause in enumerate(causes) if cause]
        spans = spans[np.array([cause is None for cause in causes], np.bool_)]
        records = decoder.parse_lines(
            [view[line_start:line_end] for line_start, line_end in spans[:, 1:].tolist()]
        )
        texts = decoder.get_texts(records)
    line_numbers, line_starts, line_ends = spans.T
    # One JSON array per column is much smaller than the values as Python objects.
    encoded_columns = {name: msgspec.json.encode(decoder.get_column(records, name)) for name in columns}
    ids = _decode_ids(decoder.get_column(records, "id"))
    shingles = compute_shingles(texts if with_sketches else Texts.from_literals([b'""'] * len(ids)))
    sketches = compute_sketches(shingles)
    function_result = chunk_function(shingles, sketches) if chunk_function else None
    return ScannedChunk(
        line_count,
        line_numbers,
        line_starts + start,
        line_ends - line_starts,
        ids,
        shingles.word_counts,
        sketches,
        encoded_columns,
        invalid_lines,
        function_result,
    )


def _decode_ids(raw_ids: list[msgspec.Raw]) -> list[str]:
    try:
        return msgspec.json.decode(msgspec.json.encode(raw_ids), type=list[str])
    except msgspec.ValidationError:  # Not all ids are strings.
        return list(map(decode_id, raw_ids))


@kernel
def _find_lines(data: Array) -> tuple[int, Array, int, bool]:
    """Split a chunk, (bytes,) uint8, into lines.

    Returns:
        line_count: The number of lines, including blank lines.
        spans: (non-blank lines, 3) int64: the zero-based line number, and the start and end byte. A span
            excludes the newline, and any leading whitespace or byte order mark.
        max_depth: An estimate of the deepest JSON nesting, which also counts the brackets in strings.
        is_ascii: Whether all bytes are ASCII.
    """
    line_ends = np.empty(bound_byte_count(data, 10, 10), np.int64)
    line_count = depth = max_depth = 0
    non_ascii_bits = np.uint64(0)
    for vector_start in range(0, len(data), VECTOR_WIDTH):
        # `mask` selects the bytes to inspect: newline (10), { | } (123-125), [ (91) and ] (93). In the last,
        # partial vector, it selects all bytes.
        if vector_start + VECTOR_WIDTH <= len(data):
            non_ascii_bits |= match_byte_range(data, vector_start, 128, 255)
            mask = (
                match_byte_range(data, vector_start, 10, 10)
                | match_byte_range(data, vector_start, 123, 125)
                | match_byte_range(data, vector_start, 91, 91)
            )
            mask |= match_byte_range(data, vector_start, 93, 93)
        else:
            mask = ~np.uint64(0) >> np.uint64(vector_start + VECTOR_WIDTH - len(data))
        while mask:
            offset = vector_start + count_trailing_zeros(mask)
            mask &= mask - np.uint64(1)
            non_ascii_bits |= np.uint64(data[offset] >> 7)
            if data[offset] == ord("\n"):
                line_ends[line_count], depth = offset, 0
                line_count += 1
            elif data[offset] | 32 == ord("{"):  # `| 32` maps [ to { and ] to }.
                depth += 1
                max_depth = max(max_depth, depth)
            elif data[offset] | 32 == ord("}"):
                depth = max(depth - 1, 0)
    if len(data) and data[-1] != 10:
        line_ends[line_count] = len(data)
        line_count += 1
    spans = np.empty((line_count, 3), np.int64)
    span_count = 0
    for line_number in range(line_count):
        start, end = line_ends[line_number - 1] + 1 if line_number else 0, line_ends[line_number]
        # In concatenated files, any line can start with a byte order mark.
        if end - start >= 3 and data[start] == 0xEF and data[start + 1] == 0xBB and data[start + 2] == 0xBF:
            start += 3
        while start < end and (data[start] == 32 or data[start] == 9 or data[start] == 13):
            start += 1
        spans[span_count, 0], spans[span_count, 1], spans[span_count, 2] = line_number, start, end
        span_count += start < end
    return line_count, spans[:span_count], max_depth, non_ascii_bits == 0
