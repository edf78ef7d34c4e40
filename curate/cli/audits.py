"""The `audit` and `fingerprint` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import curate
from curate.cli.options import CorporaArgument, FieldOptions, SchedulerOption, SkipInvalidOption
from harvest.common.console import print_table, sanitize_text
from harvest.common.errors import CheckFailed, InputError
lazy from curate.leakage.api import Audit

# A larger matrix is printed without the cells that have no leak.
_MAX_FULL_MATRIX_CELLS = 40


def run_audit(
    *,
    corpus: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="CORPUS",
            help="Instead of --train and --test: compare the splits of one corpus, or several corpora.",
        ),
    ] = None,
    train: Annotated[
        list[Path] | None, typer.Option(metavar="CORPUS...", help="Training corpora or fingerprints.")
    ] = None,
    test: Annotated[
        list[Path] | None, typer.Option(metavar="CORPUS...", help="Test corpora or fingerprints.")
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Output directory for the leaks, summary and report.")
    ] = Path("audit"),
    rule: Annotated[
        Literal["default", "title"],
        typer.Option(help="Matching rule. `title` matches only equal normalised titles."),
    ] = "default",
    jaccard: Annotated[
        float,
        typer.Option(metavar="FRACTION", help="Minimum Jaccard similarity of word 5-grams for a leak."),
    ] = 0.5,
    containment: Annotated[
        float,
        typer.Option(
            metavar="FRACTION", help="Minimum fraction of the shorter text that is shared for a leak."
        ),
    ] = 0.6,
    fail_above: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            min=0,
            max=100,
            help="Exit with code 1 if more than this percentage of any test set leaks.",
        ),
    ] = None,
    clean_directory: Annotated[
        Path | None,
        typer.Option(
            "--clean", metavar="DIR", help="Write the training sets without their leaking records to DIR."
        ),
    ] = None,
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Find test documents that also occur in a training set."""
    if bool(train) != bool(test) or bool(corpus) == bool(train):
        raise InputError(
            "Invalid combination of CORPUS, --train and --test.",
            "Specify either both --train and --test, or only CORPUS arguments.",
        )
    result = curate.audit(
        corpus or train or [],
        test or None,
        output_directory,
        rule=rule,
        jaccard=jaccard,
        containment=containment,
        clean=clean_directory,
        fields=fields,
        skip_bad=skip_invalid,
        scheduler=scheduler,
    )
    _print_audit(result)
    for test_set in result.summary["test"] if fail_above is not None else ():
        if 100 * test_set["leaked"] > fail_above * test_set["documents"]:
            raise CheckFailed(
                f"{test_set['percent']:g}% of {test_set['name']} leaks, "
                f"which exceeds the --fail-above limit of {fail_above:g}%.",
                "Use --clean DIR to write the training set without the leaking records.",
            )


def run_fingerprint(
    *,
    corpus: CorporaArgument,
    output_path: Annotated[Path, typer.Option("--out", metavar="FILE", help="Output fingerprint file.")],
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
) -> None:
    """Write a text-free fingerprint of a corpus for audits."""
    result = curate.fingerprint(corpus, output_path, fields=fields, skip_bad=skip_invalid)
    print(sanitize_text(f"{result.path}: {result.documents:,} documents in {result.size:,} bytes"))


def _print_audit(result: Audit) -> None:
    summary = result.summary
    test_set_sizes = {test_set["name"]: test_set["documents"] for test_set in summary["test"]}
    cells = summary["matrix"]
    printed_cells = (
        cells if len(cells) <= _MAX_FULL_MATRIX_CELLS else [cell for cell in cells if cell["leaked"]]
    )
    rows = [
        (
            cell["test"],
            cell["train"],
            test_set_sizes[cell["test"]],
            cell["leaked"],
            round(cell["percent"], 1),
            cell["suspects"],
        )
        for cell in printed_cells
    ]
    print_table(("test", "train", "documents", "leaked", "%", "suspects"), rows)
    if len(printed_cells) < len(cells):
        print(f"The other {len(cells) - len(printed_cells):,} comparisons found no leak.")
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in summary["reasons"].items())
    print(
        f"\n{result.leaked:,} of {summary['test_documents']:,} test documents ({summary['percent']:.1f}%) "
        f"leak from {summary['train_documents']:,} train documents{f': {reasons}' if reasons else ''}."
    )
    if composite_count := sum(test_set["stitched"] for test_set in summary["test"]):
        print(
            f"{composite_count:,} other test documents mostly occur in train, but in no single document: "
            "see novelty.jsonl."
        )
    if summary["estimated"]:
        print("Matches with a fingerprint are estimates.")
    if summary["damaged_lines"]:
        print(f"{summary['damaged_lines']:,} invalid lines were not compared: see damaged.jsonl.")
    for path, record_count in result.cleaned.items():
        print(sanitize_text(f"Cleaned: {path} ({record_count:,} records)"))
    print(sanitize_text(f"Report: {result.report}"))
