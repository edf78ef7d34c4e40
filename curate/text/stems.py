"""Stemming: maps each token to the 64-bit hash of its stem. A cache stems each distinct word only once."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any
from unicodedata import normalize

import numpy as np
import Stemmer

from curate.common.arrays import Array, find_slot, kernel
from curate.common.buffers import get_buffer
from curate.common.simd import prefetch
from curate.text.normalization import get_lowercase_table
from curate.text.tokens import Texts, Tokens, tokenise
from harvest.common.errors import InputError
from harvest.common.languages import parse_language_tag

_ENGLISH_CODES = ("en", "eng", "english")
_UNDETERMINED_CODES = ("", "und", "unknown", "mul")


def resolve_language(value: object, default: str = "en") -> str:
    """Return the lowercase code of a language field, without region ("fr-FR" is "fr"), else of `default`."""
    if isinstance(value, list) and value:  # Catalogues list several languages, the primary one first.
        value = value[0]
    code = parse_language_tag(value) if isinstance(value, str) else ""
    return (
        "en" if code in _ENGLISH_CODES else resolve_language(default) if code in _UNDETERMINED_CODES else code
    )


def check_language(language: str) -> None:
    """Raise `InputError` if `language` is longer than an ISO 639 code and is not a Snowball language name.

    A code is accepted even if it has no stemmer.
    """
    if len(code := resolve_language(language)) > 3 and TextStemmer(code).name == "none":
        raise InputError(
            f"The language {language!r} is not known.", "Specify its ISO 639 code, such as en or fr."
        )


class WordCache:
    """A thread-safe cache of `compute_values`, which maps a list of words to non-zero uint64 values."""

    def __init__(self, compute_values: Callable[[list[str]], Sequence[int]]) -> None:
        self._compute_values = compute_values
        # A linear-probing hash table of (word hash, value) rows, at most a third full. Reads take no lock.
        self._table = np.zeros((1 << 12, 2), np.uint64)
        self._entry_count = 0
        self._lock = threading.Lock()

    def lookup(self, tokens: Tokens, output: Array | None = None) -> Array:
        """Return the value of each token: (tokens,) uint64, written to `output` if it is specified."""
        values = np.empty(len(tokens.hashes), np.uint64) if output is None else output
        if _lookup_values(self._table, tokens.hashes, values):
            missing_indices = np.flatnonzero(values == 0)
            word_hashes, first_indices, inverse = np.unique(
                tokens.hashes[missing_indices], return_index=True, return_inverse=True
            )
            with self._lock:
                new_values = np.array(
                    self._compute_values(_decode_words(tokens, tokens.spans[missing_indices[first_indices]])),
                    np.uint64,
                )
                self._add_entries(np.column_stack((word_hashes, new_values)))
            values[missing_indices] = new_values[inverse]
        return values

    def _add_entries(self, entries: Array) -> None:
        self._entry_count += len(entries)
        table = self._table
        if 3 * self._entry_count > len(table):
            entries = np.concatenate((table[table[:, 0] != 0], entries))
            table = np.zeros((1 << (3 * self._entry_count).bit_length(), 2), np.uint64)
        _insert_entries(table, entries)
        self._table = table


def _decode_words(tokens: Tokens, spans: Array) -> list[str]:
    view = tokens.normalized.data.data
    return [str(view[start:end], "utf-8") for start, end in spans.tolist()]


class TextStemmer:
    """Stems with Porter for English and Snowball for other languages. Without a stemmer, words stay whole."""

    def __init__(self, language: str) -> None:
        code = resolve_language(language)
        self.language = code
        self.name = "porter" if code == "en" else f"snowball-{code}"
        try:
            self._stem_snowball = Stemmer.Stemmer({"en": "porter", "nb": "no"}.get(code, code), 0).stemWord
        except KeyError, UnicodeError:
            self.name, self._stem_snowball = "none", str
        stem_word = self._stem_porter if code == "en" else self._stem_snowball
        normalize_stem = _replace_final_y if code == "en" else str
        self.word_cache = WordCache(
            lambda words: [_hash_stem(stem_word(normalize("NFKC", word))) for word in words]
        )
        # For tokens that are already stems.
        self._stem_cache = WordCache(
            lambda stems: [_hash_stem(normalize_stem(normalize("NFKC", stem))) for stem in stems]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle as the worker's shared instance, so that its caches persist between tasks."""
        return _get_shared_stemmer, (self.language,)

    def stem_texts(self, texts: Texts) -> tuple[Array, Array]:
        """Return the tokens' uint64 stem hashes and their offsets. Valid until this thread's next call."""
        tokens = tokenise(texts, get_lowercase_table())
        stems = self.word_cache.lookup(tokens, get_buffer("stems", len(tokens.hashes), np.uint64))
        return stems, tokens.offsets

    def stem_phrases(self, phrases: Texts, is_stemmed: Array) -> tuple[Array, Array]:
        """Like `stem_texts`, into a new array. Phrases in `is_stemmed`, (phrases,) bool, are not stemmed."""
        tokens = tokenise(phrases, get_lowercase_table())
        stems = self.word_cache.lookup(tokens)
        if is_stemmed.any():
            is_token_stemmed = np.repeat(is_stemmed, np.diff(tokens.offsets))
            stems[is_token_stemmed] = self._stem_cache.lookup(tokens)[is_token_stemmed]
        return stems, tokens.offsets

    def _stem_porter(self, word: str) -> str:
        """Return the Porter stem, adjusted to conflate words as NLTK does. Published results use NLTK."""
        if len(word) <= 2 or word == "news":
            return word
        stem: str = self._stem_snowball(word)
        if len(stem) == 2:  # Distinguish "use" from "US", and "one" from "on".
            return f"{stem}e" if stem[0] in "aeiou" and word[2] in "ei" else stem
        if stem.endswith("bli"):
            stem = self._stem_snowball(f"{stem[:-1]}e")
        return stem[:-1] if stem.endswith("logi") and len(stem) > 6 else _replace_final_y(stem)


