"""Detection of the record keys that store the core fields: id, title, abstract (the text) and keyword."""

import re
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import asdict

from curate.readers.parts import Fields, OptionalFields
from harvest.common.errors import InputError
from harvest.common.records import Record

# The normalized names of each core field, in order of preference.
_CORE_FIELD_SYNONYMS = {
    "id": "id docid documentid identifier articleid paperid uid uuid docno pmid doi",
    "title": "title doctitle documenttitle articletitle papertitle titre headline",
    "abstract": "abstract text body document content contents fulltext article maintext bodytext articletext "
    "articlebody abstracttext documenttext doc passage texte summary description",
    "keyword": "keyword keywords keyphrases keyphrase authorkeywords keyterms tags",
}
_CORE_FIELD_OPTIONS = {
    "id": "--id-field",
    "title": "--title-field",
    "abstract": "--text-field",
    "keyword": "--keyword-field",
}
# The canonical names of the known non-core fields, by normalized name.
_METADATA_FIELDS = {
    name.replace("_", ""): name
    for name in ("date", "url", "source", "categories", "split", "language", "file_name")
}
# An unrecognised field whose mean word count exceeds this is probably the text field.
_MAX_METADATA_WORDS = 50
_MAX_NAMES_IN_MESSAGE = 30


class NoTextFieldError(InputError):
    """A table has neither a text nor a title field. If other tables have one, it is usually ignored."""


def normalize_field_name(name: str) -> str:
    """Return `name` in lower case, without the punctuation and whitespace that vary between corpora."""
    return re.sub(r"[\W_]", "", name).lower()


def match_field_names(
    names: Collection[str], overrides: Fields, nonempty_names: Collection[str] = ()
) -> Fields:
    """Assign one of `names` to each core field that has a match.

    An override is matched exactly, or else case-insensitively. The remaining core fields get an unassigned
    synonym, preferring `nonempty_names`, then the earliest synonym, then the exact canonical name.
    """
    requested_names = {field: name for field, name in asdict(overrides).items() if name is not None}
    matches = {
        field: requested
        if requested in names
        else next((name for name in names if name.lower() == requested.lower()), None)
        for field, requested in requested_names.items()
    }
    for field, synonyms in _CORE_FIELD_SYNONYMS.items():
        if matches.get(field) is None:
            ranks = {synonym: rank for rank, synonym in enumerate(synonyms.split())}
            candidates = [
                name for name in names if normalize_field_name(name) in ranks and name not in matches.values()
            ]
            matches[field] = min(
                candidates,
                key=lambda name: (
                    name not in nonempty_names,
                    ranks[normalize_field_name(name)],
                    name != field,
                ),
                default=None,
            )
    return Fields(**matches)


def find_aliases(sample: Sequence[Record]) -> dict[str, str]:
    """Map each known non-core field that `sample` has only under a variant key, like "Date", to that key."""
    names = dict.fromkeys(name for record in sample for name in record)
    return {
        canonical_name: name
        for name in names
        if (canonical_name := _METADATA_FIELDS.get(normalize_field_name(name)))
        and canonical_name not in names
    }


def has_text_field(fields: Fields) -> bool:
    """Return whether `fields` has an abstract or a title. Bibliographic corpora have only titles."""
    return fields.abstract is not None or fields.title is not None


def detect_fields(file_name: str, sample: Sequence[Record], overrides: Fields) -> Fields:
    """Return the core fields of a file from a `sample` of its records.

    Raises:
        NoTextFieldError: The records have neither a text nor a title field.
        InputError: An override does not exist, or a title is accompanied by an unrecognised long text.
    """
    names = dict.fromkeys(name for record in sample for name in record)
    nonempty_names = {name for record in sample for name, value in record.items() if value or value == 0}
    fields = match_field_names(names, overrides, nonempty_names)
    error_type = InputError if has_text_field(fields) else NoTextFieldError
    for field, name in asdict(overrides).items():
        if (
            name is not None
            and not isinstance(overrides, OptionalFields)
            and name.lower() != (getattr(fields, field) or "").lower()
        ):
            raise error_type(
                f"{file_name}: {_CORE_FIELD_OPTIONS[field]} is {name!r}, but the available fields are "
                f"{_format_names(names)}.",
                hint="Specify one of the available fields.",
            )
    if fields.abstract is None and fields.title and not overrides.title:
        for name in (name for name in names if name not in (fields.title, fields.keyword)):
            word_count = sum(
                len(value.split()) for record in sample if isinstance(value := record.get(name), str)
            )
            if word_count > _MAX_METADATA_WORDS * len(sample):
                raise InputError(
                    f"{file_name}: no text field was detected, but the field {name!r} contains long texts.",
                    hint=f"Specify --text-field {name}, or --title-field {fields.title} to read only titles.",
                )
    if not has_text_field(fields):
        raise NoTextFieldError(
            f"{file_name}: no text field was detected. The available fields are {_format_names(names)}.",
            hint="Specify the text field with --text-field, and the other fields with --id-field, "
            "--title-field and --keyword-field. A table needs a header row.",
        )
    return fields


def _format_names(names: Iterable[str]) -> str:
    quoted_names = [repr(name[:40]) for name in names]
    omitted_count = len(quoted_names) - _MAX_NAMES_IN_MESSAGE
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(quoted_names[:_MAX_NAMES_IN_MESSAGE]) + suffix or "none"
