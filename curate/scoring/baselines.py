"""The `baseline` function, which ranks candidate phrases by position (FirstPhrases) and by TF×IDF."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from curate.common.arrays import Array
from curate.common.executor import start_job
from curate.common.files import check_outputs, open_checksummed, to_json
from curate.common.results import OutputDirectory, Result
from curate.corpus import Corpus, Inputs, open_inputs
from curate.readers import Fields
from curate.scoring.candidates import extract_candidates
from curate.scoring.frequencies import KeyCounter
from curate.scoring.gold import index_rows_by_id, select_split
from curate.scoring.stop_lists import STOP_LIST_LANGUAGES, load_stop_list
from curate.statistics.measurements import (
    group_rows_by_language,
    load_unsketched_corpus,
    map_language_batches,
)
from curate.text.stems import TextStemmer, check_language
from harvest.common.atomic import stage_files
from harvest.common.errors import InputError
from harvest.common.logs import get_logger
from harvest.common.sequences import ensure_list

logger = get_logger(__name__)

METHODS = ("firstphrases", "tfidf")


def baseline(
    corpus: Inputs,
    out: str | Path | None = None,
    *,
    top: int = 50,
    split: str | None = None,
    language: str = "en",
    fields: Fields | None = None,
    skip_bad: bool = False,
) -> Result:
    """Write the predictions of both baselines to `firstphrases.jsonl` and `tfidf.jsonl`.

    Args:
        corpus: The documents. Document frequencies are counted in all of its splits.
        out: The output directory. Defaults to a temporary directory that lives as long as the result.
        top: The maximum number of phrases per document, which are written in rank order.
        split: The split to predict for, or "all". Defaults to the test split if `corpus` has one.
        language: The language of the records that do not specify one.
        fields: Overrides for the field names of `corpus`.
        skip_bad: Skip invalid rows instead of raising `InputError`.
    """
    check_language(language)
    if top < 1:
        raise InputError(f"--top must be at least 1, got {top}.", "Specify a positive number of phrases.")
    output_directory = OutputDirectory(out)
    check_outputs([output_directory.path / f"{method}.jsonl" for method in METHODS], ensure_list(corpus))
    with start_job() as temp_directory:
        full_corpus = load_unsketched_corpus(
            open_inputs(corpus, temp_directory, fields), ["language"], skip_bad
        )
        target_corpus = select_split(full_corpus, split)
        _check_stop_lists(target_corpus, language)
        document_ids = list(index_rows_by_id(target_corpus))
        with (
            stage_files(output_directory.path) as staging_directory,
            open_checksummed(staging_directory / "firstphrases.jsonl") as first_phrases_writer,
            open_checksummed(staging_directory / "tfidf.jsonl") as tfidf_writer,
        ):
            rankings = _rank_phrases(target_corpus, full_corpus, language, top)
            for document_id, json_lists in zip(document_ids, rankings, strict=True):
                for writer, json_list in zip((first_phrases_writer, tfidf_writer), json_lists, strict=True):
                    writer.write(b'{"id":%b,"predictions":%b}\n' % (to_json(document_id), json_list))
    return Result(output_directory, dict.fromkeys(METHODS, len(document_ids)))


def _check_stop_lists(corpus: Corpus, default_language: str) -> None:
    """Raise `InputError` if at least half of the documents have no stop list. If fewer, only warn."""
    unsupported_counts = {
        language: len(rows)
        for language, rows in group_rows_by_language(corpus, default_language).items()
        if not load_stop_list(language)
    }
    document_count, language_list = sum(unsupported_counts.values()), ", ".join(map(repr, unsupported_counts))
    if 2 * document_count >= len(corpus):
        raise InputError(
            f"There is no stop word list for {language_list}.",
            f"The baselines support these languages: {', '.join(STOP_LIST_LANGUAGES)}.",
        )
    if document_count:
        logger.warning(
            f"{document_count:,} documents are split into phrases only at punctuation: there is no stop word "
            f"list for {language_list}."
        )


def _rank_phrases(
    target_corpus: Corpus, full_corpus: Corpus, default_language: str, max_phrases: int
) -> Iterator[tuple[bytes, bytes]]:
    """Yield the (FirstPhrases, TF×IDF) rankings as JSON arrays, for each row of `target_corpus` in order."""
    document_frequencies = _count_document_frequencies(target_corpus, full_corpus, default_language)

    def rank_batch(rows: Array, stemmer: TextStemmer) -> dict[int, tuple[bytes, bytes]]:
        candidates = extract_candidates(target_corpus.read_texts(rows), stemmer)
        idf = np.log((1 + len(full_corpus)) / document_frequencies.get_counts(candidates.keys))
        # Negated, so that a stable ascending sort breaks ties by first occurrence.
        negated_tfidf = -candidates.term_frequencies * idf
        return {
            row: (
                candidates.to_json(np.arange(start, min(end, start + max_phrases))),
                candidates.to_json(start + negated_tfidf[start:end].argsort(kind="stable")[:max_phrases]),
            )
            for row, (start, end) in zip(rows.tolist(), pairwise(candidates.offsets.tolist()), strict=True)
        }

    # Batches are grouped by language, so rows arrive out of order.
    reorder_buffer, next_row = {}, 0
    for rankings in map_language_batches(target_corpus, default_language, rank_batch, "Ranking phrases"):
        reorder_buffer.update(rankings)
        while next_row in reorder_buffer:
            yield reorder_buffer.pop(next_row)
            next_row += 1


def _count_document_frequencies(
    target_corpus: Corpus, full_corpus: Corpus, default_language: str
) -> KeyCounter:
    """Return the document frequency in `full_corpus` of each candidate that occurs in `target_corpus`."""
    counter = KeyCounter()

    def iter_candidate_keys(corpus: Corpus, progress_label: str) -> Iterator[Array]:
        return map_language_batches(
            corpus,
            default_language,
            lambda rows, stemmer: extract_candidates(corpus.read_texts(rows), stemmer).keys,
            progress_label,
        )

    for keys in iter_candidate_keys(target_corpus, "Finding phrases"):
        counter.add_keys(keys)
    remaining_corpus = full_corpus.select(~np.isin(full_corpus.table_rows, target_corpus.table_rows))
    for keys in iter_candidate_keys(remaining_corpus, "Counting phrases"):
        counter.add_keys(keys[counter.get_counts(keys) > 0])
    return counter
