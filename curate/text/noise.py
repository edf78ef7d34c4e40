"""Dictionary-free heuristics that measure OCR errors and text extraction errors."""

import re

# OCR may split every occurrence of these words, so they are recognised without an intact occurrence.
_FUNCTION_WORDS = frozenset(
    """of the to in is it as at by be on or an we and for with was were which from that this have when
    de la le les des du et en un une est dans pour que qui par sur au il ne se ce
    der die das und zu von mit den im""".split()  # noqa: SIM905
)
_SINGLE_LETTER_WORDS = frozenset("aàiyeoué")
_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_GARBLED_PATTERN = re.compile(
    # Undecodable bytes, glyphs without a Unicode mapping, and UTF-8 decoded as Latin-1.
    r"[\ufffd\ue000-\uf8ff\x00-\x08\x0e-\x1a\x7f-\x9f■□]|\(cid:\d+\)|Ã[\xa0-\xbf]|â€"
    # A symbol or a digit that replaced a letter.
    r"|[a-z][~^|!¬»«£•§¢][a-z]|^[a-z]+[0158][a-z]{2,}[.,]?$|[a-z]{2}[~¬]|^[~¬]+[a-z]{2}"
)
_JOINED_WORDS_PATTERN = re.compile(r"[a-zà-ÿ]{32}")
_SPACED_LETTERS_PATTERN = re.compile(r"(?<!\S)(?:[A-Za-zÀ-ÿ] ){8,}")
# Only ASCII non-letters and general symbols, because many scripts have vowel signs that are not letters.
_SYMBOL_PATTERN = re.compile(r"[!-@\[-`{-~¡-¿\u2010-\u2bff]")
# The minimum denominator, so that a single error does not give a short text a high score.
_MIN_WORD_COUNT = 100


def measure_noise(text: str) -> dict[str, float]:
    """Return four noise measures of `text`.

    `split_words` (words split by a space) and `garbled_words` are fractions of its tokens. `joined_words`
    (long runs of letters without a space) and `symbols` (non-letters) are fractions of its characters.
    """
    tokens = text.split()
    words = [token.rstrip(".,;:") for token in tokens]
    # Most words consist of ASCII letters, and need no regular expression.
    irregular_indices = [index for index, word in enumerate(words) if not (word.isascii() and word.isalpha())]
    word_lengths = list(map(len, words))
    letter_indices = [index for index, length in enumerate(word_lengths) if length == 1]
    spaced_letter_count = joined_character_count = 0
    # Both conditions are cheap prefilters for the regular expressions.
    if any(last - first == 7 for first, last in zip(letter_indices, letter_indices[7:], strict=False)):
        spaced_letter_count = sum(
            len(run.split()) for run in _SPACED_LETTERS_PATTERN.findall(text) if _is_spaced_prose(run)
        )
    if max(word_lengths, default=0) >= 32:
        joined_character_count = sum(map(len, _JOINED_WORDS_PATTERN.findall(text)))
    character_count, token_count = len("".join(tokens)), max(len(tokens), _MIN_WORD_COUNT)
    symbol_count = (
        character_count
        - sum(word_lengths)
        + len(_SYMBOL_PATTERN.findall("".join([words[index] for index in irregular_indices])))
    )
    split_count = max(_count_split_words(text, tokens, words, letter_indices), spaced_letter_count)
    garbled_count = sum(1 for index in irregular_indices if _GARBLED_PATTERN.search(tokens[index]))
    return {
        "split_words": split_count / token_count,
        "garbled_words": garbled_count / token_count,
        "joined_words": joined_character_count / max(len(text), 6 * _MIN_WORD_COUNT),
        "symbols": symbol_count / max(character_count, _MIN_WORD_COUNT),
    }


def _count_split_words(text: str, tokens: list[str], words: list[str], letter_indices: list[int]) -> int:
    """Count the adjacent tokens whose concatenation is a function word or occurs elsewhere in `text`.

    One of the two must be a letter that is not a word, because "a long" and "in to" are not errors.
    `words` are the `tokens` without trailing punctuation, and `letter_indices` locate those of length 1.
    """
    fragment_indices = [index for index in letter_indices if _is_word_fragment(words[index].lower())]
    # A letter that is followed by punctuation can only be the end of a word.
    pair_starts = {index - 1 for index in fragment_indices if index} | {
        index for index in fragment_indices if tokens[index] == words[index]
    }
    pairs = (
        tokens[index].lower() + words[index + 1].lower() for index in pair_starts if index + 1 < len(words)
    )
    candidates = [
        pair for pair in pairs if pair in _FUNCTION_WORDS or (len(pair) > 2 and _WORD_PATTERN.fullmatch(pair))
    ]
    vocabulary = _FUNCTION_WORDS | set(_WORD_PATTERN.findall(text.lower())) if candidates else _FUNCTION_WORDS
    return sum(pair in vocabulary for pair in candidates)


def _is_word_fragment(word: str) -> bool:
    return len(word) == 1 and word not in _SINGLE_LETTER_WORDS


def _is_spaced_prose(run: str) -> bool:
    """Distinguish letter-spaced words from a flattened formula, which has few distinct letters or vowels."""
    letters = run.lower().split()
    return len(set(letters)) >= 6 and sum(map("aeiouyàéè".count, letters)) >= len(letters) / 4
