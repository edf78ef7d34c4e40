"""The `dedup`, `split` and `convert` commands, which transform a corpus into new files."""

from pathlib import Path
from typing import Annotated

import typer

import curate
from curate.cli.options import (
    CorporaArgument,
    FieldOptions,
    KeepSplitsOption,
    LanguageOption,
    OutputDirectoryOption,
    SchedulerOption,
    SkipInvalidOption,
)
from harvest.common.console import print_table
lazy from curate.common.results import Result

SplitSizeOption = Annotated[
    str,
    typer.Option(metavar="SIZE", help="Split size: a count such as 1000, or a fraction such as 0.1 or 10%."),
]


def run_dedup(
    *,
    corpus: CorporaArgument,
    output_directory: OutputDirectoryOption,
    jaccard: Annotated[
        float,
        typer.Option(metavar="FRACTION", help="Minimum Jaccard similarity of word 5-grams for a duplicate."),
    ] = 0.8,
    same_title_jaccard: Annotated[
        float,
        typer.Option(
            metavar="FRACTION", help="Lower threshold for records with equal titles, unless the dates differ."
        ),
    ] = 0.5,
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Remove near duplicates, each verified against a kept record."""
    result = curate.dedup(
        corpus,
        output_directory,
        jaccard=jaccard,
        same_title_jaccard=same_title_jaccard,
        fields=fields,
        skip_bad=skip_invalid,
        scheduler=scheduler,
    )
    _print_record_counts(result)


def run_split(
    *,
    corpus: CorporaArgument,
    output_directory: OutputDirectoryOption,
    dev: SplitSizeOption = "0.1",
    test: SplitSizeOption = "0.1",
    stratify: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD",
            help="Field to stratify by. Repeatable. Default: categories, length and present_keyphrases.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Random seed.")] = 0,
    language: LanguageOption = "en",
    keep_splits: KeepSplitsOption = False,
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Split into train, dev and test without overlap between them."""
    result = curate.split(
        corpus,
        output_directory,
        dev=dev,
        test=test,
        stratify=stratify and [name.strip() for names in stratify for name in names.split(",")],
        seed=seed,
        language=language,
        keep_splits=keep_splits,
        fields=fields,
        skip_bad=skip_invalid,
        scheduler=scheduler,
    )
    _print_record_counts(result)


def run_convert(
    *,
    corpus: CorporaArgument,
    output_path: Annotated[Path, typer.Option("--out", metavar="FILE", help="Output JSON Lines file.")],
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
) -> None:
    """Convert a corpus from any supported format to JSON Lines."""
    _print_record_counts(curate.convert(corpus, output_path, fields=fields, skip_bad=skip_invalid))


def _print_record_counts(result: Result) -> None:
    print_table(
        ("records", "file"), [(count, result.get_part_path(part)) for part, count in result.counts.items()]
    )
