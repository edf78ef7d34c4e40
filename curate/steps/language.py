"""The `language` step: language identification and filtering."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from curate.common.validation import validate_choice
from curate.corpus import Corpus
from curate.corpus.actions import Drop, Update
from curate.steps.base import Step
from curate.steps.fields import iter_strings, map_records
from harvest.common.languages import (
    MIN_DETECTION_CHARACTERS,
    detect_language,
    list_known_languages,
    parse_language_tag,
)
from harvest.common.records import Record

# For a shorter title and body, detection is less reliable than the record's `language` field.
_MIN_TITLE_AND_BODY_CHARACTERS = 150


class Language(Step, frozen=True):
    """Set `language` to the detected language. If `keep` is set, drop the records in other languages."""

    keep: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        for code in self.keep or ():
            validate_choice(code, list_known_languages(), "The step language, `keep`")

    def decide(self, corpus: Corpus) -> Iterator[Drop | Update]:
        for row, (language, is_unchanged) in enumerate(
            map_records(_detect_record_language, corpus, "Identifying languages")
        ):
            if self.keep and language not in self.keep:
                yield Drop(row, "other_language", {"language": language})
            elif not is_unchanged:
                yield Update(row, {"language": language})


def _detect_record_language(record: Record) -> tuple[str, bool]:
    """Return the language code of `record`, and whether its `language` field already has that value."""
    body = record["abstract"] or " ".join(iter_strings(record.get("full_text")))
    # The title is often a translation, so it is used only if the body is short.
    language = (
        detect_language(body)
        if len(body) >= MIN_DETECTION_CHARACTERS
        else _detect_short_record_language(record, body)
    )
    return language, record.get("language") == language


def _detect_short_record_language(record: Record, body: str) -> str:
    """Detect the language of the title and `body`. If they are too short, prefer a valid `language` field."""
    text, tag = f"{record['title']} {body}", parse_language_tag(str(record.get("language")))
    return (
        tag
        if len(text) < _MIN_TITLE_AND_BODY_CHARACTERS and tag in list_known_languages()
        else detect_language(text)
    )
