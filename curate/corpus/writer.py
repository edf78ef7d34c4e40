"""Parallel encoding of a corpus to a JSON Lines file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from curate.common.arrays import split_into_batches
from curate.common.executor import parallel_map
from curate.common.files import Written, write_file
from curate.corpus.corpus import SPLITS, UNPUBLISHED, Corpus
from curate.corpus.record_formats import RecordFormatter
from harvest.common.progress import track_progress


def write_records(
    corpus: Corpus, path: Path, formatter: RecordFormatter, *, with_splits: bool = False
) -> Written:
    """Write `corpus` to `path`. With `with_splits`, a record's `split` defaults to that of its input file."""

    def iter_chunks() -> Iterator[bytes]:
        with track_progress(f"Writing {path.name}", len(corpus)) as progress:
            shards = map(corpus.detach, split_into_batches(corpus.byte_lengths))
            for record_count, chunk in parallel_map(partial(_encode_shard, formatter, with_splits), shards):
                yield chunk
                progress.advance(record_count)

    return write_file(path, iter_chunks())


def _encode_shard(formatter: RecordFormatter, with_splits: bool, shard: Corpus) -> tuple[int, bytes]:
    """Return the record count and the JSON lines of `shard`."""
    records = shard.format_records(formatter)
    for record, split_index in (
        zip(records, shard.get_file_splits().tolist(), strict=True) if with_splits else ()
    ):
        if split_index != UNPUBLISHED:
            record.setdefault("split", SPLITS[split_index])
    return len(records), b"\n".join([*map(msgspec.json.encode, records), b""])
