"""Tokenisation with character offsets, coarse word classes, and keys that are robust to PDF conversion."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from curate.papers.alignment.noise import INVISIBLE_CHARACTERS, normalize_typography, remove_inner_hyphens
from curate.text.normalization import UNSPACED_SCRIPTS

# The repetition limits bound the token length, and with it the cost of comparing two tokens.
_LETTERS = rf"(?:(?!{UNSPACED_SCRIPTS.pattern})[\w\u0300-\u036f\u0900-\u0963{INVISIBLE_CHARACTERS}]){{1,60}}"
# Punctuation inside a token. A hyphen before white space is a hyphenated line break.
_CONNECTOR = r"(?:(?<=[^\W\d])[-‐\u00ad]\s+(?=[^\W\d])|[-‐‑–'’./+]|(?<=\d)[,:](?=\d))"
# A full stop that does not end the sentence is part of an abbreviation.
_TOKEN = re.compile(
    rf"\[[A-Z]{{3,20}}\]|(?:(?<![^\s(\]])[-−])?{_LETTERS}(?:{_CONNECTOR}{_LETTERS}){{0,9}}"
    rf"(?:\.(?=\W*\w)(?!\.))?|-{{1,3}}|''|``|\S"
)

# English function words, by the name of their `TokenClass`.
_FUNCTION_WORDS = {
    "ARTICLE": "a an the",
    "PREPOSITION": "about above across after against along among around as at before behind below between "
    "beyond by during for from in inside into of off on onto out over per through to toward towards under "
    "up upon via with within without",
    "AUXILIARY": "am is are was were be been being has have had having do does did can cannot could may "
    "might must shall should will would",
    "PRONOUN": "i me my we us our you your he him his she her it its they them their this these that those "
    "which who whom whose what there",
    "CONJUNCTION": "and or but nor so yet if because although though while whereas since unless when where "
    "whether than",
}


class TokenClass(IntEnum):
    """The values are inputs of the fitted models. Classes from `ABBREVIATION` upwards are content words."""

    # The position before the first token or after the last token.
    BOUNDARY = 0
    SENTENCE_END = 1
    CLAUSE_SEPARATOR = 2
    OPENING_BRACKET = 3
    CLOSING_BRACKET = 4
    SYMBOL = 5
    PLACEHOLDER = 6
    NUMBER = 7
    ARTICLE = 8
    PREPOSITION = 9
    AUXILIARY = 10
    PRONOUN = 11
    CONJUNCTION = 12
    ABBREVIATION = 13
    ADVERB = 14
    NAME = 15
    WORD = 16


_CLASS_BY_KEY = (
    {word: TokenClass[class_name] for class_name, words in _FUNCTION_WORDS.items() for word in words.split()}
    | dict.fromkeys(".!?", TokenClass.SENTENCE_END)
    | dict.fromkeys(",;:", TokenClass.CLAUSE_SEPARATOR)
    | dict.fromkeys("([{", TokenClass.OPENING_BRACKET)
    | dict.fromkeys(")]}", TokenClass.CLOSING_BRACKET)
)


class TokenSequence(NamedTuple):
    """The tokens of one or more sentences, as parallel lists."""

    text: str
    # Half-open character offsets into `text`.
    spans: list[tuple[int, int]]
    # The tokens with normalised typography.
    forms: list[str]
    # The forms, case-folded and without inner hyphens. The diff compares these.
    keys: list[str]
    classes: list[TokenClass]
    # The index of each sentence's first token.
    sentence_starts: set[int]

    @classmethod
    def from_sentences(cls, sentences: Sequence[str]) -> TokenSequence:
        tokens = cls(" ".join(sentences), [], [], [], [], set())
        offset = 0
        for sentence in sentences:
            tokens.sentence_starts.add(len(tokens.keys))
            for match in _TOKEN.finditer(tokens.text, offset, offset + len(sentence)):
                form, key, token_class = _analyze_token(match[0])
                if form:
                    tokens.spans.append(match.span())
                    tokens.forms.append(form)
                    tokens.keys.append(key)
                    tokens.classes.append(token_class)
            offset += len(sentence) + 1
        return tokens

    def get_text(self, token_slice: slice) -> str:
        return self.text[slice(*self.get_character_span(token_slice))]

    def get_character_span(self, token_slice: slice) -> tuple[int, int]:
        """Return the offsets of `token_slice` in `text`. An empty slice is located before its start token."""
        start, end = token_slice.start, token_slice.stop
        if start < end:
            return self.spans[start][0], self.spans[end - 1][1]
        offset = self.spans[start][0] if start < len(self.spans) else len(self.text)
        return offset, offset


@lru_cache(maxsize=1 << 16)
def _analyze_token(token: str) -> tuple[str, str, TokenClass]:
    """Return the form, the key and the class of `token`."""
    form = normalize_typography(token)
    key = remove_inner_hyphens(form).casefold()
    return form, key, _CLASS_BY_KEY.get(key) or _classify_by_shape(form)


def _classify_by_shape(form: str) -> TokenClass:
    if form.startswith("["):
        return TokenClass.PLACEHOLDER
    if not any(map(str.isalnum, form)):
        return TokenClass.SYMBOL
    if any(map(str.isdigit, form)):
        return TokenClass.NUMBER
    if form.endswith("."):
        return TokenClass.ABBREVIATION
    if form.endswith("ly"):
        return TokenClass.ADVERB
    return TokenClass.WORD if form.islower() else TokenClass.NAME
