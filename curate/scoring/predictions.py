"""Parsing of a system's prediction entries, and their alignment with the rows of the gold corpus."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from math import isnan
from numbers import Number
from pathlib import Path
from typing import IO, Any, NamedTuple

from curate.common.arrays import Array, compute_offsets
from curate.corpus import Corpus
from curate.readers import Fields
from curate.readers.cells import parse_list_cell
from curate.readers.fields import match_field_names
from curate.scoring.gold import index_rows_by_id
from curate.scoring.prediction_files import NumberLiteral, PredictionEntry, find_prediction_fields
from curate.text.keyphrases import (
    PHRASE_SEPARATOR,
    get_auxiliary_fields,
    parse_boolean,
    parse_keyphrases,
    refine_keyphrases,
)
from curate.text.presence import encode_phrases, to_phrase_texts
from curate.text.tokens import Texts
from harvest.common.console import replace_surrogates
from harvest.common.errors import InputError
from harvest.common.logs import get_logger

logger = get_logger(__name__)

# Semicolons, tabs, and the special tokens that generative models write between phrases.
_SEPARATOR_PATTERN = re.compile(
    rf"(?=[;\t<])(?:{PHRASE_SEPARATOR.pattern}|\t|<sep>|<peos>|<eos>|</s>|<null>|<pad>)"
)
# These do not separate phrases, because a phrase may contain them.
_UNSUPPORTED_SEPARATORS = ",|\n"
_FORMAT_HINT = "Provide one list of phrases per document, in rank order, or phrases separated by semicolons."
# The number of leading entries from which the field names are detected.
_SAMPLE_ENTRY_COUNT = 1000


class PhraseSpan(NamedTuple):
    """The byte range of one document's predicted phrases in a spill file, with their metadata."""

    phrase_count: int = 0
    is_stemmed: bool = False
    byte_offset: int = 0
    byte_count: int = 0


class SystemPredictions(NamedTuple):
    """The predictions of one system. The phrases stay on disk, because they can be as large as the corpus.

    Attributes:
        spans: One span per gold row, or None if the system has no entry for the row.
        unknown_ids: The ids of the entries that match no gold document.
        spill_path: The file with all phrases, in the format of `encode_phrases`.
    """

    spans: list[PhraseSpan | None]
    unknown_ids: list[str]
    spill_path: Path

    def read_phrases(self, rows: Array) -> tuple[Texts, Array, list[bool]]:
        """Return the phrases of the gold `rows`, their (rows + 1,) int64 offsets, and each `is_stemmed`."""
        spans = [self.spans[row] or PhraseSpan() for row in rows.tolist()]
        with self.spill_path.open("rb") as spill_file:
            phrases = to_phrase_texts(b"".join(_read_span(spill_file, span) for span in spans))
        return (
            phrases,
            compute_offsets(span.phrase_count for span in spans),
            [span.is_stemmed for span in spans],
        )


def _read_span(spill_file: IO[bytes], span: PhraseSpan) -> bytes:
    spill_file.seek(span.byte_offset)
    return spill_file.read(span.byte_count)


def align_predictions(
    system_name: str,
    entries: Iterable[PredictionEntry],
    gold: Corpus,
    requested_field: str | None,
    is_stemmed: bool,
    temp_directory: Path,
) -> SystemPredictions:
    """Align `entries` with the rows of `gold`: by id if they have ids, else by position.

    Args:
        requested_field: The record field that contains the predictions, or None to detect it.
        is_stemmed: Whether all phrases are already stemmed. A record can also declare this in FIELD_stemmed.
        temp_directory: The directory for the spill file. It must outlive the result.
    """
    with tempfile.NamedTemporaryFile(dir=temp_directory, delete=False) as spill_file:
        spans_by_id, positional_spans = _spill_entries(
            system_name, iter(entries), requested_field, is_stemmed, spill_file
        )
    spill_path = Path(spill_file.name)
    if not spans_by_id:
        return SystemPredictions(_align_by_position(system_name, positional_spans, len(gold)), [], spill_path)
    gold_rows_by_id = index_rows_by_id(gold)
    if gold_rows_by_id.keys().isdisjoint(spans_by_id):
        raise InputError(
            f"{system_name}: no prediction id (such as {next(iter(spans_by_id))!r}) matches a gold id "
            f"(such as {gold.ids[0]!r}).",
            "Check --gold, --split and --id-field.",
        )
    unknown_ids = [document_id for document_id in spans_by_id if document_id not in gold_rows_by_id]
    return SystemPredictions(list(map(spans_by_id.get, gold_rows_by_id)), unknown_ids, spill_path)


