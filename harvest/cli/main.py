"""The entry point and subcommands of `harvest`. The library is imported lazily, so that `--help` is fast."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
lazy import msgspec

import harvest
from harvest.common.cli import DEFAULT_DATA_DIRECTORY, DataOption, JsonOption, create_program, run_command
from harvest.common.console import print_table
from harvest.registry import SOURCE_ENTRIES
lazy from harvest.cli.source import run_source_command

app = create_program(
    "Fetch documents from sites, archives and APIs into a raw store, and extract records from it."
)


def _dispatch_source_command(context: typer.Context) -> None:
    run_source_command(context.info_name or "", context.args)


# `run_source_command` parses the options of a source, so that only the selected source is imported.
_PASSTHROUGH_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}
for _name, (_, _help) in SOURCE_ENTRIES.items():
    app.command(_name, help=_help, add_help_option=False, context_settings=_PASSTHROUGH_SETTINGS)(
        _dispatch_source_command
    )


@app.command("extract")
def extract_page(
    page: Annotated[Path, typer.Argument(metavar="PAGE", help="A saved page, optionally gzipped.")],
    url: Annotated[str, typer.Option("--url", metavar="URL", help="The original URL of the page.")],
) -> None:
    """Print one page's record as JSON. Exit 1 with the reason if it is not an article."""
    _print_json(harvest.extract_page(page, url))


@app.command("status")
def show_status(data: DataOption = DEFAULT_DATA_DIRECTORY, as_json: JsonOption = False) -> None:
    """Show progress, and every missing URL with its cause."""
    report = harvest.status(data)
    if as_json:
        _print_json(report)
        return
    print_table(
        ("source", "fetched", "missing", "pending", "discovery"),
        (
            (
                name,
                counts.fetched,
                counts.missing,
                counts.pending,
                "unfinished" if counts.discovering else "done",
            )
            for name, counts in report.sources.items()
        ),
    )
    if report.missing:
        print()
        print_table(
            ("cause", "url", "routes"),
            ((failure.reason, failure.url, _format_evidence(failure.evidence)) for failure in report.missing),
        )


@app.command("import")
def import_pages(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Saved pages, WARC files, or directories of them.")
    ],
    data: DataOption = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Import saved pages and WARC files into the store."""
    summary = harvest.import_pages(paths, data)
    summary.log_warnings()
    print_table(("outcome", "pages"), summary.to_rows())


@app.command("export")
def export_documents(
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The output file: .jsonl or .warc, optionally with .gz.")
    ],
    source: Annotated[str | None, typer.Option(metavar="NAME", help="Export only this source.")] = None,
    data: DataOption = DEFAULT_DATA_DIRECTORY,
) -> None:
    """Write records as JSON Lines, or pages as WARC."""
    print_table(("outcome", "articles"), harvest.export(data, out, source=source).to_rows())


def _format_evidence(evidence: dict[str, object]) -> str:
    return "; ".join(f"{route}: {cause}" for route, cause in evidence.items())


def _print_json(value: object) -> None:
    # On a terminal, use ASCII escapes, so that control characters from a site are not interpreted.
    if sys.stdout.isatty():
        print(json.dumps(msgspec.to_builtins(value)))
    else:
        sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def main() -> None:
    run_command(app)