@lru_cache(maxsize=4)
def _get_shared_stemmer(language: str) -> TextStemmer:
    return TextStemmer(language)


def _replace_final_y(stem: str) -> str:
    """Map "overlay" to "overlai". Stemmed references contain either, depending on the stemmer used."""
    return f"{stem[:-1]}i" if stem.endswith(("ay", "ey", "oy", "uy")) else stem


def _hash_stem(stem: str) -> int:
    return int.from_bytes(blake2b(stem.encode(), digest_size=8).digest()) or 1


@kernel
def _lookup_values(table: Array, word_hashes: Array, values: Array) -> bool:
    """Write each word's cached value, and return whether any is missing.

    Args:
        table: (2**n, 2) uint64 rows of (word hash, value).
        word_hashes: (tokens,) uint64.
        values: Output, (tokens,) uint64. It is 0 for a word that is missing, or that another thread is
            still inserting.
    """
    slot_mask = np.uint64(len(table) - 1)
    has_missing = False
    for index in range(len(word_hashes)):
        prefetch(table, np.uint64(2) * (word_hashes[min(index + 24, len(word_hashes) - 1)] & slot_mask))
        slot = word_hashes[index] & slot_mask
        stored_hash = table[slot, 0]
        while stored_hash != word_hashes[index] and stored_hash != 0:
            slot = (slot + np.uint64(1)) & slot_mask
            stored_hash = table[slot, 0]
        values[index] = table[slot, 1] if stored_hash != 0 else stored_hash
        has_missing |= values[index] == 0
    return has_missing


@kernel
def _insert_entries(table: Array, entries: Array) -> None:
    """Insert `entries` into `table`. Both are uint64 matrices with rows of (word hash, value)."""
    for index in range(len(entries)):
        slot = find_slot(table[:, 0], entries[index, 0])
        table[slot, 0], table[slot, 1] = entries[index, 0], entries[index, 1]