def _spill_entries(
    system_name: str,
    entries: Iterator[PredictionEntry],
    requested_field: str | None,
    is_system_stemmed: bool,
    spill_file: IO[bytes],
) -> tuple[dict[str, PhraseSpan], list[PhraseSpan]]:
    """Write the phrases of `entries` to `spill_file`, and return (spans by id, spans without an id).

    One of the two is empty, since either all entries or none must have an id. An id may be repeated only with
    identical predictions.
    """
    if not (sample := list(islice(entries, _SAMPLE_ENTRY_COUNT))):
        raise InputError(f"{system_name} contains no predictions.", "Check that the file is the correct one.")
    id_field, field = _detect_fields(system_name, sample, requested_field)
    auxiliary_fields = get_auxiliary_fields(field)
    spans_by_id: dict[str, PhraseSpan] = {}
    positional_spans: list[PhraseSpan] = []
    first_location_without_id = ""
    string_count, separator_counts = 0, Counter[str]()
    for location, value, entry_id in chain(sample, entries):
        record = value if isinstance(value, Mapping) else {field: value}
        if (
            field not in record
            and not requested_field
            and (alternatives := find_prediction_fields(map(str, record)))
        ):
            raise InputError(
                f"{location}: the record has the field {alternatives[0]!r}, but other records have "
                f"{field!r}.",
                "Use the same field name in all records, or select the field with --prediction-field.",
            )
        variants, phrase_list, stemmed_flag = map(record.get, auxiliary_fields)
        phrases = _parse_phrases(location, cell := record.get(field))
        if isinstance(cell, str) and phrases:
            if variants or phrase_list:
                keyphrases = refine_keyphrases(parse_keyphrases(cell), variants or phrase_list)
                phrases = [keyphrase[0] for keyphrase in keyphrases]
            string_count += 1
            separator_counts.update(
                separator
                for separator in _UNSUPPORTED_SEPARATORS
                if len(phrases) == 1 and separator in phrases[0]
            )
        encoded = _encode_phrases(phrases)
        is_stemmed = is_system_stemmed or (stemmed_flag is not None and parse_boolean(stemmed_flag))
        span = PhraseSpan(len(phrases), is_stemmed, spill_file.tell(), spill_file.write(encoded))
        if not (document_id := entry_id or _format_id(record.get(id_field))):
            first_location_without_id = first_location_without_id or location
            positional_spans.append(span)
        elif (first_span := spans_by_id.setdefault(document_id, span)) is not span:
            if (_read_span(spill_file, first_span), first_span.is_stemmed) != (encoded, is_stemmed):
                raise InputError(
                    f"{location}: the id {document_id!r} already has different predictions.", _FORMAT_HINT
                )
            spill_file.seek(0, os.SEEK_END)
    _check_separators(system_name, separator_counts, string_count)
    if spans_by_id and first_location_without_id:
        raise InputError(
            f"{first_location_without_id}: the record has no id, but other records do.",
            "Add the id of its gold document.",
        )
    return spans_by_id, positional_spans


