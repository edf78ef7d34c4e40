"""Per-document measurements that require stemming. They are cached, so that no text is stemmed twice.

PRMN stands for the four classes of keyphrase: present, reordered, mixed and unseen.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import tee

import numpy as np

from curate.common.arrays import Array, split_into_batches
from curate.common.executor import map_in_threads, parallel_map
from curate.corpus import Corpus, load_nonempty_corpus
from curate.readers import Part
from curate.text.presence import PRESENT, PRMN, classify_references
from curate.text.stems import TextStemmer, resolve_language
from harvest.common.logs import get_logger
from harvest.common.progress import track_progress

logger = get_logger(__name__)


class Measurements:
    """Per-document arrays, indexed by `Corpus.table_rows` so that all views of a corpus share them.

    Attributes:
        is_measured: (rows,) bool. The other arrays are valid only where it is true.
        word_counts: (rows,) int64, tokens in the title and body, including punctuation.
        prmn_counts: (rows, 4) int32, keyphrases per PRMN class.
        unseen_word_fractions: (rows,) float64, the fraction of distinct keyphrase stems not in the text.
        stemmer_names: (rows,) object, the name of the stemmer that was used.
        keyphrase_batches: Per batch, the table row (int32) and stem hash (uint64) of every keyphrase.
    """

    def __init__(self, row_count: int) -> None:
        self.is_measured = np.zeros(row_count, np.bool_)
        self.word_counts = np.zeros(row_count, np.int64)
        self.prmn_counts = np.zeros((row_count, len(PRMN)), np.int32)
        self.unseen_word_fractions = np.zeros(row_count)
        self.stemmer_names = np.empty(row_count, object)
        self.keyphrase_batches: list[tuple[Array, Array]] = []

    def get_keyphrases(self, table_rows: Array) -> tuple[Array, Array]:
        """Return the table row (int32) and stem hash (uint64) of every keyphrase of `table_rows`.

        The keyphrases of one document keep their order.
        """
        is_requested = np.zeros(len(self.is_measured), np.bool_)
        is_requested[table_rows] = True
        row_chunks, hash_chunks = [np.zeros(0, np.int32)], [np.zeros(0, np.uint64)]
        for batch_rows, batch_hashes in self.keyphrase_batches:
            row_chunks.append(batch_rows[mask := is_requested[batch_rows]])
            hash_chunks.append(batch_hashes[mask])
        return np.concatenate(row_chunks), np.concatenate(hash_chunks)


def load_unsketched_corpus(parts: Sequence[Part], columns: Sequence[str], skip_invalid: bool) -> Corpus:
    """Load `parts` with `columns` and the `split` column, for a job that does not compare texts.

    Such a job has no ledger, so skipped invalid lines are reported in a warning.
    """
    corpus = load_nonempty_corpus(
        parts, columns=[*columns, "split"], skip_invalid=skip_invalid, with_sketches=False
    )
    if invalid_count := len(corpus.invalid_rows):
        logger.warning(f"Skipped {invalid_count:,} invalid lines.")
    return corpus


def measure_documents(corpus: Corpus, default_language: str) -> Measurements:
    """Measure the documents of `corpus` that are not cached yet, and return the cache of its table."""
    cache = corpus.get_cached((Measurements, default_language), lambda: Measurements(corpus.table_row_count))
    pending = corpus.select(~cache.is_measured[corpus.table_rows])

    submitted_batches, batches = tee(
        _iter_language_batches(pending, default_language) if len(pending) else ()
    )
    results = parallel_map(
        _measure_batch, ((pending.detach(rows), stemmer) for rows, stemmer in submitted_batches)
    )
    with track_progress("Finding keyphrases", len(pending)) as progress:
        for (rows, stemmer), result in zip(batches, results, strict=True):
            word_counts, prmn_counts, unseen_word_fractions, keyphrase_hashes = result
            table_rows = pending.table_rows[rows]
            cache.word_counts[table_rows] = word_counts
            cache.prmn_counts[table_rows] = prmn_counts
            cache.unseen_word_fractions[table_rows] = unseen_word_fractions
            cache.stemmer_names[table_rows] = stemmer.name
            cache.is_measured[table_rows] = True
            keyphrase_rows = np.repeat(table_rows.astype(np.int32), prmn_counts.sum(axis=1))
            cache.keyphrase_batches.append((keyphrase_rows, keyphrase_hashes))
            progress.advance(len(rows))
    return cache


def _measure_batch(job: tuple[Corpus, TextStemmer]) -> tuple[Array, Array, Array, Array]:
    """Stem a batch of documents of one language, and classify their keyphrases.

    Returns:
        The word counts (documents,), PRMN counts (documents, 4), unseen word fractions (documents,), and
        the stem hash of the first variant of every keyphrase (keyphrases,).
    """
    batch, stemmer = job
    texts, references = batch.read_texts_and_references(np.arange(len(batch)))
    stems, token_offsets = stemmer.stem_texts(texts)
    presence = classify_references((stems, token_offsets), references, stemmer)
    keyphrase_rows = np.repeat(np.arange(len(batch)), np.diff(presence.text_offsets))
    prmn_counts = np.bincount(
        len(PRMN) * keyphrase_rows + presence.classes, minlength=len(PRMN) * len(batch)
    ).reshape(len(batch), -1)
    keyphrase_hashes = presence.keys[presence.phrase_offsets[:-1]]
    return np.diff(token_offsets), prmn_counts, presence.unseen_fractions, keyphrase_hashes


def compute_present_fractions(corpus: Corpus, default_language: str) -> Array:
    """Return the fraction of each document's keyphrases that occur in its text: (rows,) float64.

    It is NaN for a document without keyphrases.
    """
    if not any(part.fields.keyword for part in corpus.parts):
        return np.full(len(corpus), np.nan)
    prmn_counts = measure_documents(corpus, default_language).prmn_counts[corpus.table_rows]
    with np.errstate(invalid="ignore"):
        fractions: Array = prmn_counts[:, PRESENT] / prmn_counts.sum(axis=1)
    return fractions


def group_rows_by_language(corpus: Corpus, default_language: str) -> dict[str, Array]:
    """Return the rows of `corpus` by language code, resolved from their `language` field."""
    values, value_indices = corpus.factorize_column("language")
    codes, code_index_by_value = np.unique(
        [resolve_language(value, default_language) for value in values], return_inverse=True
    )
    return {
        code: np.flatnonzero(code_index_by_value[value_indices] == code_index)
        for code_index, code in enumerate(codes.tolist())
    }


def _iter_language_batches(corpus: Corpus, default_language: str) -> Iterator[tuple[Array, TextStemmer]]:
    """Return an iterator of (rows, stemmer) batches. The rows of a batch have the same language."""
    language_groups = (
        (rows, TextStemmer(code)) for code, rows in group_rows_by_language(corpus, default_language).items()
    )
    return (
        (rows[batch], stemmer)
        for rows, stemmer in language_groups
        for batch in split_into_batches(corpus.byte_lengths[rows])
    )


def map_language_batches[Result](
    corpus: Corpus,
    default_language: str,
    function: Callable[[Array, TextStemmer], Result],
    progress_label: str,
) -> Iterator[Result]:
    """Call `function(rows, stemmer)` on threads for each single-language batch, and yield the results."""
    batches = _iter_language_batches(corpus, default_language)
    with track_progress(progress_label, len(corpus)) as progress:
        for row_count, result in map_in_threads(lambda batch: (len(batch[0]), function(*batch)), batches):
            progress.advance(row_count)
            yield result
