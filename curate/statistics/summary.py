"""Aggregation of per-document measurements into the statistics of a set of documents."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from curate.common.arrays import Array
from curate.corpus import Corpus
from curate.corpus.corpus import parse_labels
from curate.statistics.measurements import measure_documents
from curate.statistics.schema import Dates, Figures
from curate.text.presence import PRESENT, PRMN

REQUIRED_COLUMNS = ("language", "categories", "date")
# The inclusive lower bound of each bin in the histogram of assignments per unique keyphrase.
_ASSIGNMENT_BIN_STARTS = (1, 2, 3, 4, 5, 10, 100, 1000)
# YYYY, YYYY-MM or YYYY-MM-DD, except in the year 0001, which marks a date that was parsed without a year.
_DATE_PATTERN = re.compile(r"(?!0001)\d{4}(-\d\d){0,2}")


def compute_statistics(corpus: Corpus, default_language: str) -> Figures:
    measurements, rows = measure_documents(corpus, default_language), corpus.table_rows
    keyphrase_counts = measurements.prmn_counts[rows].sum(axis=1)
    annotated_rows = rows[keyphrase_counts > 0]
    prmn_percents = (
        100 * measurements.prmn_counts[annotated_rows] / keyphrase_counts[keyphrase_counts > 0, None]
    )
    assignment_counts = np.unique(measurements.get_keyphrases(rows)[1], return_counts=True)[1]
    return Figures(
        documents=len(rows),
        documents_with_keyphrases=len(annotated_rows),
        words=compute_stable_mean(measurements.word_counts[rows]),
        keyphrases=compute_stable_mean(keyphrase_counts),
        unique_keyphrases=len(assignment_counts),
        assignments_per_keyphrase=compute_stable_mean(assignment_counts),
        assignments=_bin_assignment_counts(assignment_counts),
        absent_percent=compute_stable_mean(100 - prmn_percents[:, PRESENT]),
        prmn=dict(zip(PRMN, map(compute_stable_mean, prmn_percents.T), strict=True)),
        prmn_counts=dict(zip(PRMN, measurements.prmn_counts[rows].sum(axis=0).tolist(), strict=True)),
        unseen_words_percent=compute_stable_mean(100 * measurements.unseen_word_fractions[annotated_rows]),
        categories={label: len(members) for label, members in group_rows_by_category(corpus).items()},
        dates=_summarize_dates(Counter(corpus.dates.tolist())),
        stemmers=sort_by_frequency(Counter(measurements.stemmer_names[rows].tolist())),
    )


def group_rows_by_category(corpus: Corpus) -> dict[str, Array]:
    """Return the rows of `corpus` by category, largest category first. A row may be in several."""
    values, value_indices = corpus.factorize_column("categories")
    rows_by_value = np.split(np.argsort(value_indices, kind="stable"), np.cumsum(np.bincount(value_indices)))
    chunks_by_label = defaultdict(list)
    for value, rows in zip(values, rows_by_value, strict=False):
        for label in set(parse_labels(value)) - {""}:
            chunks_by_label[label].append(rows)
    rows_by_label = {label: np.concatenate(chunks) for label, chunks in chunks_by_label.items()}
    row_counts = {label: len(rows) for label, rows in rows_by_label.items()}
    return {label: rows_by_label[label] for label in sort_by_frequency(row_counts)}


def compute_stable_mean(values: Array) -> float | None:
    """Return the mean of `values` to 4 decimals, or None if there are none.

    The values are sorted first, so that floating-point rounding does not depend on the document order.
    """
    return round(float(np.sort(values).mean()), 4) if len(values) else None


def sort_by_frequency(counts: Mapping[str, int]) -> dict[str, int]:
    """Return `counts` ordered by descending count, then by key."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _bin_assignment_counts(assignment_counts: Array) -> dict[str, int]:
    """Return the number of unique keyphrases per bin, under labels such as "1", "5-9" and "1000+"."""
    starts = _ASSIGNMENT_BIN_STARTS
    labels = [str(start) if end == start + 1 else f"{start}-{end - 1}" for start, end in pairwise(starts)]
    bin_counts = np.bincount(np.searchsorted(starts, assignment_counts, "right") - 1, minlength=len(starts))
    return dict(zip([*labels, f"{starts[-1]}+"], bin_counts.tolist(), strict=True))


def _summarize_dates(counts_by_date: Counter[str]) -> Dates | None:
    if not (dates := sorted(filter(_DATE_PATTERN.fullmatch, counts_by_date))):
        return None
    counts_by_year: Counter[str] = Counter()
    for date in dates:
        counts_by_year[date[:4]] += counts_by_date[date]
    return Dates(dates[0], dates[-1], counts_by_year.total(), dict(counts_by_year))
