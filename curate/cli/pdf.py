"""The `pdf` command."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import curate
from curate.cli.options import GrobidOption, OutputDirectoryOption, SchedulerOption
from harvest.common.console import print_table, sanitize_text
from harvest.common.errors import CheckFailed

_MAX_PRINTED_FAILURES = 10


def run_pdf(
    pdf_paths: Annotated[
        list[Path], typer.Argument(metavar="PDF", help="PDF files, or directories to search for them.")
    ],
    output_directory: OutputDirectoryOption,
    grobid: GrobidOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Convert papers from PDF to TEI XML."""
    result = curate.pdf(pdf_paths, output_directory, grobid=grobid, scheduler=scheduler)
    converted_count, failure_count = result.counts["converted"], result.counts["failures"]
    total_count = converted_count + failure_count
    print(
        sanitize_text(
            f"{total_count:,} read = {converted_count:,} converted + {failure_count:,} failed, "
            f"in {result.path}"
        )
    )
    if failure_count:
        failures = islice(result.records("failures"), _MAX_PRINTED_FAILURES)
        print_table(
            ("pdf", "reason", "detail"), [(row["pdf"], row["reason"], row["detail"]) for row in failures]
        )
        raise CheckFailed(
            f"{failure_count:,} of {total_count:,} PDFs could not be converted.",
            f"See {result.get_part_path('failures')} for the reason of each failure.",
        )
