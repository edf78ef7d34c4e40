"""The fingerprint file format: the ids, sketches and title hashes of a corpus whose text cannot be shared.

A file is a header line with `MAGIC`, the format version and the SHA-256 of the payload, followed by the
payload: a `_Stored` struct in MessagePack.
"""

import hashlib
import os
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from curate.common.arrays import Array
from curate.common.files import Written, write_file
from curate.corpus import Corpus
from curate.text.sketches import MAX_SKETCH_SIZE, Sketches
from curate.text.titles import Titles
from harvest.common.errors import InputError

MAGIC = b"harvest-curate fingerprint "
# The format includes the hash functions: a change of the tokeniser or the shingles requires a new version.
FORMAT_VERSION = 1
# The dtype of each stored column. All have one value per document, except for "keys".
_COLUMNS = {
    "splits": "i1",
    "words": "<u4",
    "sizes": "u1",  # The key count of each sketch.
    "cuts": "<u4",  # `Sketches.max_hashes`.
    "digests": "<u8",
    "title_hashes": "<u8",
    "title_words": "<u4",
    "generic_titles": "?",
    "keys": "<u4",  # The keys of all sketches, concatenated.
}


class _Stored(msgspec.Struct):
    labels: bytes  # The JSON array `[ids, dates]`, compressed with zlib.
    columns: dict[str, bytes]


@dataclass
class Fingerprint:
    """A loaded fingerprint, with the members of `Corpus` that an audit needs, except for the texts.

    Each array has one value per document.
    """

    # The origin of each document: the fingerprint's path, and the 1-based position in that file.
    file_names: Array
    record_numbers: Array
    ids: Array
    dates: Array
    # The word count, named as in `Corpus`.
    words: Array
    # The index in `SPLITS`, or -1.
    splits: Array
    titles: Titles
    sketches: Sketches

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def digests(self) -> Array:
        return self.sketches.digests

    def get_sketches(self, rows: Array) -> Sketches:
        return self.sketches.take(rows)

    def get_origin(self, row: int) -> tuple[str, int]:
        return self.file_names[row], int(self.record_numbers[row])

    def select(self, rows: Array) -> Fingerprint:
        return Fingerprint(
            self.file_names[rows],
            self.record_numbers[rows],
            self.ids[rows],
            self.dates[rows],
            self.words[rows],
            self.splits[rows],
            self.titles.take(rows),
            self.sketches.take(rows),
        )


def is_fingerprint(corpus: object) -> bool:
    """Return whether `corpus` is the path of a file that starts with `MAGIC`."""
    if not isinstance(corpus, str | os.PathLike) or not (path := Path(corpus).expanduser()).is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def write_fingerprint(corpus: Corpus, splits: Array, path: Path) -> Written:
    """Write the fingerprint of `corpus` to `path`. `splits` has each record's index in `SPLITS`, or -1."""
    sketches = corpus.get_sketches(np.arange(len(corpus)))
    arrays = (
        splits,
        corpus.words,
        sketches.sizes,
        sketches.max_hashes,
        sketches.digests,
        *corpus.titles,
        sketches.flatten()[0],
    )
    columns = {
        name: array.astype(dtype).tobytes()
        for (name, dtype), array in zip(_COLUMNS.items(), arrays, strict=True)
    }
    labels = corpus.ids.tolist(), corpus.dates.tolist()
    payload = msgspec.msgpack.encode(_Stored(zlib.compress(msgspec.json.encode(labels)), columns))
    header = b"%b%d %b\n" % (MAGIC, FORMAT_VERSION, hashlib.sha256(payload).hexdigest().encode())
    return write_file(path, [header, payload])


def read_fingerprint(path: Path) -> Fingerprint:
    """Read the fingerprint at `path`. Raise `InputError` if its format is newer or its checksum is wrong."""
    header, _, payload = path.read_bytes().partition(b"\n")
    version, _, checksum = header.removeprefix(MAGIC).partition(b" ")
    if version.isdigit() and int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer fingerprint format {int(version)}; "
            f"the latest supported format is {FORMAT_VERSION}.",
            "Upgrade harvest-curate.",
        )
    if checksum != hashlib.sha256(payload).hexdigest().encode():
        raise InputError(
            f"{path} is corrupt: its checksum does not match.",
            "Download it again, or recreate it with `curate fingerprint`.",
        )
    stored = msgspec.msgpack.decode(payload, type=_Stored)
    ids, dates = (np.array(labels, object) for labels in msgspec.json.decode(zlib.decompress(stored.labels)))
    (
        splits,
        word_counts,
        sketch_sizes,
        max_hashes,
        digests,
        title_hashes,
        title_word_counts,
        is_generic_title,
        flat_keys,
    ) = (np.frombuffer(stored.columns[name], dtype).copy() for name, dtype in _COLUMNS.items())
    keys = np.zeros((len(ids), MAX_SKETCH_SIZE), np.uint32)
    keys[np.arange(MAX_SKETCH_SIZE) < sketch_sizes[:, None]] = flat_keys
    return Fingerprint(
        np.full(len(ids), str(path), object),
        np.arange(1, len(ids) + 1),
        ids,
        dates,
        word_counts.astype(np.int64),
        splits,
        Titles(title_hashes, title_word_counts.astype(np.int64), is_generic_title),
        Sketches(keys, sketch_sizes, max_hashes, digests),
    )
