"""The `score` function and its result, `Scores`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
lazy import pandas as pd

from curate.common.arrays import Array
from curate.common.executor import start_job
from curate.common.results import Result, to_dataframe
from curate.common.validation import validate_choice
from curate.corpus import Corpus, Inputs, open_inputs
from curate.corpus.naming import assign_corpus_names
from curate.readers import CorpusInput, Fields
from curate.report.tables import Table, TabularResult
from curate.scoring.document_scores import SUBSETS, score_documents
from curate.scoring.gold import select_split
from curate.scoring.leaks import load_leak_mask
from curate.scoring.measures import MEASURES
from curate.scoring.prediction_files import PredictionEntry, read_entries, to_entries
from curate.scoring.predictions import SystemPredictions, align_predictions
from curate.scoring.summary import (
    FORMAT_VERSION,
    Summary,
    SystemScores,
    compute_correlations,
    compute_leak_effects,
    compute_means,
    run_paired_tests,
)
from curate.scoring.tables import build_score_tables
from curate.statistics.measurements import load_unsketched_corpus
from curate.statistics.summary import group_rows_by_category
from curate.text.stems import check_language
from harvest.common.console import sanitize_line
from harvest.common.errors import InputError
from harvest.common.logs import get_logger
from harvest.common.sequences import ensure_list

logger = get_logger(__name__)

# A file or DataFrame, a mapping from ids to phrases, one list of phrases per gold document in order, or the
# result of `baseline`.
type Predictions = CorpusInput | Mapping[Any, Any] | Sequence[Any] | Result
_MAIN_MEASURES = ("F@5", "F@10", "F@M", "F@O", "MAP", "MRR", "NDCG", "Bpref")
_PART_NAMES = ("scores", "categories", "leaks", "tests", "kendall", "documents")


@dataclass(frozen=True)
class Scores(TabularResult):
    """The result of `score`. `summary` contains the aggregates, and `to_pandas` also per-document scores."""

    summary: Summary
    # The measures that the tables show. If empty, the defaults apply.
    _requested_measures: Sequence[str] = field(repr=False)
    # (documents,) ids of the scored documents.
    _document_ids: Array = field(repr=False)
    # (systems, subsets, documents, measures) float64 percentages, as from `score_documents`.
    _document_scores: Array = field(repr=False)

    def build_tables(self) -> list[Table]:
        return build_score_tables(
            self.summary, self._requested_measures or MEASURES, self._requested_measures or _MAIN_MEASURES
        )

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self.summary)  # type: ignore[no-any-return]

    def to_pandas(self, part: str = "scores") -> pd.DataFrame:
        """Return one `part`: "scores", "categories", "leaks", "tests", "kendall" or "documents"."""
        validate_choice(part, _PART_NAMES, "to_pandas")
        if part == "tests":
            return to_dataframe(msgspec.to_builtins(self.summary.tests))
        if part == "kendall":
            return to_dataframe(
                [
                    {"over": ranked_unit, "measure": measure, **taus}
                    for ranked_unit, correlations in self.summary.kendall.items()
                    for measure, taus in correlations.items()
                ]
            )
        return to_dataframe(
            [
                {"system": system.name} | row
                for system, scores in zip(self.summary.systems, self._document_scores, strict=True)
                for row in self._build_system_rows(part, system, scores)
            ]
        )

    def _build_system_rows(self, part: str, system: SystemScores, scores: Array) -> list[dict[str, Any]]:
        """Return the DataFrame rows of one `system`, whose `scores` are (subsets, documents, measures)."""
        if part == "leaks":
            return [msgspec.structs.asdict(effect) for effect in system.leaks]
        if part == "documents":
            return [
                {"subset": subset, "id": document_id, **dict(zip(MEASURES, values, strict=True))}
                for subset, subset_scores in zip(SUBSETS, scores, strict=True)
                for document_id, values in zip(self._document_ids, subset_scores.tolist(), strict=True)
                if not np.isnan(values[0])
            ]
        if part == "categories":
            return [
                {"category": category, "subset": subset, **means}
                for category, means_by_subset in system.categories.items()
                for subset, means in means_by_subset.items()
            ]
        return [{"subset": subset, **means} for subset, means in system.scores.items()]


def score(
    gold: Inputs,
    predictions: Predictions | None = None,
    *,
    systems: Mapping[str, Predictions] | None = None,
    leaks: str | Path | Result | None = None,
    split: str | None = None,
    language: str = "en",
    measures: str | Sequence[str] = (),
    prediction_field: str | None = None,
    stemmed: bool = False,
    fields: Fields | None = None,
    skip_bad: bool = False,
) -> Scores:
    """Score keyphrase predictions against the reference keyphrases of a corpus.

    Args:
        gold: The corpus with the references. Documents without references are not scored.
        predictions: The predictions of one system, or a list of paths or DataFrames with one per system.
        systems: Predictions by system name, in addition to `predictions`.
        leaks: An audit result, its directory or its `leaks.jsonl`, to compare leaked and clean documents.
        split: The split to score, or "all". Defaults to the test split if `gold` has one.
        language: The stemming language for records that do not specify one.
        measures: The measures to show in tables. All measures are computed regardless.
        prediction_field: The field that contains the predictions. By default it is detected.
        stemmed: Whether the predictions are already stemmed.
        fields: Overrides for the field names of `gold`.
        skip_bad: Skip invalid rows of `gold` instead of raising `InputError`.
    """
    check_language(language)
    canonical_measures = {name.lower(): name for name in MEASURES}
    measures = [
        validate_choice(
            canonical_measures.get(name.lower().replace("f1@", "f@"), name), MEASURES, "--measures"
        )
        for name in (measures.replace(",", " ").split() if isinstance(measures, str) else measures)
    ]
    if not (system_inputs := _assign_system_names(predictions) | dict(systems or {})):
        raise InputError("There are no predictions to score.", "Specify `predictions` or `systems`.")
    with start_job() as temp_directory:
        parts = open_inputs(gold, temp_directory, fields)
        corpus = select_split(load_unsketched_corpus(parts, ["language", "categories"], skip_bad), split)
        aligned_systems = {
            name: align_predictions(
                name,
                _load_entries(name, system_input, temp_directory, prediction_field),
                corpus,
                prediction_field,
                stemmed,
                temp_directory,
            )
            for name, system_input in system_inputs.items()
        }
        leaks_path = leaks.path if isinstance(leaks, Result) else leaks
        is_leaked = (
            None
            if leaks_path is None
            else load_leak_mask(Path(leaks_path).expanduser(), corpus, temp_directory)
        )
        scores = score_documents(corpus, list(aligned_systems.values()), language)
        # A document without references is NaN for every system and measure in subset 0, "all".
        scored_rows = np.flatnonzero(~np.isnan(scores[0, 0, :, 0]))
        if not len(scored_rows):
            raise InputError(
                f"{corpus.get_origin(0)[0]}: no document has keyphrases.",
                "Specify the keyphrase field with --keyword-field.",
            )
        scores = scores[:, :, scored_rows] if len(scored_rows) < len(corpus) else scores
        summary = _build_summary(
            corpus,
            scored_rows,
            aligned_systems,
            scores,
            None if is_leaked is None else is_leaked[scored_rows],
        )
    _log_coverage_warnings(summary)
    return Scores(summary, measures, corpus.ids[scored_rows], scores)


def _assign_system_names(predictions: Predictions | None) -> dict[str, Predictions]:
    """Split `predictions` into systems, named after their paths or else generically."""
    if predictions is None:
        return {}
    if isinstance(predictions, Result):
        return {name: predictions.get_part_path(name) for name in predictions.counts}
    items: Sequence[Any] = ensure_list(predictions)
    if all(isinstance(item, str | os.PathLike) for item in items):
        return dict(assign_corpus_names(items))
    if all(hasattr(item, "columns") for item in items) and len(items) > 1:
        return {f"system {number}": frame for number, frame in enumerate(items, 1)}
    return {"system": predictions}


def _load_entries(
    system_name: str, predictions: Predictions, temp_directory: Path, prediction_field: str | None
) -> Iterable[PredictionEntry]:
    if isinstance(predictions, str | os.PathLike):
        return read_entries(Path(predictions).expanduser(), temp_directory, prediction_field)
    return to_entries(system_name, predictions)


def _build_summary(
    corpus: Corpus,
    scored_rows: Array,
    systems: dict[str, SystemPredictions],
    scores: Array,
    is_leaked: Array | None,
) -> Summary:
    """Aggregate the per-document scores.

    Args:
        scored_rows: (documents,) int64 rows of `corpus` that have references.
        scores: (systems, subsets, documents, measures) float64 percentages for `scored_rows`.
        is_leaked: (documents,) bool for `scored_rows`, or None without an audit.
    """
    rows_by_category = group_rows_by_category(corpus.select(scored_rows))
    return Summary(
        format=FORMAT_VERSION,
        documents=len(scored_rows),
        without_keyphrases=len(corpus) - len(scored_rows),
        leaked=None if is_leaked is None else int(is_leaked.sum()),
        systems=[
            SystemScores(
                name=name,
                missing_ids=[corpus.ids[row] for row in scored_rows.tolist() if system.spans[row] is None],
                unknown_ids=system.unknown_ids,
                scores=compute_means(system_scores),
                categories={
                    category: compute_means(system_scores[:, rows])
                    for category, rows in rows_by_category.items()
                },
                leaks=[] if is_leaked is None else list(compute_leak_effects(system_scores, is_leaked)),
            )
            for (name, system), system_scores in zip(systems.items(), scores, strict=True)
        ],
        tests=list(run_paired_tests(list(systems), scores)),
        kendall=compute_correlations(scores),
    )


def _log_coverage_warnings(summary: Summary) -> None:
    if summary.without_keyphrases:
        logger.warning(
            f"{summary.without_keyphrases:,} gold documents have no keyphrases and are not scored."
        )
    for system in summary.systems:
        ids_by_description = {
            "documents are missing and score zero": system.missing_ids,
            "ids are not in the gold corpus": system.unknown_ids,
        }
        for description, ids in ids_by_description.items():
            if ids:
                example_ids = ", ".join(ids[:5]) + ", ..." * (len(ids) > 5)
                logger.warning(sanitize_line(f"{system.name}: {len(ids):,} {description}: {example_ids}"))
