"""Dictionary matching of terminology in a text, ignoring case, accents and plural endings in s."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_UNSPACED_RANGES = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Punctuation is a token, so that no match spans it. Hyphens and apostrophes are treated as spaces.
_TOKEN_PATTERN = re.compile(rf"[{_UNSPACED_RANGES}]|[^\W_{_UNSPACED_RANGES}]+(?:\+\+|#)?|[.,;:!?]")
# Combining accents, and a soft hyphen with the whitespace after it.
_IGNORED_PATTERN = re.compile("[\u0300-\u036f]|\xad\\s*")


class Term(NamedTuple):
    name: str
    variants: tuple[str, ...]
    groups: tuple[str, ...]


def _split_tokens(text: str) -> list[str]:
    return _TOKEN_PATTERN.findall(_IGNORED_PATTERN.sub("", unicodedata.normalize("NFKD", text)))


@lru_cache(maxsize=1 << 16)
def _normalize_token(token: str) -> str:
    """Case-fold `token` and, if it has more than 3 characters, remove a final s."""
    folded = token.casefold()
    return folded.removesuffix("s") if len(folded) > 3 else folded


class TermMatcher:
    """Finds the terms whose name or any variant occurs in a text as a token sequence."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self._terms_by_words = defaultdict[tuple[str, ...], set[Term]](set)
        self._lengths_by_first_word = defaultdict[str, set[int]](set)
        # Acronyms such as "SMT" or "WHO" are case-sensitive, because in lowercase they may be other words.
        self._terms_by_acronym = defaultdict[str, set[Term]](set)
        for term in terms:
            for tokens in filter(None, map(_split_tokens, (term.name, *term.variants))):
                if len(tokens) == 1 and tokens[0].isupper() and len(tokens[0]) <= 5:
                    for acronym in tokens[0], f"{tokens[0]}s":
                        self._terms_by_acronym[acronym].add(term)
                else:
                    words = tuple(map(_normalize_token, tokens))
                    self._terms_by_words[words].add(term)
                    self._lengths_by_first_word[words[0]].add(len(words))

    def find_terms(self, text: str) -> set[Term]:
        tokens = _split_tokens(text)
        words = list(map(_normalize_token, tokens))
        terms = {
            term for token in self._terms_by_acronym.keys() & tokens for term in self._terms_by_acronym[token]
        }
        for start, word in enumerate(words):
            for length in self._lengths_by_first_word.get(word, ()):
                terms.update(self._terms_by_words.get(tuple(words[start : start + length]), ()))
        return terms
