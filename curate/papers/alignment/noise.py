"""Detection of noise: differences that result from typesetting or PDF conversion, not from a revision."""

import re
import unicodedata

from curate.papers.tei import FORMULA_PLACEHOLDER

INVISIBLE_CHARACTERS = "\u00ad\u200b\u200c\u200d\u2060\ufeff\ufffe"
_TYPOGRAPHY_TABLE = str.maketrans(
    dict.fromkeys(INVISIBLE_CHARACTERS, "")
    | dict.fromkeys("‘’‚‛′`´", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("•∙⋅", "·")
)
_INNER_HYPHEN = re.compile(r"(?<=[^\W\d])-\s*(?=\w)")
_LINE_BREAK_HYPHEN = re.compile(r"\w[-‐\u00ad]\s+\w")
# Text that converters detect inconsistently: a display formula, a detached accent, an author-year citation.
_CONVERSION_ARTEFACT = re.compile(
    rf"{re.escape(FORMULA_PLACEHOLDER)}\.?|[ˆˇ]|(?<= )[\u0300-\u036f]"
    rf"|\((?:[A-Z][^()]{{1,200}}[ ,](?:19|20)\d\d[a-z]?)\)"
)


def normalize_typography(text: str) -> str:
    """Return `text` in NFKC, without invisible characters, and with ASCII quotes and dashes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY_TABLE)).translate(_TYPOGRAPHY_TABLE)
    return text.replace("``", '"').replace("''", '"').replace("---", "-").replace("--", "-")


def remove_inner_hyphens(text: str) -> str:
    """Remove the hyphens inside the words of `text`. A minus sign and the dash of a numeric range remain."""
    return _INNER_HYPHEN.sub("", text)


def is_noise(old: str, new: str, is_converted: bool) -> bool:
    """Return whether the texts `old` and `new` differ only in typography.

    Hyphens and spaces inside words are also ignored where they are ambiguous: if the text `is_converted`
    from PDF, or if a word is hyphenated at a line break.
    """
    has_ambiguous_hyphens = is_converted or _LINE_BREAK_HYPHEN.search(old) or _LINE_BREAK_HYPHEN.search(new)
    old, new = normalize_typography(old), normalize_typography(new)
    if not has_ambiguous_hyphens:
        return old.split() == new.split()
    if is_converted:
        old, new = _CONVERSION_ARTEFACT.sub("", old), _CONVERSION_ARTEFACT.sub("", new)
    return any(
        "".join(transform(old).split()) == "".join(transform(new).split())
        for transform in (str, remove_inner_hyphens)
    )
