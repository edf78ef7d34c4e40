"""The `align` command."""

from pathlib import Path
from typing import Annotated

import typer

import curate
from curate.cli.options import GrobidOption, LanguageOption, SchedulerOption
from harvest.common.console import print_table


def run_align(
    old_path: Annotated[
        Path, typer.Argument(metavar="OLD", help="Earlier version, as a PDF, TEI or text file.")
    ],
    new_path: Annotated[Path, typer.Argument(metavar="NEW", help="Later version.")],
    output_path: Annotated[
        Path,
        typer.Option("--out", metavar="FILE", help="Output JSON Lines file, one row per sentence group."),
    ],
    lines: Annotated[
        bool,
        typer.Option("--lines", help="Read one sentence per line, with blank lines between paragraphs."),
    ] = False,
    html_path: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write a side-by-side HTML page.")
    ] = None,
    paragraphs_path: Annotated[
        Path | None,
        typer.Option(
            "--paragraphs", metavar="FILE", help="Also write a file with one row per paragraph group."
        ),
    ] = None,
    language: LanguageOption = "en",
    grobid: GrobidOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Align two versions of a paper and list the edits."""
    result = curate.align(
        old_path,
        new_path,
        output_path,
        lines=lines,
        html=html_path,
        paragraphs=paragraphs_path,
        language=language,
        grobid=grobid,
        scheduler=scheduler,
    )
    rows = [(count, f"groups {operation}") for operation, count in result.operations.most_common()]
    if moved_count := sum(row["moved"] for row in result.rows):
        rows.append((moved_count, "of these moved"))
    rows += [
        (count, f"edits predicted as {intention}") for intention, count in result.intentions.most_common()
    ]
    print_table(("count", "what"), rows)
