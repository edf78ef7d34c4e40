"""The input of a reader (`InputFile`) and its output (`Table`, `Row`, `Rows`)."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TextIO

import msgspec

from curate.readers.limits import SIZE_LIMIT_MESSAGE, ExpansionCounter
from curate.readers.parts import InvalidRow
from curate.readers.splits import infer_split
from harvest.common.errors import InputError
from harvest.common.limits import MAX_RECORD_BYTES
from harvest.common.records import Record, Split

COMPRESSION_SUFFIXES = (".gz", ".zst", ".zstd", ".bz2", ".xz")


class InputFile(msgspec.Struct, frozen=True, dict=True):
    """A file of a corpus, which may be an archive member or a decompressed copy.

    Attributes:
        name: The POSIX path by which the user knows the file, such as "corpus.zip/train.csv.gz".
        path: The location of the content: the original file or a temporary copy.
        directory_split: The split inferred from the enclosing directories and archives.
        shared_expansion_counter: If the file was extracted or decompressed from another file, the counter
            that limits its further expansion relative to the outermost file.
    """

    name: str
    path: Path
    directory_split: Split | None = None
    shared_expansion_counter: ExpansionCounter | None = None

    def get_expansion_counter(self) -> ExpansionCounter:
        """Return the shared counter, or a new counter for an outermost file."""
        return self.shared_expansion_counter or ExpansionCounter(self.name, self.path.stat().st_size)

    @property
    def is_original(self) -> bool:
        """Whether `path` is the user's file, not a temporary copy."""
        return self.path.as_posix() == self.name

    @property
    def directory(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def base_name(self) -> str:
        """The last component of `name`, without a compression suffix."""
        base_name = self.name.rpartition("/")[2]
        return base_name.rpartition(".")[0] if base_name.lower().endswith(COMPRESSION_SUFFIXES) else base_name

    @cached_property
    def stem(self) -> str:
        return self.base_name.rpartition(".")[0] or self.base_name

    @cached_property
    def suffix(self) -> str:
        """The lowercase suffix of `base_name`: ".csv" for "train.CSV.gz"."""
        return self.base_name[len(self.stem) :].lower()

    @property
    def inferred_split(self) -> Split | None:
        """The split of a multi-record file: inferred from `stem`, else `directory_split`."""
        return infer_split(self.stem) or self.directory_split

    def read_head(self, size: int = 4096) -> bytes:
        with self.path.open("rb", buffering=0) as stream:
            return stream.read(size)

    @property
    def encoding(self) -> str:
        """UTF-8, unless the first bytes (normally a byte order mark) indicate UTF-16 or UTF-32."""
        return json.detect_encoding(self.read_head(4))

    @property
    def has_cr_newlines(self) -> bool:
        """Whether the first MB contains carriage returns but no line feed, as in classic Mac OS files."""
        head = self.read_head(1 << 20)
        return b"\r" in head and b"\n" not in head

    @contextmanager
    def open_text(self, newline: str | None = None) -> Iterator[TextIO]:
        """Open the file as text. Undecodable bytes become surrogates, so that their row can be reported."""
        with self.path.open(encoding=self.encoding, errors="surrogateescape", newline=newline) as stream:
            try:
                yield stream
            except UnicodeDecodeError as error:
                raise self._make_decoding_error(error) from error

    def read_text(self) -> str:
        """Return the text of a single-document or keyphrase file of at most `MAX_RECORD_BYTES` bytes."""
        if self.path.stat().st_size > MAX_RECORD_BYTES:
            raise InputError(
                f"{self.name}: {SIZE_LIMIT_MESSAGE}.", hint="Check that the file belongs to the corpus."
            )
        with self.open_text() as stream:
            return stream.read()

    def _make_decoding_error(self, error: UnicodeDecodeError) -> InputError:
        return InputError(
            f"{self.name}: the file is corrupt or truncated ({error.encoding}: {error.reason}).",
            hint="Save the file again as UTF-8.",
        )


def escape_undecodable_bytes(text: str) -> str:
    r"""Replace the surrogate escapes in `text`, typically a file name, with \xNN, which JSON can encode."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def iter_bounded_lines(stream: TextIO) -> Iterator[str]:
    """Yield the lines of `stream`, truncated to `MAX_RECORD_BYTES + 1` characters to bound memory.

    The caller detects an oversized line by its length.
    """
    while line := stream.readline(MAX_RECORD_BYTES + 1):
        if len(line) > MAX_RECORD_BYTES and not line.endswith(("\n", "\r")):
            while (remainder := stream.readline(1 << 20)) and not remainder.endswith(("\n", "\r")):
                pass
        yield line


class Row(msgspec.Struct, frozen=True):
    """A record, or its single-line JSON text, with its input file name and 1-based line number."""

    file: str
    line: int
    record: Record | str


class RowBatch(msgspec.Struct, frozen=True):
    """A batch of records numbered consecutively from `line`, which is faster to write than single rows.

    A `msgspec.Raw` record must not contain a newline.
    """

    file: str
    line: int
    records: Sequence[Record | msgspec.Raw]


class Table(msgspec.Struct, frozen=True):
    """Documents that have the same fields and split.

    Attributes:
        rows: The rows, or the path of a file that is already UTF-8 JSON Lines.
        expansion_counter: Limits the size of the converted rows, for layouts that can store a text once and
            reference it many times.
    """

    name: str
    layout: str
    split: Split | None
    rows: Iterable[Row | RowBatch | InvalidRow] | Path
    expansion_counter: ExpansionCounter | None = None
