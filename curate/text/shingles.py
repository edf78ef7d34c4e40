"""Shingling: each word 5-gram of a text is hashed to 64 bits.

A text with 1 to 4 words has one shingle, so that it is compared as a whole. A text without words has none.
Fingerprint files store these hashes, so the hash function must not change.
"""

from typing import NamedTuple

import numpy as np

from curate.common.arrays import Array, bound_byte_count, kernel
from curate.text.normalization import get_folding_table
from curate.text.tokens import SPACE, Texts, get_word_buffers, hash_words, normalize_texts

SHINGLE_WIDTH = 5
u64 = np.uint64


class Shingles(NamedTuple):
    """The shingles of a batch of texts, in text order and including repetitions."""

    # (shingles,) uint64.
    hashes: Array
    # (texts + 1,) int64: text `i` has `hashes[offsets[i]:offsets[i + 1]]`.
    offsets: Array
    # (texts,) int64.
    word_counts: Array


def compute_shingles(texts: Texts) -> Shingles:
    """Return the shingles of `texts`, ignoring case, accents and punctuation."""
    data, offsets, _ = normalize_texts(texts, get_folding_table())
    return Shingles(*_hash_shingles(data, offsets, *get_word_buffers(np.diff(offsets).max(initial=0))))


@kernel
def _mix_bits(value: np.uint64) -> np.uint64:
    value = (value ^ value >> u64(32)) * u64(0xD6E8FEB86659FD93)
    return value ^ value >> u64(32)


@kernel
def _hash_shingles(
    data: Array, text_offsets: Array, boundaries: Array, word_hashes: Array
) -> tuple[Array, Array, Array]:
    """Return the fields of `Shingles`. Texts are tokenised one at a time, to keep the words in the L1 cache.

    Args:
        data, text_offsets: The `data` and `offsets` of `NormalizedTexts`.
        boundaries, word_hashes: Scratch arrays from `get_word_buffers`, large enough for the longest text.
    """
    # A text has no more shingles than words, and each word is followed by a space.
    hashes = np.empty(bound_byte_count(data, 0, SPACE), np.uint64)
    offsets, word_counts = np.zeros(len(text_offsets), np.int64), np.empty(len(text_offsets) - 1, np.int64)
    for row in range(len(word_counts)):
        word_count = word_counts[row] = hash_words(
            data, text_offsets[row], text_offsets[row + 1], boundaries, word_hashes
        )
        output = hashes[offsets[row] :]
        shingle_count = word_count - SHINGLE_WIDTH + 1
        for index in range(shingle_count):
            output[index] = _mix_bits(
                word_hashes[index] * u64(0x9E3779B97F4A7C15)
                + word_hashes[index + 1] * u64(0xC2B2AE3D27D4EB4F)
                + word_hashes[index + 2] * u64(0x165667B19E3779F9)
                + word_hashes[index + 3] * u64(0xFF51AFD7ED558CCD)
                + word_hashes[index + 4]
            )
        if shingle_count < 1:
            shingle_count = min(word_count, 1)
            for index in range(word_count):
                output[0] = _mix_bits(word_hashes[index] + (output[0] if index else u64(0)))
        offsets[row + 1] = offsets[row] + shingle_count
    return hashes[: offsets[-1]], offsets, word_counts
