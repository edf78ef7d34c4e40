"""Boilerplate detection by document frequency, and its subtraction from the overlap of verified pairs.

A *passage* is the set of shingle keys that two documents share. Those two are its *source* documents, and
other documents that contain its keys are *supporting* documents. `find_boilerplate` looks up supporting
documents in the sketches, then reads a bounded number of them, so the counts are exact unless a corpus is a
fingerprint. Documents whose remaining text is the same count once, so a document with 5,000 copies is not
boilerplate. `discount_boilerplate` applies the result to pairs. All rows are those of a `CorpusPair`.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from curate.common.arrays import (
    Array,
    compute_offsets,
    dedup_sorted,
    find_lower_bound,
    is_member,
    kernel,
    split_into_batches,
)
from curate.common.executor import parallel_map
from curate.leakage.corpus_pair import CorpusPair
from curate.overlap.bloom import BloomFilter
from curate.overlap.thresholds import Overlap
from curate.overlap.top_k import rank_within_groups
from curate.overlap.verification import Pairs, batch_pairs_by_left_row
from curate.text.sketches import MAX_SKETCH_SIZE, Sketches

# A shorter passage is boilerplate wherever it recurs under different titles.
MAX_STOCK_PHRASE_SHINGLES = 40
# The limit that applies instead if the supporting documents have no distinct text.
MAX_PLACEHOLDER_SHINGLES = 60
# Beyond this length, only a template is boilerplate.
_MAX_FOOTER_SHINGLES = 400
# A document has distinct text if this many consecutive shingles of its body are not in the passage.
_MIN_DISTINCT_TEXT_SHINGLES = 15
# The document frequency from which a key is a stock phrase or a footer, and from which it is a template.
_MIN_DOCUMENT_FREQUENCY = 3
_MIN_TEMPLATE_FREQUENCY_PER_SIDE = 5
# Reading a longer document for each passage would take more time than the rest of an audit.
_MAX_DOCUMENT_WORDS = 200_000
# The rows that are kept for each key, per side.
_MAX_POSTING_LIST_ROWS = 16
# Per passage and side: the supporting documents to read, and the long ones that may be read in addition.
_MAX_SUPPORTING_DOCUMENTS = 20
_MAX_LONG_SUPPORTING_DOCUMENTS = 6
# Odd, so that multiplication modulo 2**32 is an invertible pseudo-random permutation of the rows.
_ROW_MULTIPLIER = 0x9E3779B1
# Rows of a passage's frequency matrix. `_FOOTER` and `_TEMPLATE` count test documents, and the row after
# each counts train documents.
_STOCK_PHRASE, _FOOTER, _TEMPLATE = 0, 1, 3
_EMPTY_POSTINGS = np.zeros(0, np.uint64)


class BoilerplateMasks(NamedTuple):
    """The boilerplate categories of each key of one passage. Each mask is (keys,) bool."""

    # The key is in a short passage that recurs under different titles. This includes placeholder bodies.
    is_stock_phrase: Array
    # The key is in at most a third of the text of several documents: of both sides, and of train only.
    is_footer: Array
    is_train_footer: Array
    # On each side, many documents contain the key and also have distinct text.
    is_template: Array


def discount_boilerplate(pairs: Pairs, corpora: CorpusPair, thresholds: Overlap) -> tuple[Array, Array]:
    """Subtract boilerplate from the shared shingles of `pairs`, whose left rows are test rows.

    Returns:
        Whether each pair is identical or still meets `thresholds`: (pairs,) bool. Also its count of shared
        boilerplate shingles, which is 0 for a pair that needed no check: (pairs,) int64.
    """
    pair_rows, sizes = pairs.rows, pairs.sizes
    is_identical = corpora.digests[pairs.left_rows] == corpora.digests[pairs.right_rows]
    # A passage that is the entire body of a document is not a footer, even if others quote it.
    is_test_body, is_train_body = (pairs.shared_counts >= MAX_STOCK_PHRASE_SHINGLES) & (
        pairs.shared_counts >= 0.85 * (sizes - corpora.titles.word_counts[pair_rows])
    )
    # A pair that still matches without the longest possible footer is only checked for a template.
    needs_check = ~thresholds.is_match(
        _subtract_shingles(pairs, np.minimum(pairs.shared_counts, _MAX_FOOTER_SHINGLES))
    )
    needs_check &= ~(is_test_body | is_identical) | (pairs.shared_counts < 2 * MAX_STOCK_PHRASE_SHINGLES)
    if len(is_identical):
        needs_check |= corpora.may_contain_template(pairs.left_rows) & ~is_identical
    # Cached by digests, because exact duplicates have the same result and later calls repeat some pairs.
    cache_keys = list(map(tuple, corpora.digests[pair_rows.T].tolist()))
    cache = corpora.boilerplate_count_cache
    uncached = {
        cache_keys[index]: index
        for index in np.flatnonzero(needs_check).tolist()
        if cache_keys[index] not in cache
    }
    pending_indices = np.array(list(uncached.values()), np.int64)
    larger_rows = np.where(pairs.left_sizes >= pairs.right_sizes, pairs.left_rows, pairs.right_rows)
    pending_indices = pending_indices[np.argsort(larger_rows[pending_indices], kind="stable")]
    weights = sizes[:, pending_indices] // 2
    for batch in batch_pairs_by_left_row(
        larger_rows[pending_indices], weights.max(axis=0), weights.min(axis=0)
    ):
        pair_indices = pending_indices[batch]
        source_rows = pair_rows.T[pair_indices]
        keys_by_row = {row: keys.astype(np.uint64) for row, keys in corpora.iter_keys(np.unique(source_rows))}
        passages = [
            _intersect_keys(*sorted((keys_by_row[test_row], keys_by_row[train_row]), key=len))
            for test_row, train_row in source_rows.tolist()
        ]
        for index, masks in zip(
            pair_indices.tolist(), find_boilerplate(passages, source_rows, corpora), strict=True
        ):
            # With a fingerprint, the passage is only a sample of the shared shingles.
            shingles_per_key = pairs.shared_counts[index] / max(len(masks.is_stock_phrase), 1)
            is_stock_or_template = masks.is_stock_phrase | masks.is_template
            is_footer = (
                masks.is_train_footer if is_train_body[index] else masks.is_footer
            ) & ~is_stock_or_template
            footer_count = (
                0
                if is_test_body[index]
                else min(shingles_per_key * np.count_nonzero(is_footer), _MAX_FOOTER_SHINGLES)
            )
            cache[cache_keys[index]] = round(
                shingles_per_key * np.count_nonzero(is_stock_or_template) + footer_count
            )
    boilerplate_counts = np.array([cache.get(key, 0) for key in cache_keys], np.int64) * needs_check
    is_match = is_identical | thresholds.is_match(_subtract_shingles(pairs, boilerplate_counts))
    return is_match, boilerplate_counts


def _intersect_keys(shorter_keys: Array, longer_keys: Array) -> Array:
    """Return the sorted, distinct common values of two uint64 arrays of 32-bit keys, as uint32."""
    return dedup_sorted(np.sort(longer_keys[is_member(longer_keys, shorter_keys)].astype(np.uint32)))


def _subtract_shingles(pairs: Pairs, shingle_counts: Array) -> Pairs:
    """Return `pairs` as if `shingle_counts` of their shared shingles were in neither document."""
    return Pairs(
        pairs.left_rows,
        pairs.right_rows,
        pairs.shared_counts - shingle_counts,
        *(pairs.sizes - shingle_counts),
    )


def find_boilerplate(
    passages: Sequence[Array], source_rows: Array, corpora: CorpusPair
) -> list[BoilerplateMasks]:
    """Classify the keys of each passage by their document frequency in `corpora`.

    Args:
        passages: The sorted, distinct keys of each passage: (keys,) uint32.
        source_rows: The two source documents of each passage, which may be equal: (passages, 2) int64.
    """
    if not passages:
        return []
    supported_indices, supporting_rows = _find_supporting_documents(passages, source_rows, corpora)
    distinct_indices = np.unique(supported_indices)
    frequencies = [np.zeros((5, len(keys)), np.int8) for keys in passages]
    # A count, then two values for each supporting document of both sides and for both source documents.
    signatures = np.zeros(
        (len(passages), 4 * (_MAX_SUPPORTING_DOCUMENTS + _MAX_LONG_SUPPORTING_DOCUMENTS) + 5), np.int64
    )
    # The source documents come first, so that their copies are recognised by signature and not counted.
    for passage_indices, rows, is_source in (
        (np.repeat(distinct_indices, 2), source_rows[distinct_indices].ravel(), True),
        (supported_indices, supporting_rows, False),
    ):
        order = np.argsort(rows, kind="stable")
        order = order[corpora.word_counts[rows[order]] <= _MAX_DOCUMENT_WORDS]
        distinct_rows, group_starts = np.unique(rows[order], return_index=True)
        for (row, keys), row_passage_indices in zip(
            corpora.iter_keys(distinct_rows), np.split(passage_indices[order], group_starts[1:]), strict=False
        ):
            # A fingerprint has only a sample of the keys, so each represents several shingles.
            shingles_per_key = max(corpora.shingle_counts[row] / max(len(keys), 1), 1.0)
            title_word_count, side = int(corpora.titles.word_counts[row]), int(row >= corpora.test_size)
            document = keys, shingles_per_key, title_word_count, side, is_source
            for index in row_passage_indices.tolist():
                _count_occurrences(passages[index], *document, signatures[index], frequencies[index])
    return [
        BoilerplateMasks(
            counts[_STOCK_PHRASE] >= _MIN_DOCUMENT_FREQUENCY,
            counts[_FOOTER] + counts[_FOOTER + 1] >= _MIN_DOCUMENT_FREQUENCY,
            counts[_FOOTER + 1] >= _MIN_DOCUMENT_FREQUENCY,
            np.minimum(counts[_TEMPLATE], counts[_TEMPLATE + 1]) >= _MIN_TEMPLATE_FREQUENCY_PER_SIDE,
        )
        for counts in frequencies
    ]


def _find_supporting_documents(
    passages: Sequence[Array], source_rows: Array, corpora: CorpusPair
) -> tuple[Array, Array]:
    """For each passage and side, select the documents whose sketches contain the most of its keys.

    Returns:
        Parallel int64 arrays of passage indices and rows. Exact duplicates of a source document are
        omitted, and so are passages with fewer than `_MIN_DOCUMENT_FREQUENCY` supporting documents.
    """
    keys, passage_sizes = np.concatenate(passages), np.diff(compute_offsets(map(len, passages)))
    distinct_keys, key_indices = np.unique(keys, return_inverse=True)
    posting_keys, posting_rows = _build_postings(distinct_keys, corpora)
    posting_starts, posting_ends = (
        np.searchsorted(posting_keys, distinct_keys, side)[key_indices] for side in ("left", "right")
    )
    passage_indices, rows, hit_counts = _count_hits(
        compute_offsets(passage_sizes), posting_starts, posting_ends, posting_rows, len(corpora.digests)
    )
    # A single hit is probably a coincidence, unless the passage is too short to have more in a sketch.
    is_candidate = (hit_counts > 1) | (passage_sizes[passage_indices] < MAX_STOCK_PHRASE_SHINGLES)
    is_candidate &= (corpora.digests[source_rows[passage_indices]] != corpora.digests[rows, None]).all(axis=1)
    order = np.flatnonzero(is_candidate)[np.argsort(-hit_counts[is_candidate], kind="stable")]
    # One group per (passage, side).
    groups = 2 * passage_indices[order] + (rows[order] >= corpora.test_size)
    # Only long documents count towards a footer, but their sketches have the fewest hits. So they are also
    # ranked separately.
    is_long = corpora.shingle_counts[rows[order]] >= 3 * passage_sizes[passage_indices[order]]
    order = order[
        (rank_within_groups(groups) < _MAX_SUPPORTING_DOCUMENTS)
        | is_long & (rank_within_groups(2 * groups + is_long) < _MAX_LONG_SUPPORTING_DOCUMENTS)
    ]
    document_counts = np.bincount(passage_indices[order], minlength=len(passages))
    order = order[document_counts[passage_indices[order]] >= _MIN_DOCUMENT_FREQUENCY]
    return passage_indices[order], rows[order]


def _build_postings(query_keys: Array, corpora: CorpusPair) -> tuple[Array, Array]:
    """Build an inverted index of the sketches for `query_keys`, with truncated posting lists.

    Returns:
        Parallel arrays of sorted keys (uint32) and rows (int64). Of exact duplicates, only the first row is
        indexed. The keys may include false positives of the Bloom filter.
    """
    bloom_filter = BloomFilter.from_keys([query_keys], 4 * len(query_keys))
    side_postings = []
    for row_offset, sketches in zip((0, corpora.test_size), corpora.sketches, strict=True):
        rows = np.flatnonzero(corpora.is_representative[row_offset : row_offset + len(sketches.sizes)])
        row_batches = (rows[batch] for batch in split_into_batches(np.full(len(rows), 4 * MAX_SKETCH_SIZE)))
        shards = ((batch_rows + row_offset, sketches.take(batch_rows)) for batch_rows in row_batches)
        shard_postings = parallel_map(partial(_build_shard_postings, bloom_filter), shards)
        side_postings.append(_truncate_posting_lists(np.concatenate([_EMPTY_POSTINGS, *shard_postings])))
    postings = np.sort(np.concatenate(side_postings))
    return (postings >> np.uint64(32)).astype(np.uint32), postings.astype(np.uint32).astype(np.int64)


def _build_shard_postings(bloom_filter: BloomFilter, shard: tuple[Array, Sketches]) -> Array:
    """Return `key << 32 | row` as uint64 for the sketch keys that pass `bloom_filter`."""
    rows, sketches = shard
    keys, offsets = bloom_filter.filter_hashes(*sketches.flatten())
    return _truncate_posting_lists(
        keys << np.uint64(32) | np.repeat(rows, np.diff(offsets)).astype(np.uint64)
    )


def _truncate_posting_lists(postings: Array) -> Array:
    """Keep up to `_MAX_POSTING_LIST_ROWS` of the `key << 32 | row` postings of each key.

    The rows are selected pseudo-randomly, because the first rows of a corpus may not be representative.
    """
    postings = np.sort(_multiply_rows(postings, _ROW_MULTIPLIER))
    keys, is_kept = postings >> np.uint64(32), np.ones(len(postings), np.bool_)
    is_kept[_MAX_POSTING_LIST_ROWS:] = keys[_MAX_POSTING_LIST_ROWS:] != keys[:-_MAX_POSTING_LIST_ROWS]
    return _multiply_rows(np.compress(is_kept, postings), pow(_ROW_MULTIPLIER, -1, 1 << 32))


def _multiply_rows(postings: Array, factor: int) -> Array:
    """Multiply the low 32 bits of each posting by `factor`, modulo 2**32."""
    rows = postings.astype(np.uint32)
    return np.asarray(postings - rows + rows * np.uint32(factor))


@kernel
def _count_hits(
    passage_offsets: Array, posting_starts: Array, posting_ends: Array, posting_rows: Array, row_count: int
) -> tuple[Array, Array, Array]:
    """Count the keys of each passage whose posting list contains each row. All arrays are int64.

    Args:
        passage_offsets: The start of each passage in the concatenated keys: (passages + 1,).
        posting_starts, posting_ends: The slice of `posting_rows` for each concatenated key: (keys,).
        row_count: An exclusive upper bound of `posting_rows`.

    Returns:
        Parallel arrays of passage indices, rows and nonzero hit counts.
    """
    row_hit_counts = np.zeros(row_count, np.int64)
    results = np.empty((3, 1024), np.int64)
    result_count = 0
    for passage_index in range(len(passage_offsets) - 1):
        first_result_index = result_count
        for key_index in range(passage_offsets[passage_index], passage_offsets[passage_index + 1]):
            for row in posting_rows[posting_starts[key_index] : posting_ends[key_index]]:
                if row_hit_counts[row] == 0:
                    if result_count == results.shape[1]:
                        results = np.concatenate((results, results), axis=1)
                    results[0, result_count], results[1, result_count] = passage_index, row
                    result_count += 1
                row_hit_counts[row] += 1
        for index in range(first_result_index, result_count):
            results[2, index], row_hit_counts[results[1, index]] = row_hit_counts[results[1, index]], 0
    return results[0, :result_count], results[1, :result_count], results[2, :result_count]


@kernel
def _count_occurrences(
    passage_keys: Array,
    document_keys: Array,
    shingles_per_key: float,
    title_word_count: int,
    side: int,
    is_source: bool,
    signatures: Array,
    frequencies: Array,
) -> None:
    """Add one document to the document frequencies of one passage's keys.

    Args:
        passage_keys: Sorted and distinct: (keys,) uint32.
        document_keys: The document's keys from `CorpusPair.iter_keys`: uint32.
        shingles_per_key: The number of shingles that each of `document_keys` represents.
        title_word_count: The number of words before the document's body.
        side: 0 for a test document, 1 for a train document.
        is_source: Whether it is a source document of the passage. Those count only towards a template.
        signatures: The number of documents counted so far, then for each the minimum and the maximum of
            its keys outside the passage: int64, updated in place.
        frequencies: Document counts by category and key: (5, keys) int8, updated in place.
    """
    has_key = np.zeros(len(passage_keys), np.bool_)
    shared_count = run_length = max_run_length = 0
    min_key, max_key, starts_with_passage = 1 << 32, 0, False
    for position in range(len(document_keys)):
        key_index = find_lower_bound(passage_keys, 0, len(passage_keys) - 1, document_keys[position])
        if passage_keys[key_index] == document_keys[position]:
            has_key[key_index], run_length = True, 0
            shared_count += 1
            starts_with_passage |= position == 0
        else:
            min_key, max_key = min(min_key, document_keys[position]), max(max_key, document_keys[position])
            run_length += position * shingles_per_key >= title_word_count
            max_run_length = max(max_run_length, run_length)
    # As in MinHash, an equal extreme key indicates similar remaining text: a version of a counted document.
    for position in range(1, 2 * signatures[0], 2):
        if signatures[position] == min_key or signatures[position + 1] == max_key:
            return
    signatures[2 * signatures[0] + 1], signatures[2 * signatures[0] + 2] = min_key, max_key
    signatures[0] += 1
    has_distinct_text = max_run_length * shingles_per_key >= _MIN_DISTINCT_TEXT_SHINGLES
    # A passage at the start of a document includes its title, so it is not a stock phrase there.
    is_stock_phrase = not starts_with_passage and shared_count * shingles_per_key < (
        MAX_STOCK_PHRASE_SHINGLES if has_distinct_text else MAX_PLACEHOLDER_SHINGLES
    )
    for key_index in range(len(passage_keys)):
        frequencies[_STOCK_PHRASE, key_index] += has_key[key_index] and is_stock_phrase and not is_source
        frequencies[_FOOTER + side, key_index] += (
            has_key[key_index] and 3 * shared_count <= len(document_keys) and not is_source
        )
        frequencies[_TEMPLATE + side, key_index] += has_key[key_index] and has_distinct_text
