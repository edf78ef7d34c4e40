"""Validation and writing of an audit's output directory."""

from collections.abc import Sequence
from pathlib import Path

from curate.common.files import (
    check_outputs,
    open_checksummed,
    open_json_lines,
    write_file,
    write_json,
    write_json_lines,
)
from curate.corpus.loader import format_invalid_row
from curate.leakage.aggregation import MatchAggregator
from curate.leakage.report import AuditReport
from curate.leakage.schema import Leak, Summary
from curate.readers import CorpusInput
from harvest.common.atomic import stage_files

_OUTPUT_FILE_NAMES = (
    "leaks.jsonl",
    "suspects.jsonl",
    "novelty.jsonl",
    "damaged.jsonl",
    "summary.json",
    "report.html",
)


def check_output_directory(output_directory: Path, inputs: Sequence[CorpusInput]) -> None:
    """Raise `InputError` if an output file would overwrite an input file or be written into a release."""
    # An earlier audit's files may be replaced even in an input directory.
    has_earlier_audit = (output_directory / "leaks.jsonl").exists()
    check_outputs(
        [output_directory / name for name in _OUTPUT_FILE_NAMES],
        [corpus for corpus in inputs if not (has_earlier_audit and _is_directory(corpus))],
    )


def _is_directory(corpus: object) -> bool:
    return isinstance(corpus, str | Path) and Path(corpus).expanduser().is_dir()


def write_outputs(
    output_directory: Path, aggregator: MatchAggregator, summary: Summary, *, collect_leaks: bool
) -> tuple[dict[str, int], list[Leak]]:
    """Write all output files. They are moved into `output_directory` only after all are complete.

    Returns:
        The row count of each JSON Lines file by its stem, and the rows of `leaks.jsonl`. The rows are
        retained only if `collect_leaks` is true; otherwise the list is empty.
    """
    report = AuditReport(summary, len(aggregator.leaks), len(aggregator.suspects))
    novelty_rows, invalid_rows = list(aggregator.iter_novelty_rows()), aggregator.list_invalid_rows()
    leaks: list[Leak] = []
    with stage_files(output_directory) as staging_directory:
        with (
            open_checksummed(staging_directory / "leaks.jsonl") as leak_file,
            open_checksummed(staging_directory / "suspects.jsonl") as suspect_file,
        ):
            leak_writer, suspect_writer = open_json_lines(leak_file), open_json_lines(suspect_file)
            for leak, test_text, train_text in aggregator.iter_evidence():
                (suspect_writer if leak.doubt else leak_writer).write(leak)
                report.add_pair(leak, test_text, train_text)
                if collect_leaks and not leak.doubt:
                    leaks.append(leak)
        write_json_lines(staging_directory / "novelty.jsonl", novelty_rows)
        if invalid_rows:
            write_json_lines(staging_directory / "damaged.jsonl", map(format_invalid_row, invalid_rows))
        write_json(staging_directory / "summary.json", summary)
        write_file(staging_directory / "report.html", report.render(novelty_rows))
    if not invalid_rows:
        # This file is optional, so a previous audit's copy was not replaced.
        (output_directory / "damaged.jsonl").unlink(missing_ok=True)
    row_counts = {
        "leaks": len(aggregator.leaks),
        "suspects": len(aggregator.suspects),
        "novelty": len(novelty_rows),
    }
    row_counts |= {"damaged": len(invalid_rows)} if invalid_rows else {}
    return row_counts, leaks
