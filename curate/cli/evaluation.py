"""The `stats`, `score` and `baseline` commands, for keyphrase statistics and evaluation."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import curate
from curate.cli.option_groups import OptionGroup
from curate.cli.options import (
    CorporaArgument,
    FieldOptions,
    LanguageOption,
    OutputDirectoryOption,
    SkipInvalidOption,
)
from harvest.common.cli import JsonOption
from harvest.common.console import print_table
from harvest.common.errors import InputError

SplitOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Split to use: train, dev, test or all. Default: test, if it exists."),
]


def _select_formatter(
    as_json: JsonOption = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print the tables as Markdown.")] = False,
    as_latex: Annotated[
        bool, typer.Option("--latex", help="Print the tables as LaTeX, using booktabs.")
    ] = False,
) -> Callable[[Any], str]:
    """Return a function that formats a result in the selected format, or by default as plain text."""
    if as_json + as_markdown + as_latex > 1:
        raise InputError(
            "--json, --markdown and --latex are mutually exclusive.", "Specify only one output format."
        )
    if as_json:
        return lambda result: json.dumps(result.to_dict(), indent=2)
    return lambda result: (
        result.to_markdown() if as_markdown else result.to_latex() if as_latex else str(result)
    )


FormatOptions = Annotated[Callable[[Any], str], OptionGroup(_select_formatter)]


def run_stats(
    *,
    corpus: CorporaArgument,
    language: LanguageOption = "en",
    format_result: FormatOptions,
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
) -> None:
    """Count documents, words, and present and absent keyphrases."""
    print(format_result(curate.stats(corpus, language=language, fields=fields, skip_bad=skip_invalid)))


def run_score(
    *,
    gold: Annotated[
        list[Path], typer.Option(metavar="CORPUS...", help="Corpora with the reference keyphrases.")
    ],
    predictions: Annotated[
        list[Path], typer.Option(metavar="FILE...", help="Prediction files, one per system.")
    ],
    leaks: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Audit output directory or leaks.jsonl, to compare leaked and clean documents.",
        ),
    ] = None,
    split: SplitOption = None,
    language: LanguageOption = "en",
    measures: Annotated[
        str, typer.Option(metavar="LIST", help="Comma-separated measures for the tables, such as F@10,MAP.")
    ] = "",
    prediction_field: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name of the prediction field. Default: auto-detected.")
    ] = None,
    stemmed: Annotated[
        bool, typer.Option("--stemmed", help="Treat the predictions as already stemmed.")
    ] = False,
    format_result: FormatOptions,
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
) -> None:
    """Score keyphrase predictions and measure the effect of leaks."""
    result = curate.score(
        gold,
        predictions,
        leaks=leaks,
        split=split,
        language=language,
        measures=measures,
        prediction_field=prediction_field,
        stemmed=stemmed,
        skip_bad=skip_invalid,
        fields=fields,
    )
    print(format_result(result))


def run_baseline(
    *,
    corpus: CorporaArgument,
    output_directory: OutputDirectoryOption = Path("baselines"),
    top: Annotated[int, typer.Option(metavar="N", help="Maximum number of phrases per document.")] = 50,
    split: SplitOption = None,
    language: LanguageOption = "en",
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
) -> None:
    """Predict keyphrases with FirstPhrases and TF×IDF."""
    result = curate.baseline(
        corpus,
        output_directory,
        top=top,
        split=split,
        language=language,
        fields=fields,
        skip_bad=skip_invalid,
    )
    print_table(
        ("documents", "file"), [(count, result.get_part_path(name)) for name, count in result.counts.items()]
    )
