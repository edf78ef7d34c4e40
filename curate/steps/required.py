"""The `required` step: a filter for missing or empty fields."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta

from curate.corpus import Corpus
from curate.corpus.actions import Drop
from curate.steps.base import Step
from curate.text.keyphrases import parse_keyphrases


class Required(Step, frozen=True):
    """Drop records in which one of `fields` is missing or empty."""

    fields: Annotated[tuple[str, ...], Meta(min_length=1)]

    def get_required_columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.fields if name != "abstract")

    def decide(self, corpus: Corpus) -> Iterator[Drop]:
        for name in self.fields:
            # Bodies are streamed, because they are too large to load as a column.
            values = (
                (record[name] for record in corpus.records()) if name == "abstract" else corpus.column(name)
            )
            presence_flags = map(_has_keyphrase if name == "keyword" else _is_nonempty, values)
            yield from (
                Drop(row, f"no_{name}") for row, is_present in enumerate(presence_flags) if not is_present
            )


def _is_nonempty(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [], {})


def _has_keyphrase(value: Any) -> bool:
    # The first condition avoids parsing in the common case.
    return (isinstance(value, str) and value[:1].isalnum()) or bool(parse_keyphrases(value))
