"""Highlighting: maps the shingles that two documents share back to byte ranges of their original texts."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from curate.common.arrays import BATCH_BYTES, Array, find_slot, is_member, kernel, split_into_batches
from curate.common.executor import map_in_threads
from curate.corpus import Corpus
from curate.leakage.classification import Match
from curate.leakage.corpus_pair import CorpusPair
from curate.overlap.verification import batch_pairs_by_left_row
from curate.text.normalization import get_folding_table
from curate.text.shingles import SHINGLE_WIDTH, compute_shingles
from curate.text.tokens import Texts, tokenise

_MAX_PASSAGE_BYTES = 500
# Translates the bytes that JSON must escape to spaces. The result is the content of a valid JSON string
# literal, which the tokeniser requires, with the same byte offsets as the text.
_ESCAPES_TO_SPACES = bytes(32 if byte < 32 or byte in b'"\\' else byte for byte in range(256))


class HighlightedText(NamedTuple):
    """One document of a match. `text` is its title and body in UTF-8.

    Each of `shared_ranges` is the `[start, end]` byte offsets of a passage that both documents contain.
    """

    title: str
    text: bytes
    shared_ranges: list[list[int]]
    longest_range: list[int]

    @classmethod
    def from_ranges(cls, title: str, text: bytes, shared_ranges: list[list[int]]) -> HighlightedText:
        longest_range = max(shared_ranges, key=lambda span: span[1] - span[0], default=[0, 0])
        return cls(title, text, shared_ranges, longest_range)

    def extract_passage(self) -> str:
        """Return the longest shared passage, truncated at a space, or the title if there is none."""
        start, end = self.longest_range
        passage = self.text[start : min(end, start + _MAX_PASSAGE_BYTES)].decode(errors="ignore")
        if end - start > _MAX_PASSAGE_BYTES:
            passage = passage.rpartition(" ")[0] or passage
        return passage.strip() or self.title

    def extract_excerpt(self, max_bytes: int) -> list[str]:
        """Return up to `max_bytes` around the longest shared passage. Segments at odd indices are shared."""
        excerpt_start = max(min(self.longest_range[0] - max_bytes // 5, len(self.text) - max_bytes), 0)
        excerpt_end = min(excerpt_start + max_bytes, len(self.text))
        inner_boundaries = (
            min(max(offset, excerpt_start), excerpt_end)
            for span in self.shared_ranges
            if span[1] > excerpt_start and span[0] < excerpt_end
            for offset in span
        )
        boundaries = [excerpt_start, *inner_boundaries, excerpt_end]
        segments = [self.text[start:end].decode(errors="ignore") for start, end in pairwise(boundaries)]
        segments[0] = "… " * (excerpt_start > 0) + segments[0]
        segments[-1] += " …" * (excerpt_end < len(self.text))
        return segments


type _TextPair = tuple[HighlightedText, HighlightedText]


def highlight_matches(corpora: CorpusPair, matches: Sequence[Match]) -> Iterator[_TextPair]:
    """Return the (test, train) texts of `matches`, in order. The texts of a fingerprint are empty."""
    pair_rows = np.array([match[:2] for match in matches], np.int64).reshape(-1, 2)
    estimated_bytes = 6 * corpora.word_counts[pair_rows] + 100
    # Pairs with a very large document are processed first and grouped by that document, so that it is not
    # read again for each pair. The remaining pairs are processed lazily.
    large_indices = np.flatnonzero(estimated_bytes.max(axis=1, initial=0) > BATCH_BYTES // 2)
    larger_rows = (
        pair_rows[large_indices, estimated_bytes[large_indices].argmax(axis=1)]
        if len(large_indices)
        else large_indices
    )
    large_indices, larger_rows = large_indices[np.argsort(larger_rows, kind="stable")], np.sort(larger_rows)

    def highlight_batches(pair_indices: Array, batches: list[slice]) -> Iterator[_TextPair]:
        return chain.from_iterable(
            map_in_threads(lambda batch: _highlight_batch(corpora, pair_rows[pair_indices[batch]]), batches)
        )

    large_batches = batch_pairs_by_left_row(
        larger_rows,
        estimated_bytes[large_indices].max(axis=1, initial=0),
        estimated_bytes[large_indices].min(axis=1, initial=BATCH_BYTES),
    )
    large_results = dict(
        zip(large_indices.tolist(), highlight_batches(large_indices, large_batches), strict=True)
    )
    small_indices = np.setdiff1d(np.arange(len(pair_rows)), large_indices)
    small_results = highlight_batches(
        small_indices, split_into_batches(estimated_bytes[small_indices].sum(axis=1))
    )
    return (
        large_results.pop(index) if index in large_results else next(small_results)
        for index in range(len(pair_rows))
    )


def _highlight_batch(corpora: CorpusPair, pair_rows: Array) -> list[_TextPair]:
    """Highlight the pairs in `pair_rows`, (pairs, 2) int64, reading and tokenising each document once."""
    distinct_rows, document_indices = np.unique(pair_rows, return_inverse=True)
    documents = [
        document
        for corpus, _, local_rows in corpora.split_rows(distinct_rows)
        for document in _read_documents(corpus, local_rows)
    ]
    texts = Texts.from_literals([b'"%b"' % text.translate(_ESCAPES_TO_SPACES) for _, text in documents])
    hashes, offsets, _ = compute_shingles(texts)
    hashes &= np.uint64(0xFFFFFFFF)  # A sketch stores only these bits.
    document_keys, tokens = np.split(hashes, offsets[1:-1]), tokenise(texts, get_folding_table())
    for index, (_, text) in enumerate(documents):
        if not text:  # A fingerprint's sketch still highlights parts of the matching text.
            _, sketch_keys = next(corpora.iter_keys(distinct_rows[index : index + 1]))
            document_keys[index] = sketch_keys.astype(np.uint64)
    # Each pair in both directions, as (the document to highlight, its counterpart).
    directed_pairs = [
        pair
        for test_index, train_index in document_indices.reshape(-1, 2).tolist()
        for pair in ((test_index, train_index), (train_index, test_index))
    ]
    shingles = _prefilter_largest_document(document_keys)
    word_spans = np.split(tokens.spans, tokens.offsets[1:-1])
    runs = [
        _find_shared_runs(*shingles[index], shingles[counterpart][1], word_spans[index]).copy()
        for index, counterpart in directed_pairs
    ]
    run_counts = list(map(len, runs))
    # Each text starts after the opening quote of its literal.
    text_starts = texts.offsets[[index for index, _ in directed_pairs]] + 1
    source_offsets = tokens.normalized.get_source_offsets(np.concatenate(runs))
    byte_ranges = iter((source_offsets - np.repeat(text_starts, run_counts)[:, None]).tolist())
    highlighted_texts = [
        HighlightedText.from_ranges(*documents[index], list(islice(byte_ranges, run_count)))
        for (index, _), run_count in zip(directed_pairs, run_counts, strict=True)
    ]
    return list(zip(highlighted_texts[::2], highlighted_texts[1::2], strict=True))


def _prefilter_largest_document(document_keys: list[Array]) -> list[tuple[Array, Array]]:
    """Return the (shingle positions, keys) of each document.

    A document that is larger than all others together may be in many pairs, so it keeps only the keys
    that occur in one of the others.
    """
    largest_index = max(range(len(document_keys)), key=lambda index: len(document_keys[index]))
    largest_keys = document_keys[largest_index]
    remaining_keys = document_keys[:largest_index] + document_keys[largest_index + 1 :]
    shingles = [(np.arange(len(keys)), keys) for keys in remaining_keys]
    needs_filter = len(largest_keys) > sum(map(len, remaining_keys))
    positions = (
        np.flatnonzero(is_member(largest_keys, np.concatenate(remaining_keys)))
        if needs_filter
        else np.arange(len(largest_keys))
    )
    shingles.insert(largest_index, (positions, largest_keys[positions]))
    return shingles


def _read_documents(corpus: object, rows: Array) -> list[tuple[str, bytes]]:
    """Return the title, and the title and body in UTF-8, of each row. Both are empty for a fingerprint."""
    if not isinstance(corpus, Corpus):
        return [("", b"")] * len(rows)
    titles_and_bodies = corpus.select(rows).read_titles_and_bodies()
    return [(title, (f"{title}\n{body}" if title else body).encode()) for title, body in titles_and_bodies]


@kernel
def _find_shared_runs(positions: Array, keys: Array, counterpart_keys: Array, word_spans: Array) -> Array:
    """Find the maximal runs of a document's words that are covered by shingles in `counterpart_keys`.

    Args:
        positions: The index of the first word of each shingle, ascending: (shingles,) int64.
        keys: The key of each shingle: (shingles,) uint64.
        counterpart_keys: The keys of the matching document: uint64.
        word_spans: The start and end byte offsets of each word in the normalised text: (words, 2).

    Returns:
        The start and end byte offsets of each run in the normalised text: (runs, 2) int64.
    """
    table_size = 16
    while table_size < 3 * len(counterpart_keys):
        table_size *= 2
    table = np.zeros(table_size, np.uint64)
    for key in counterpart_keys:
        table[find_slot(table, key)] = key
    runs = np.empty((len(word_spans) // SHINGLE_WIDTH + 1, 2), np.int64)
    run_count, run_end = 0, -1
    for index in range(len(keys) if len(word_spans) else 0):
        if table[find_slot(table, keys[index])] != 0:
            position = positions[index]
            if position > run_end:
                runs[run_count, 0] = word_spans[position, 0]
                run_count += 1
            run_end = min(position + SHINGLE_WIDTH, len(word_spans))
            runs[run_count - 1, 1] = word_spans[run_end - 1, 1]
    return runs[:run_count]
