"""Parsing of keyphrase fields into the canonical form: a list of keyphrases, each a list of variants."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from harvest.common.sequences import ensure_list

type Keyphrases = list[list[str]]

_KPTIMES_ID_PATTERN = re.compile(r"(ny|jp)\d{7}")
# Separates keyphrases. The semicolon of an HTML entity, as in "Q&amp;A", does not.
PHRASE_SEPARATOR = re.compile(r"(?<!&amp)(?<!&[lg]t)(?<!&quot);")
# Separates variants. A comma before a space or inside a number is part of the phrase.
_VARIANT_SEPARATOR = re.compile(r",(?! )(?!\d{3}\b)")


def parse_keyphrases(value: Any, record_id: str = "") -> Keyphrases:
    """Parse a list of variant lists, a list of phrases, or a semicolon-separated string.

    Commas in a string separate variants only if `record_id` is a KPTimes id, because no other corpus does so.
    """
    if isinstance(value, str):
        if not _KPTIMES_ID_PATTERN.fullmatch(record_id):
            return [[phrase] for phrase in _split_phrases(value)]
        value = [_VARIANT_SEPARATOR.split(phrase) for phrase in value.split(";")]
    variant_lists = map(ensure_list, ensure_list(value))
    stripped_lists = (
        [text for variant in variants if variant is not None and (text := str(variant).strip())]
        for variants in variant_lists
    )
    return [variants for variants in stripped_lists if variants]


def _split_phrases(text: str) -> list[str]:
    phrases = PHRASE_SEPARATOR.split(text) if "&" in text else text.split(";")
    return list(filter(None, map(str.strip, phrases)))


class References:
    """The reference keyphrases of a batch of documents.

    The lists are flat, because a list per document and keyphrase would slow down garbage collection.
    """

    def __init__(self) -> None:
        self.variants: list[str] = []
        # Per keyphrase.
        self.variant_counts: list[int] = []
        # Per document.
        self.phrase_counts: list[int] = []
        # Per document: whether its keyphrases are already stemmed.
        self.is_stemmed: list[bool] = []

    def add_document(self, value: Any, record_id: str, auxiliary_value: Any, is_stemmed: bool) -> None:
        """Append a document, from the `value` of its keyword field and that of its variants or list field."""
        if isinstance(value, str) and not auxiliary_value and not _KPTIMES_ID_PATTERN.fullmatch(record_id):
            phrases = _split_phrases(value)
            self._append_variants(phrases, [1] * len(phrases), is_stemmed)
            return
        keyphrases = parse_keyphrases(value, record_id)
        keyphrases = refine_keyphrases(keyphrases, auxiliary_value) if auxiliary_value else keyphrases
        self._append_variants(chain.from_iterable(keyphrases), list(map(len, keyphrases)), is_stemmed)

    def _append_variants(self, variants: Iterable[str], variant_counts: list[int], is_stemmed: bool) -> None:
        self.variants += variants
        self.variant_counts += variant_counts
        self.phrase_counts.append(len(variant_counts))
        self.is_stemmed.append(is_stemmed)


def get_auxiliary_fields(keyword_field: str | None) -> list[str]:
    """Return the names of the fields for information that a semicolon-separated string cannot represent."""
    return [f"{keyword_field}_{suffix}" for suffix in ("variants", "list", "stemmed")]


def refine_keyphrases(keyphrases: Keyphrases, auxiliary_value: Any) -> Keyphrases:
    """Return the more detailed keyphrases of an auxiliary field, or `keyphrases` if that field is stale.

    It is stale if the two differ in their semicolon-joined first variants, ignoring whitespace.
    """
    detailed_keyphrases = parse_keyphrases(auxiliary_value)
    primary_text, auxiliary_text = (
        "".join(";".join(variants[0] for variants in phrases).split())
        for phrases in (keyphrases, detailed_keyphrases)
    )
    return detailed_keyphrases if primary_text == auxiliary_text else keyphrases


def parse_boolean(value: Any) -> bool:
    """Parse a boolean from a JSON value or a table cell."""
    return str(value).strip().lower() in ("true", "1", "1.0", "yes")
