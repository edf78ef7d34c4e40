"""Language detection with py3langid. Languages are ISO 639 codes."""

import re
from functools import cache
from typing import Any

lazy from py3langid.langid import MODEL_FILE, LanguageIdentifier

UNDETERMINED_LANGUAGE = "und"
# Shorter texts are often misclassified.
MIN_DETECTION_CHARACTERS = 80
_WINDOW_COUNT, _WINDOW_CHARACTERS = 8, 250


@cache
def _load_model() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE)


@cache
def list_known_languages() -> list[str]:
    return sorted(_load_model().labels)


def detect_language(text: str) -> str:
    """Return the language of `text`, or "und" if it has no letters. A long text is sampled."""
    if len(text) > _WINDOW_COUNT * _WINDOW_CHARACTERS:
        # Evenly spaced windows: a paper may start with a translated abstract and end with foreign references.
        starts = (len(text) * index // _WINDOW_COUNT for index in range(_WINDOW_COUNT))
        text = " ".join(text[start : start + _WINDOW_CHARACTERS] for start in starts)
    return str(_load_model().classify(text)[0]) if any(map(str.isalpha, text)) else UNDETERMINED_LANGUAGE


def parse_language_tag(tag: str) -> str:
    """Return the primary subtag in lower case: `pt` for `pt-BR` or `PT_br`."""
    return re.split("[-_]", tag.strip().lower())[0]
