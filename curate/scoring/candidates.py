"""Extraction of candidate keyphrases: maximal runs of one to four words between stop words and punctuation.

Longer runs are discarded. Candidates with equal stem sequences are the same candidate.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from curate.common.arrays import Array, find_slot, kernel
from curate.common.buffers import get_buffer
from curate.scoring.stop_lists import load_stop_list
from curate.text.normalization import UNSPACED_SCRIPTS, get_lowercase_table
from curate.text.presence import extend_phrase_key
from curate.text.stems import TextStemmer, WordCache
from curate.text.tokens import BACKSLASH, QUOTE, SPACE, Texts, Tokens, tokenise

# Token types. The values of the first two are also their lengths in half words: in a script without spaces,
# each character is a token, and a Chinese word has about two characters.
_CHARACTER, _WORD, _DELIMITER = 1, 2, 3
_MAX_PHRASE_HALF_WORDS = 4 * _WORD
_COMMA = ord(",")


class PhraseCandidates(NamedTuple):
    """The distinct candidates of each document in a batch, in order of first occurrence.

    `tokens` and `token_types` are thread-local buffers, which are valid until this thread tokenises again.

    Attributes:
        offsets: (documents + 1,) int64. Document `i` has the candidates `offsets[i]:offsets[i + 1]`.
        keys: (candidates,) uint64 hashes of the stem sequences.
        term_frequencies: (candidates,) int32 occurrence counts in the document.
        token_starts: (candidates,) int32 index of the first token of the first occurrence.
        token_ends: (candidates,) int32 index after its last token.
        token_types: (tokens,) uint64 `_CHARACTER`, `_WORD` or `_DELIMITER`.
    """

    offsets: Array
    keys: Array
    term_frequencies: Array
    token_starts: Array
    token_ends: Array
    tokens: Tokens
    token_types: Array

    def to_json(self, indices: Array) -> bytes:
        """Return the lowercase texts of the candidates at `indices` as a JSON array."""
        encoded = _encode_phrases(
            self.tokens.normalized.data,
            self.tokens.spans,
            self.token_types,
            self.token_starts,
            self.token_ends,
            indices,
        )
        return b"[%b]" % encoded.tobytes()


def extract_candidates(documents: Texts, stemmer: TextStemmer) -> PhraseCandidates:
    """Return the candidates of `documents`, each of which is a title literal followed by its body."""
    tokens = tokenise(Texts(documents.data, _insert_title_offsets(*documents)), get_lowercase_table())
    token_count = len(tokens.hashes)
    token_types = _get_token_classifier(stemmer.language).lookup(
        tokens, get_buffer("token types", token_count, np.uint64)
    )
    stem_hashes = stemmer.word_cache.lookup(tokens, get_buffer("stems", token_count, np.uint64))
    offsets, keys, attributes = _find_candidates(token_types, stem_hashes, tokens.offsets)
    term_frequencies, token_starts, token_ends = attributes[:, : len(keys)]
    return PhraseCandidates(offsets, keys, term_frequencies, token_starts, token_ends, tokens, token_types)


@cache
def _get_token_classifier(language: str) -> WordCache:
    """Return a cache that maps each token to its token type."""
    stop_words = load_stop_list(language) or ()

    def classify_token(token: str) -> int:
        # U+3040 to U+309F is hiragana, in which Japanese writes its particles and inflections.
        if token in stop_words or not any(map(str.isalpha, token)) or "\u3040" <= token < "\u30a0":
            return _DELIMITER
        # A single letter is usually an initial, or the remainder after an apostrophe.
        return _WORD if len(token) > 1 else _CHARACTER if UNSPACED_SCRIPTS.match(token) else _DELIMITER

    return WordCache(lambda tokens: list(map(classify_token, tokens)))


@kernel
def _insert_title_offsets(data: Array, offsets: Array) -> Array:
    """Return (2 * documents + 1,) int64 byte offsets that split each document into its title and body.

    Args:
        data: (bytes,) uint8 JSON string literals. The first literal of a document is its title.
        offsets: (documents + 1,) int64 byte offsets of the documents in `data`.
    """
    field_offsets = np.empty(2 * len(offsets) - 1, np.int64)
    for document in range(len(offsets) - 1):
        position = offsets[document] + 1
        while data[position] != QUOTE:
            position += 2 if data[position] == BACKSLASH else 1
        field_offsets[2 * document], field_offsets[2 * document + 1] = offsets[document], position + 1
    field_offsets[-1] = offsets[-1]
    return field_offsets


@kernel
def _find_candidates(
    token_types: Array, stem_hashes: Array, field_offsets: Array
) -> tuple[Array, Array, Array]:
    """Find the distinct candidates of each document. No candidate spans both the title and the body.

    Args:
        token_types: (tokens,) uint64.
        stem_hashes: (tokens,) uint64.
        field_offsets: (2 * documents + 1,) int64 token offsets of the alternating titles and bodies.

    Returns:
        The `offsets` and `keys` of `PhraseCandidates`, and a (3, capacity) int32 array whose rows are its
        `term_frequencies`, `token_starts` and `token_ends`. Only the first `len(keys)` columns are set.
    """
    offsets = np.zeros(len(field_offsets) // 2 + 1, np.int64)
    # Within a title or body, consecutive candidates are separated by at least one token.
    capacity = (len(token_types) + len(field_offsets)) // 2
    keys, attributes = np.empty(capacity, np.uint64), np.empty((3, capacity), np.int32)
    count = 0
    for document in range(len(offsets) - 1):
        start, body_start, document_end = (
            field_offsets[2 * document],
            field_offsets[2 * document + 1],
            field_offsets[2 * document + 2],
        )
        table_size = 16
        while table_size < document_end - start:
            table_size *= 2
        # An open-addressing hash table from the key to the index of the candidate.
        table, slot_candidates = np.zeros(table_size, np.uint64), np.empty(table_size, np.int32)
        while start < document_end:
            end, half_words, key = start, np.int64(0), np.uint64(0)
            while (
                end < (body_start if start < body_start else document_end) and token_types[end] != _DELIMITER
            ):
                half_words, key = (
                    half_words + np.int64(token_types[end]),
                    extend_phrase_key(key, stem_hashes[end]),
                )
                end += 1
            if _WORD <= half_words <= _MAX_PHRASE_HALF_WORDS:
                slot = find_slot(table, key)
                if not table[slot]:
                    table[slot], slot_candidates[slot], keys[count] = key, count, key
                    attributes[0, count], attributes[1, count], attributes[2, count] = 0, start, end
                    count += 1
                attributes[0, slot_candidates[slot]] += 1
            start = max(end, start + 1)
        offsets[document + 1] = count
    return offsets, keys[:count], attributes


@kernel
def _encode_phrases(
    text: Array,
    token_spans: Array,
    token_types: Array,
    token_starts: Array,
    token_ends: Array,
    indices: Array,
) -> Array:
    """Return the candidates at `indices` as comma-separated JSON strings, in a uint8 array.

    No escaping is needed, because words contain no character that JSON escapes. A space is written only
    between two `_WORD` tokens.

    Args:
        text: (bytes,) uint8 normalized UTF-8 text.
        token_spans: (tokens, 2) uint32 start and end offsets in `text`.
        token_types, token_starts, token_ends: See `PhraseCandidates`.
        indices: (phrases,) int64 candidate indices.
    """
    capacity = 0
    for index in indices:
        # The 3 extra bytes are two quotes and a comma.
        capacity += token_spans[token_ends[index] - 1, 1] - token_spans[token_starts[index], 0] + 3
    output, length = np.empty(capacity, np.uint8), 0
    for index in indices:
        output[length] = QUOTE
        length += 1
        for token in range(token_starts[index], token_ends[index]):
            if token > token_starts[index] and token_types[token - 1] == token_types[token] == _WORD:
                output[length] = SPACE
                length += 1
            for position in range(token_spans[token, 0], token_spans[token, 1]):
                output[length] = text[position]
                length += 1
        output[length], output[length + 1] = QUOTE, _COMMA
        length += 2
    return output[: max(length - 1, 0)]
