"""The public `stats` function and its result."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
lazy import pandas as pd

from curate.common.executor import start_job
from curate.common.results import to_dataframe
from curate.corpus import Inputs, open_inputs
from curate.corpus.corpus import SPLITS, UNPUBLISHED
from curate.corpus.naming import assign_corpus_names
from curate.readers import Fields
from curate.report.tables import Table, TabularResult
from curate.statistics.measurements import load_unsketched_corpus
from curate.statistics.schema import Figures
from curate.statistics.summary import REQUIRED_COLUMNS, compute_statistics
from curate.statistics.tables import build_statistics_tables
from curate.text.stems import check_language
from harvest.common.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SplitStatistics:
    """The statistics of one split of one corpus. `split` is None for the records without a split."""

    name: str  # The label in tables: "CORPUS/SPLIT", or "CORPUS" if the corpus has a single split.
    corpus: str
    split: str | None
    figures: Figures


@dataclass(frozen=True)
class Statistics(TabularResult):
    """The result of `stats`. `total` covers all documents, and `sets` has an entry per corpus and split."""

    total: Figures
    sets: list[SplitStatistics]
    damaged_lines: int  # The number of invalid input lines that were skipped.

    def build_tables(self) -> list[Table]:
        statistics_by_set = {entry.name: entry.figures for entry in self.sets}
        # A total is shown only for several splits of a single corpus.
        if len({entry.corpus for entry in self.sets}) == 1 < len(statistics_by_set):
            statistics_by_set["all"] = self.total
        return build_statistics_tables(statistics_by_set)

    def to_dict(self) -> dict[str, Any]:
        sets = [
            {"corpus": entry.corpus, "split": entry.split} | msgspec.to_builtins(entry.figures)
            for entry in self.sets
        ]
        return {
            "format": FORMAT_VERSION,
            **msgspec.to_builtins(self.total),
            "damaged_lines": self.damaged_lines,
            "sets": sets,
        }

    def to_pandas(self) -> pd.DataFrame:
        """Return one row per corpus and split, with the scalar statistics as columns."""
        rows = []
        for entry in self.to_dict()["sets"]:
            scalars = {
                key: value for key, value in entry.items() if key != "dates" and not isinstance(value, dict)
            }
            prmn_percents = {f"{name}_percent": percent for name, percent in entry["prmn"].items()}
            date_range = {f"{bound}_date": (entry["dates"] or {}).get(bound) for bound in ("first", "last")}
            rows.append(scalars | prmn_percents | {"categories": len(entry["categories"])} | date_range)
        return to_dataframe(rows)


def stats(
    corpus: Inputs, *, language: str = "en", fields: Fields | None = None, skip_bad: bool = False
) -> Statistics:
    """Compute the statistics of one or several corpora, per split and in total.

    `language` selects the stemmer for records without a `language` field.
    """
    check_language(language)
    if not (inputs_by_name := assign_corpus_names(corpus)):
        raise InputError("`corpus` is an empty list.", "Specify at least one corpus.")
    with start_job() as temp_directory:
        parts_by_corpus = [open_inputs(inputs, temp_directory, fields) for inputs in inputs_by_name.values()]
        all_parts = [part for parts in parts_by_corpus for part in parts]
        all_records = load_unsketched_corpus(all_parts, REQUIRED_COLUMNS, skip_bad)
        total = compute_statistics(all_records, language)
        corpus_index_by_part = np.repeat(np.arange(len(parts_by_corpus)), list(map(len, parts_by_corpus)))
        corpus_indices = corpus_index_by_part[all_records.part_indices]
        split_indices = all_records.get_input_splits()
        sets = []
        for corpus_index, name in enumerate(inputs_by_name):
            is_in_corpus = corpus_indices == corpus_index
            used_splits = [index for index in (0, 1, 2, UNPUBLISHED) if index in split_indices[is_in_corpus]]
            for split_index in used_splits or [UNPUBLISHED]:
                split = None if split_index == UNPUBLISHED else SPLITS[split_index]
                subset = all_records.select(is_in_corpus & (split_indices == split_index))
                statistics = (
                    total if len(subset) == len(all_records) else compute_statistics(subset, language)
                )
                label = f"{name}/{split or 'other'}" if len(used_splits) > 1 else name
                sets.append(SplitStatistics(label, name, split, statistics))
    return Statistics(total, sets, len(all_records.invalid_rows))