def _detect_fields(
    system_name: str, sample: list[PredictionEntry], requested_field: str | None
) -> tuple[str | None, str]:
    """Return (id field, prediction field). If `sample` has no records, the latter is a placeholder."""
    records = [entry.value for entry in sample if isinstance(entry.value, Mapping)]
    if not records:
        return None, "predictions"
    names = list(dict.fromkeys(str(key) for record in records for key in record))
    nonempty_names = {
        key for record in records for key, value in record.items() if value is not None and value != ""
    }
    candidates = (
        [requested_field]
        if requested_field in names
        else []
        if requested_field
        else find_prediction_fields(names, nonempty_names)
    )
    if len(candidates) != 1:
        raise InputError(
            f"{system_name}: cannot determine the prediction field. The available fields are "
            f"{', '.join(map(repr, names[:30]))}.",
            "Specify one of them with --prediction-field. A table needs a header row.",
        )
    if not requested_field and len(names) > 2:
        logger.info(f"{system_name}: reading {candidates[0]!r} as the predictions")
    return match_field_names(names, Fields(), nonempty_names).id, candidates[0]


def _format_id(value: Any) -> str:
    """Return `value` as a string: "" for None, and "7" for 7.0."""
    return (
        "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
    )


def _parse_phrases(location: str, value: Any) -> list[str]:
    """Return the stripped, nonempty phrases of a list, array, list literal or delimited string."""
    value = parse_list_cell(value.tolist() if hasattr(value, "tolist") else value)
    if isinstance(value, str):
        value = _SEPARATOR_PATTERN.split(value)
    elif value is None or (isinstance(value, float) and isnan(value)):  # pandas uses NaN for a missing value.
        return []
    if not isinstance(value, list | tuple):
        raise InputError(f"{location}: the predictions are neither a list nor a string.", _FORMAT_HINT)
    try:
        return list(filter(None, map(str.strip, value)))
    except TypeError:  # Not every item is a string.
        return list(filter(None, (_parse_phrase(location, item).strip() for item in value)))


def _parse_phrase(location: str, item: Any) -> str:
    # In a sequence, the phrase is the first non-numeric element. The others are variants or a score.
    if isinstance(item, list | tuple):
        item = min(item, key=lambda element: isinstance(element, Number | NumberLiteral), default=None)
    if not isinstance(item, str | Number | None):
        raise InputError(f"{location}: {str(item)[:60]} is not a phrase.", _FORMAT_HINT)
    return "" if item is None else str(item)


def _encode_phrases(phrases: list[str]) -> bytes:
    try:
        return encode_phrases(phrases)
    except UnicodeEncodeError:  # A lone surrogate, from model output that was truncated within a character.
        return encode_phrases(list(map(replace_surrogates, phrases)))


def _check_separators(system_name: str, separator_counts: Counter[str], string_count: int) -> None:
    """Reject a system that appears to use an unsupported separator.

    Each of its strings would otherwise be scored as one long, incorrect phrase.

    Args:
        separator_counts: For each unsupported separator, the number of strings that contain it and were
            parsed as a single phrase.
        string_count: The number of entries whose predictions are a string with at least one phrase.
    """
    for separator, count in separator_counts.items():
        if 2 * count > string_count:
            raise InputError(
                f"{system_name}: the phrases appear to be separated by {separator!r}, which is not supported "
                "because a phrase may contain it.",
                _FORMAT_HINT,
            )


def _align_by_position(
    system_name: str, spans: list[PhraseSpan], document_count: int
) -> list[PhraseSpan | None]:
    """Drop surplus trailing empty `spans`, such as blank lines, and require one span per document."""
    while len(spans) > document_count and not spans[-1].phrase_count:
        spans.pop()
    if len(spans) != document_count:
        raise InputError(
            f"{system_name} has no ids, and {len(spans):,} lists of predictions for {document_count:,} gold "
            "documents.",
            "Provide one line per document in the order of the gold corpus (empty if it has no predictions), "
            "or JSON Lines with ids.",
        )
    return list(spans)
