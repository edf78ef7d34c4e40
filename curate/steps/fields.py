"""Helpers for the steps that process the text fields of each record independently."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from curate.common.arrays import split_into_batches
from curate.common.executor import parallel_map_python
from curate.corpus import Corpus
from harvest.common.progress import track_progress
from harvest.common.records import Record

# These may be absent from all records without being misspelled: `full_text`, for one, needs access rights.
_STANDARD_FIELDS = ("title", "abstract", "keyword", "full_text")


def check_fields(corpus: Corpus, fields: Iterable[str], step_name: str) -> None:
    """Raise `InputError` if one of `fields` is not a standard field and no record has it."""
    for field in fields:
        if field not in _STANDARD_FIELDS:
            corpus.require_field(field, f"The step {step_name}")


def map_records[Result](
    function: Callable[[Record], Result], corpus: Corpus, progress_label: str
) -> Iterator[Result]:
    """Yield the result of `function` for each record, in row order, using all cores or the job's cluster."""
    batches = (corpus.select(batch).encode_records() for batch in split_into_batches(corpus.byte_lengths))
    with track_progress(progress_label, len(corpus)) as progress:
        for results in parallel_map_python(partial(_map_json_lines, function), batches):
            yield from results
            progress.advance(len(results))


def _map_json_lines[Result](function: Callable[[Record], Result], lines: list[bytes]) -> list[Result]:
    return [function(msgspec.json.decode(line)) for line in lines]


def iter_strings(value: Any) -> Iterator[str]:
    """Yield all strings in the JSON `value` recursively, except for object keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_strings(item)
