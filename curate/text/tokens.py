"""The tokeniser. It hashes words directly from JSON string literals, without creating Python strings.

It makes two passes. `normalize_texts` decodes the JSON escapes and replaces each character according to a
`NormalizationTable`. `hash_words` then hashes each maximal run of non-space bytes to 64 bits.

Fingerprint files store values derived from these hashes, so the hash function must not change.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from curate.common.arrays import Array, compute_offsets, kernel
from curate.common.buffers import get_buffer
from curate.common.simd import (
    VECTOR_WIDTH,
    add_uint32x8,
    copy_alphanumeric,
    count_set_bits,
    count_trailing_zeros,
    load_uint64,
    match_byte_range,
)
from curate.text.normalization import (
    BLOCK_BITS,
    CODE_POINT_COUNT,
    LENGTH_BITS,
    MAX_EXPANSION_FACTOR,
    NormalizationTable,
)

u64 = np.uint64
BACKSLASH, HYPHEN, QUOTE, SPACE = b'\\-" '
# Follows the last text, so that vector loads stay in bounds.
_PADDING = b" " * 2 * VECTOR_WIDTH
_MAX_INITIAL_HEADROOM_BYTES = 60 << 20
# (256 * 8,) uint32: for each byte value, its 8 bit indices, starting with the set bits in ascending order.
_SET_BIT_INDICES = (
    np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint32).ravel()
)


class Texts(NamedTuple):
    """Concatenated texts, each of which is one or more valid JSON string literals with their quotes."""

    # (bytes,) uint8, including `_PADDING`.
    data: Array
    # (texts + 1,) int64 byte offsets in `data`.
    offsets: Array

    @classmethod
    def from_literals(cls, literals: Sequence[Any]) -> Texts:
        """Create one text from each bytes-like item of `literals`."""
        return cls(
            np.frombuffer(b"".join([*literals, _PADDING]), np.uint8), compute_offsets(map(len, literals))
        )

    @classmethod
    def merge(cls, groups: Sequence[tuple[Array, Texts]]) -> Texts:
        """Interleave groups of texts. Each group is (the texts' ascending indices in the result, texts)."""
        if len(groups) == 1:
            return groups[0][1]
        literals: list[Any] = [b""] * sum(len(indices) for indices, _ in groups)
        for indices, texts in groups:
            view = texts.data.data
            for index, (start, end) in zip(indices.tolist(), pairwise(texts.offsets.tolist()), strict=True):
                literals[index] = view[start:end]
        return cls.from_literals(literals)

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> Texts:
        return cls.from_literals(list(map(msgspec.json.encode, strings)))


class NormalizedTexts(NamedTuple):
    """Concatenated texts, each of which consists of UTF-8 words separated by one or more spaces."""

    # (bytes,) uint8, including `_PADDING`.
    data: Array
    # (texts + 1,) int64 byte offsets in `data`.
    offsets: Array
    # (anchors, 2) uint32: an offset in `data` and the corresponding offset in the source `Texts.data`.
    # After an anchor, bytes correspond one to one, up to the character that precedes the next anchor.
    anchors: Array

    def get_source_offsets(self, byte_offsets: Array) -> Array:
        """Map `byte_offsets` in `data` to offsets in the source `Texts.data`."""
        indices = np.searchsorted(self.anchors[:-1, 0], byte_offsets, "right") - 1
        return np.minimum(  # type: ignore[no-any-return]
            self.anchors[indices, 1] + (byte_offsets - self.anchors[indices, 0]), self.anchors[indices + 1, 1]
        )


class Tokens(NamedTuple):
    """The words of a batch of texts."""

    # (tokens,) uint64.
    hashes: Array
    # (texts + 1,) int64: text `i` has the tokens `offsets[i]:offsets[i + 1]`.
    offsets: Array
    # (tokens, 2) uint32: the start and end byte of each token in `text.data`.
    spans: Array
    normalized: NormalizedTexts


def normalize_texts(texts: Texts, table: NormalizationTable) -> NormalizedTexts:
    """Decode `texts` and apply `table` to each character. Valid until this thread's next call."""
    offsets = np.zeros_like(texts.offsets)
    # Untouched pages use no memory but count against a memory limit, so the initial headroom is capped.
    headroom_bytes = min(MAX_EXPANSION_FACTOR * len(texts.data), _MAX_INITIAL_HEADROOM_BYTES)
    # Retry until the buffers are large enough and the table has all blocks that occur in the texts.
    while True:
        data = get_buffer("normalized text", len(texts.data) + headroom_bytes, np.uint8)
        anchors = get_buffer("anchors", headroom_bytes // MAX_EXPANSION_FACTOR * 2, np.uint32).reshape(-1, 2)
        is_block_missing = np.zeros(CODE_POINT_COUNT >> BLOCK_BITS, np.bool_)
        table_arrays = table.packed_spans, table.replacements
        anchor_count = _normalize_bytes(
            *texts, *table_arrays, table.keeps_punctuation, is_block_missing, data, offsets, anchors
        )
        if anchor_count and not is_block_missing.any():
            return NormalizedTexts(data[: offsets[-1] + len(_PADDING)], offsets, anchors[:anchor_count])
        table.fill_blocks(np.flatnonzero(is_block_missing).tolist())
        headroom_bytes *= 1 if anchor_count else 2


def tokenise(texts: Texts, table: NormalizationTable) -> Tokens:
    """Normalise `texts` with `table` and hash their words. Valid until this thread's next call."""
    normalized = normalize_texts(texts, table)
    boundaries, hashes = get_word_buffers(len(normalized.data))
    word_count = hash_words(normalized.data, 0, normalized.offsets[-1], boundaries, hashes)
    offsets = np.searchsorted(boundaries[: 2 * word_count], normalized.offsets.astype(np.uint32)) // 2
    return Tokens(hashes[:word_count], offsets, boundaries[: 2 * word_count].reshape(-1, 2), normalized)


def get_word_buffers(byte_count: int) -> tuple[Array, Array]:
    """Return this thread's `boundaries` and `hashes` buffers for `hash_words` on up to `byte_count` bytes."""
    byte_count += len(_PADDING)
    return (
        get_buffer("word boundaries", byte_count, np.uint32),
        get_buffer("token hashes", byte_count // 2, np.uint64),
    )


@kernel
def hash_words(data: Array, start: int, end: int, boundaries: Array, hashes: Array) -> int:
    """Hash the words in `data[start:end]`, and return their count.

    Args:
        data: (bytes,) uint8, the data of `NormalizedTexts`. `start` and `end` must be text boundaries.
        boundaries: Output, uint32: each word's start and end, alternating, in bytes from `start`.
        hashes: Output, uint64: each word's hash.
    """
    window = data[start : end + VECTOR_WIDTH]
    boundary_count = _find_word_boundaries(window, boundaries)
    # The last vector can extend into the next text.
    while boundary_count and boundaries[boundary_count - 1] >= end - start:
        boundary_count -= 1
    _hash_spans(window, boundaries, hashes[: boundary_count // 2])
    return boundary_count // 2


@kernel
def _parse_hex4(digits: np.uint64) -> int:
    """Return the value of the four ASCII hexadecimal digits in the low bytes of `digits`."""
    # A digit's value is its low nibble, plus 9 if it is a letter (bit 6 is set).
    nibbles = np.int64((digits & u64(0x0F0F0F0F)) + u64(9) * (digits >> u64(6) & u64(0x01010101)))
    return (nibbles & 15) << 12 | (nibbles >> 8 & 15) << 8 | (nibbles >> 16 & 15) << 4 | nibbles >> 24  # type: ignore[return-value]


@kernel
def _decode_character(head: np.uint64, tail: np.uint64) -> tuple[int, int]:
    """Return the code point and the encoded byte length of a UTF-8 character or a JSON escape.

    `head` and `tail` are the 16 bytes that start with it, little-endian. A literal's delimiting quotes and
    the single-letter escapes of control characters decode to a space.
    """
    first_byte, second_byte = np.int64(head & u64(255)), np.int64(head >> u64(8) & u64(255))
    if first_byte == BACKSLASH:
        if second_byte != ord("u"):
            return (SPACE if second_byte >= ord("a") else second_byte), 2  # type: ignore[return-value]
        code_unit = _parse_hex4(head >> u64(16))
        if 0xD800 <= code_unit < 0xDC00:  # A high surrogate. `tail` starts with the low surrogate's digits.
            return 0x10000 + ((code_unit & 0x3FF) << 10) + (_parse_hex4(tail) & 0x3FF), 12
        return code_unit, 6
    if first_byte < 0x80:
        return (SPACE if first_byte == QUOTE else first_byte), 1  # type: ignore[return-value]
    byte_length = 2 if first_byte < 0xE0 else 3 if first_byte < 0xF0 else 4
    code_point = first_byte & (0x7F >> byte_length)
    for byte_index in range(1, byte_length):
        code_point = code_point << 6 | np.int64(head >> u64(8 * byte_index) & u64(0x3F))
    return min(code_point, CODE_POINT_COUNT - 1), byte_length  # type: ignore[return-value]


@kernel
def _is_bracket_token(head: np.uint64) -> bool:
    """Return whether 8 little-endian bytes start with a Penn Treebank bracket, `-[LR][RSC]B-` in any case."""
    lowercase = np.int64(head & u64(0xFFFFFFFFFF)) | 0x20202000
    side, shape = lowercase >> 8 & 255, lowercase >> 16 & 255
    has_fixed_bytes = lowercase & 0xFFFF0000FF == HYPHEN << 32 | ord("b") << 24 | HYPHEN
    return has_fixed_bytes and side in (ord("l"), ord("r")) and shape in (ord("r"), ord("s"), ord("c"))


@kernel
def _normalize_bytes(
    data: Array,
    offsets: Array,
    packed_spans: Array,
    replacements: Array,
    keeps_punctuation: bool,
    is_block_missing: Array,
    output: Array,
    output_offsets: Array,
    anchors: Array,
) -> int:
    """Write the normalised texts. Return the anchor count, or 0 if `output` or `anchors` is too small.

    Args:
        data, offsets: The fields of `Texts`.
        packed_spans, replacements, keeps_punctuation: The attributes of `NormalizationTable`.
        is_block_missing: Output, (blocks,) bool: set for each block of code points that occurs in the texts
            but is not in the table yet. If any is set, the other outputs are invalid.
        output, output_offsets, anchors: Outputs, the fields of `NormalizedTexts`.
    """
    anchors[0, 0] = anchors[0, 1] = 0
    source, target, anchor_count = 0, 0, 1  # `source` and `target` are byte offsets in `data` and `output`.
    for end_index in range(1, len(offsets)):
        while source < offsets[end_index]:
            # Fast path: copy a vector of ASCII, and advance to the first byte that needs the table. It is not
            # tried at a non-ASCII character or an escape, which in most scripts are followed by another.
            if data[u64(source)] < 0x80 and data[u64(source)] != BACKSLASH:
                alphanumeric_mask = copy_alphanumeric(data, source, output, target)
                if keeps_punctuation:
                    slow_mask = ~(alphanumeric_mask | match_byte_range(data, source, SPACE, SPACE))
                else:
                    slow_mask = match_byte_range(data, source, 128, 255) | match_byte_range(
                        data, source, BACKSLASH, BACKSLASH
                    )
                    # Two hyphens that are 4 bytes apart may delimit a bracket token.
                    slow_mask |= match_byte_range(data, source, HYPHEN, HYPHEN) & match_byte_range(
                        data, source + 4, HYPHEN, HYPHEN
                    )
                if slow_mask == 0 and source + VECTOR_WIDTH <= offsets[end_index]:
                    source, target = source + VECTOR_WIDTH, target + VECTOR_WIDTH
                    continue
                copied_bytes = min(count_trailing_zeros(slow_mask), offsets[end_index] - source)
                source, target = source + copied_bytes, target + copied_bytes
                if source == offsets[end_index]:
                    break
            # Slow path: decode one character and write its replacement.
            if target + len(data) - source + 2 * VECTOR_WIDTH > len(output) or anchor_count + 2 > len(
                anchors
            ):
                return 0
            head = load_uint64(data, source)
            code_point, source_length = _decode_character(head, load_uint64(data, source + 8))
            is_block_missing[code_point >> BLOCK_BITS] |= packed_spans[code_point] == 0
            span_start, span_length = (
                packed_spans[code_point] >> LENGTH_BITS,
                packed_spans[code_point] & ((1 << LENGTH_BITS) - 1),
            )
            if code_point == HYPHEN and not keeps_punctuation:
                source_length = 5 if _is_bracket_token(head) else source_length
            elif code_point == HYPHEN and output[target - 1] != SPACE:
                next_code_point = _decode_character(
                    load_uint64(data, source + source_length), load_uint64(data, source + source_length + 8)
                )[0]
                is_block_missing[next_code_point >> BLOCK_BITS] |= packed_spans[next_code_point] == 0
                if replacements[packed_spans[next_code_point] >> LENGTH_BITS] != SPACE:
                    # A hyphen inside a word is not a token: write "-" instead of its replacement " - ".
                    span_start, span_length = span_start + 1, 1
            for index in range(span_length):
                output[u64(target + index)] = replacements[u64(span_start + index)]
            source, target = source + source_length, target + span_length
            anchors[anchor_count, 0], anchors[anchor_count, 1] = target, source
            anchor_count += 1
        output_offsets[end_index] = target
    for index in range(2 * VECTOR_WIDTH):
        output[target + index] = SPACE
    anchors[anchor_count, 0], anchors[anchor_count, 1] = target, source
    return anchor_count + 1


@kernel
def _find_word_boundaries(data: Array, boundaries: Array) -> int:
    """Write the alternating start and end offsets of the words to `boundaries`, and return their count.

    `data` is (bytes,) uint8 and ends with `VECTOR_WIDTH` bytes of padding. `boundaries` is 1-D uint32.
    """
    boundary_count, carry = 0, u64(0)
    for start in range(0, len(data) - VECTOR_WIDTH, VECTOR_WIDTH):
        word_mask = match_byte_range(data, start, SPACE + 1, 255)
        boundary_mask = word_mask ^ (word_mask << u64(1) | carry)
        carry = word_mask >> u64(VECTOR_WIDTH - 1)
        # Always writing 8 offsets, and overwriting the excess later, avoids an unpredictable loop branch.
        for first_bit in range(0, VECTOR_WIDTH, 8):
            mask_byte = boundary_mask >> u64(first_bit) & u64(255)
            add_uint32x8(_SET_BIT_INDICES, u64(8) * mask_byte, start + first_bit, boundaries, boundary_count)
            boundary_count += count_set_bits(mask_byte)
    return boundary_count


@kernel
def _mix_block(state: np.uint64, block: np.uint64) -> np.uint64:
    """Return the hash `state` updated with 8 bytes, by xorshift and multiplication."""
    state ^= block
    state = (state ^ state >> u64(32)) * u64(0xD6E8FEB86659FD93)
    return state ^ state >> u64(29)


@kernel
def _hash_spans(data: Array, boundaries: Array, hashes: Array) -> None:
    """Set `hashes[i]` to the hash of `data[boundaries[2 * i]:boundaries[2 * i + 1]]`.

    `data` is padded uint8, `boundaries` is uint32 and `hashes` is (words,) uint64.
    """
    scratch = np.empty((3, 512), np.uint64)
    heads, tails, lengths = scratch[0], scratch[1], scratch[2]
    for first_word in range(0, len(hashes), len(heads)):
        batch_size = min(len(heads), len(hashes) - first_word)
        for word in range(batch_size):
            start, end = (
                u64(boundaries[u64(2 * (first_word + word))]),
                u64(boundaries[u64(2 * (first_word + word) + 1)]),
            )
            state = u64(0)
            while end - start > u64(16):
                state = _mix_block(_mix_block(state, load_uint64(data, start)), u64(0))
                start += u64(8)
            # Two loads, which may overlap, cover the remaining 16 bytes or fewer.
            heads[word], lengths[word] = state ^ load_uint64(data, start), end - start
            tails[word] = load_uint64(data, max(end, start + u64(8)) - u64(8))
        # Separated from the loads, this loop is vectorised. The shift discards the bytes after a short word.
        for word in range(batch_size):
            excess_bits = u64(64) - u64(8) * min(lengths[word], u64(8))
            state = _mix_block(u64(0), heads[word] << excess_bits) + lengths[word] * u64(0x9E3779B97F4A7C15)
            hashes[u64(first_word + word)] = _mix_block(state, tails[word] << excess_bits)
