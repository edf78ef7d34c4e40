"""The public functions `audit` and `fingerprint`, and their result types."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
lazy import pandas as pd

from curate.common.executor import start_job
from curate.common.files import check_outputs
from curate.common.results import OutputDirectory, Result, to_dataframe
from curate.common.validation import convert_settings, validate_choice
from curate.corpus import Inputs, load_nonempty_corpus, open_inputs
from curate.leakage.aggregation import MatchAggregator
from curate.leakage.decontamination import check_clean_directory, decontaminate, plan_clean_files
from curate.leakage.fingerprint import write_fingerprint
from curate.leakage.outputs import check_output_directory, write_outputs
from curate.leakage.plan import plan_audit
from curate.leakage.runner import run_comparisons
from curate.leakage.schema import Leak
from curate.overlap.thresholds import Overlap
from curate.readers import Fields
from harvest.common.atomic import stage_files
from harvest.common.logs import get_logger
from harvest.common.sequences import ensure_list

logger = get_logger(__name__)


@dataclass(frozen=True)
class Audit(Result):
    """The result of `audit`. `summary` is the content of `summary.json`."""

    summary: dict[str, Any] = field(repr=False)
    # The line count of each file in the `clean` directory.
    cleaned: dict[Path, int]

    @property
    def leaked(self) -> int:
        """The number of test documents with at least one leak."""
        return int(self.summary["leaked"])

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def to_pandas(self, part: str | None = None) -> pd.DataFrame:
        """Return `part` as a DataFrame: "leaks" (the default), "suspects", "novelty" or "matrix"."""
        if part == "matrix":
            return to_dataframe(self.summary["matrix"])
        frame = super().to_pandas(part)
        return (
            frame if len(frame) or part == "novelty" else frame.reindex(columns=list(Leak.__struct_fields__))
        )


@dataclass(frozen=True)
class FingerprintFile:
    """The result of `fingerprint`: the file's path, document count and size in bytes."""

    path: Path
    documents: int
    size: int

    def to_pandas(self) -> pd.DataFrame:
        return to_dataframe([{"path": str(self.path), "documents": self.documents, "size": self.size}])


def audit(
    train: Inputs,
    test: Inputs | None = None,
    out: str | Path | None = None,
    *,
    rule: Literal["default", "title"] = "default",
    jaccard: float = 0.5,
    containment: float = 0.6,
    clean: str | Path | None = None,
    fields: Fields | None = None,
    skip_bad: bool = False,
    scheduler: str | None = None,
) -> Audit:
    """Find the test documents that also occur in a training set, and write the evidence to `out`.

    Args:
        train: A corpus or fingerprint, or a list of them.
        test: Like `train`. If None, the splits of a single `train` corpus are compared with each other,
            and of several corpora each is compared with all others.
        out: The output directory. Defaults to a temporary directory that is deleted with the result.
        rule: "title" matches only by equal titles, in lower case and without punctuation.
        jaccard: The minimum Jaccard similarity of the word 5-grams of a matching pair.
        containment: Alternatively, the minimum fraction of the smaller text's 5-grams that are shared.
        clean: A directory in which to write the training sets without their leaking records.
        fields: Field names that override automatic detection.
        skip_bad: List invalid lines in `damaged.jsonl` instead of raising `InputError`.
        scheduler: The address of a Dask scheduler whose workers can access the inputs and `out`.
    """
    validate_choice(rule, ("default", "title"), "audit, `rule`")
    thresholds = convert_settings({"jaccard": jaccard, "containment": containment}, Overlap, "audit")
    inputs = [corpus for corpora in (train, test) if corpora is not None for corpus in ensure_list(corpora)]
    output_directory = OutputDirectory(out)
    check_output_directory(output_directory.path, inputs)
    with start_job(scheduler, output_directory.path) as temp_directory:
        plan = plan_audit(train, test, temp_directory, fields, skip_invalid=skip_bad)
        clean_files = {} if clean is None else plan_clean_files(plan)
        clean_directory = Path(clean or "").expanduser()
        if clean_files:
            check_clean_directory(clean_directory, clean_files, inputs, output_directory.path)

        run = run_comparisons(plan, thresholds, use_title_rule=rule == "title", skip_invalid=skip_bad)

        aggregator = MatchAggregator(plan, run, thresholds)
        summary = aggregator.build_summary(rule)

        row_counts, leaks = write_outputs(
            output_directory.path, aggregator, summary, collect_leaks=bool(clean_files)
        )

        clean_counts = (
            decontaminate(clean_directory, clean_files, aggregator, leaks, repeat_audit=rule == "default")
            if clean_files
            else {}
        )
    return Audit(output_directory, row_counts, msgspec.to_builtins(summary), clean_counts)


def fingerprint(
    corpus: Inputs, out: str | Path, *, fields: Fields | None = None, skip_bad: bool = False
) -> FingerprintFile:
    """Write a fingerprint of `corpus` to the file `out`, which `audit` accepts instead of the corpus.

    It contains no text, and preserves the corpus's splits. `fields` and `skip_bad` are as in `audit`,
    except that invalid lines are only counted in a warning.
    """
    output_path = Path(out).expanduser()
    check_outputs([output_path], ensure_list(corpus))
    with start_job() as temp_directory, stage_files(output_path.parent) as staging_directory:
        documents = load_nonempty_corpus(
            open_inputs(corpus, temp_directory, fields),
            columns=["title", "date", "split"],
            skip_invalid=skip_bad,
        )
        if invalid_count := len(documents.invalid_rows):
            logger.warning(f"Skipped {invalid_count:,} invalid lines.")
        checksum = write_fingerprint(
            documents, documents.get_input_splits(), staging_directory / output_path.name
        )
    return FingerprintFile(output_path, len(documents), checksum.size)
