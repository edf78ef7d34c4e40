"""Tests of the tokeniser against reference implementations in pure Python."""

import itertools
import json
import re
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from curate.text.normalization import (
    CODE_POINT_COUNT,
    MAX_EXPANSION_FACTOR,
    get_folding_table,
    get_lowercase_table,
)
from curate.text.tokens import Texts, tokenise
from tests.curate.strategies import quick_settings


def extract_words(texts, table):
    """Return the words of each text, and assert that hashes are equal exactly where words are."""
    tokens = tokenise(texts, table)
    words = [tokens.normalized.data[start:end].tobytes().decode() for start, end in tokens.spans]
    assert (
        len(set(zip(words, tokens.hashes.tolist(), strict=True)))
        == len(set(words))
        == len(set(tokens.hashes))
    )
    return [words[start:end] for start, end in itertools.pairwise(tokens.offsets)]


@quick_settings
@given(st.lists(st.text('abXYZ09 éÉñçЖж\n\t"\\/_.,—’😀𝐀', max_size=200), max_size=5), st.booleans())
def test_folded_tokens_equal_reference_with_and_without_json_escapes(strings, is_escaped):
    def split_reference_words(string):
        letters = (
            character
            for character in unicodedata.normalize("NFKD", string)
            if not unicodedata.combining(character)
        )
        return re.findall(r"[^\W_]+", "".join(letters).lower())

    texts = Texts.from_literals([json.dumps(string, ensure_ascii=is_escaped).encode() for string in strings])
    assert extract_words(texts, get_folding_table()) == list(map(split_reference_words, strings))


@quick_settings
@given(st.lists(st.text('abZ9 é--\n"\\_.’', max_size=150), max_size=5), st.booleans())
def test_lowercase_tokens_keep_hyphenated_words_and_punctuation(strings, is_escaped):
    texts = Texts.from_literals([json.dumps(string, ensure_ascii=is_escaped).encode() for string in strings])
    assert extract_words(texts, get_lowercase_table()) == [
        re.findall(r"\w+(?:-\w+)*|[^\w\s]", string.lower()) for string in strings
    ]


def test_token_hashes_are_distinct_for_all_word_lengths():
    strings = [
        f"{'a' * prefix_length}b{'a' * suffix_length}"
        for prefix_length in range(40)
        for suffix_length in range(40)
    ]
    assert extract_words(Texts.from_strings([" ".join(strings)]), get_folding_table()) == [strings]


def test_folding_respects_max_expansion_factor():
    characters = [
        chr(code_point)
        for code_point in range(CODE_POINT_COUNT)
        if unicodedata.decomposition(chr(code_point))
    ]
    fold = get_folding_table().normalize_character
    expansion_factors = (len(fold(character).encode()) / len(character.encode()) for character in characters)
    assert max(expansion_factors) <= MAX_EXPANSION_FACTOR
    assert len(extract_words(Texts.from_strings(["ﷺ " * 5000]), get_folding_table())[0]) == 20_000
