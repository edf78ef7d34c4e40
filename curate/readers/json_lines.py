"""Detection and sampling of JSON Lines files. A file is copied only to convert its encoding or newlines."""

import json
from collections.abc import Iterator
from pathlib import Path

from curate.readers.input_files import InputFile
from curate.readers.temp_files import BLOCK_BYTES, write_temp_file
from harvest.common.errors import InputError
from harvest.common.limits import MAX_RECORD_BYTES
from harvest.common.records import Record

SUFFIXES = (".jsonl", ".ndjson", ".jl")
_LINE_CHUNK_CHARACTERS = 1 << 20
_SAMPLE_WINDOW_COUNT = 16
_SAMPLE_WINDOW_BYTES = 1 << 16


def is_json_lines(file: InputFile) -> bool:
    """Return whether `file` has one record per line, based on its first two nonblank lines.

    The suffix alone is unreliable: JSON and JSON Lines files often have each other's suffix.
    """
    with file.open_text() as stream:
        lines = filter(str.strip, iter(lambda: stream.readline(_LINE_CHUNK_CHARACTERS), ""))
        first_line = next(lines, "")
        first_character = first_line.lstrip()[:1]
        # Of a long line, only the last chunk is kept.
        while len(first_line) == _LINE_CHUNK_CHARACTERS and not first_line.endswith("\n"):
            first_line = stream.readline(_LINE_CHUNK_CHARACTERS)
        second_line = next(lines, "")
    if first_line.strip() in ("{", "[") or (
        first_character == "[" and not (first_line.rstrip().endswith("]") and second_line[:1] == "{")
    ):
        return False
    return file.suffix in SUFFIXES or (
        second_line.startswith("{") and not first_line.rstrip().endswith(("[", ",", ":"))
    )


def normalize_encoding(file: InputFile, temp_directory: Path) -> Path:
    """Return the path of `file` if it is UTF-8 with LF or CRLF newlines, else of a converted copy."""
    if file.encoding.startswith("utf-8") and not file.has_cr_newlines:
        return file.path
    with file.open_text() as stream:
        blocks = iter(lambda: stream.read(BLOCK_BYTES), "")
        return write_temp_file((block.encode(errors="surrogateescape") for block in blocks), temp_directory)


def sample_records(file_name: str, path: Path) -> list[Record]:
    """Return records from evenly spaced offsets of `path`, since a concatenated corpus may change fields.

    Invalid lines are skipped. If all sampled lines are invalid, raise an `InputError` that names `file_name`.
    """
    records, first_cause = [], ""
    for line in _sample_lines(path):
        try:
            record = json.loads(line.decode("utf-8-sig", errors="replace"), strict=False)
        except (ValueError, RecursionError) as error:
            first_cause = first_cause or getattr(error, "msg", "too large or too deeply nested")
            continue
        if isinstance(record, dict):
            records.append(record)
        first_cause = first_cause or "not an object"
    if first_cause and not records:
        with path.open("rb") as stream:
            numbered_lines = enumerate(iter(lambda: stream.readline(4096), b""), 1)
            first_line_number = next(line_number for line_number, line in numbered_lines if line.strip())
        raise InputError(
            f"{file_name}:{first_line_number}: not a JSON record ({first_cause}), and all other sampled "
            "lines are invalid too.",
            hint="JSON Lines requires one object of at most 64 MB per line.",
        )
    return records


def _sample_lines(path: Path) -> Iterator[bytes]:
    """Yield the nonblank lines of `_SAMPLE_WINDOW_COUNT` evenly spaced windows and of one at the end."""
    file_size = path.stat().st_size
    with path.open("rb") as stream:
        lines = iter(lambda: stream.readline(MAX_RECORD_BYTES + 1), b"")
        nonblank_lines = (line for line in lines if line.strip(b"\xef\xbb\xbf \t\r\n"))
        offsets = [file_size * index // _SAMPLE_WINDOW_COUNT for index in range(_SAMPLE_WINDOW_COUNT)]
        for offset in sorted([*offsets, max(0, file_size - _SAMPLE_WINDOW_BYTES)]):
            if offset > stream.tell():
                stream.seek(offset)
                next(lines, None)  # Discard the partial line.
            while stream.tell() < offset + _SAMPLE_WINDOW_BYTES and (line := next(nonblank_lines, None)):
                yield line
