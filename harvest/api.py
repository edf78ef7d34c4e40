"""The high-level functions of `harvest`, which operate on the raw store in a data directory.

- `fetch` downloads a source's documents into the store. It is the only one that accesses the network.
- `outcomes` extracts their records, and `unclaimed` yields the inputs that no source accepts.
- `status` reports the progress of all stored jobs.
- `export` writes the documents of all stored jobs as JSON Lines or WARC.

The result types come first, then these functions, then their helpers.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from gzip import GzipFile
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

import msgspec
lazy import jsonlines
lazy import pandas as pd

from harvest.common.atomic import write_atomically
from harvest.common.errors import InputError, OutageError
from harvest.common.files import check_outside_release, is_warc
from harvest.common.logs import get_logger
from harvest.common.progress import iter_with_progress
from harvest.common.records import FailedInput, Harvested, Target
from harvest.core.responses import NOT_FETCHED, FailureCategory, FetchFailure, Response
from harvest.core.source import Job, Source, get_stored_source_names, iter_stored_jobs, open_round
from harvest.core.store import Store, lock_store, open_store
from harvest.registry import SOURCES
lazy from harvest.core.warc import write_warc

logger = get_logger(__name__)

type _JobTargets = list[tuple[Job, list[Target]]]


@dataclass(frozen=True)
class FetchSummary:
    """The result of `fetch`.

    Attributes:
        source: The name of the source.
        selected: The number of selected documents.
        fetched: The number of those that are in the store, from this or an earlier run.
        missing: The number of the others, by reason code.
    """

    source: str
    selected: int
    fetched: int
    missing: dict[str, int]

    def to_rows(self) -> list[tuple[str, str, int]]:
        """Return (source, "fetched" or a reason code, document count) rows."""
        return [(self.source, *row) for row in {"fetched": self.fetched, **self.missing}.items()]

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.to_rows(), columns=["source", "outcome", "urls"])


@dataclass
class SourceProgress:
    """The document counts of one source. `harvest status --json` prints these field names.

    Attributes:
        fetched: Documents that are in the store.
        missing: Documents whose fetch failed.
        pending: Documents that have not been requested yet.
        discovering: Whether a job has not finished listing its documents, which are then not counted.
    """

    fetched: int = 0
    missing: int = 0
    pending: int = 0
    discovering: bool = False


@dataclass
class Status:
    """The result of `status`. `harvest status --json` prints these field names.

    Attributes:
        sources: The progress of each source, by name.
        missing: The documents whose fetch failed.
    """

    sources: dict[str, SourceProgress] = field(default_factory=dict)
    missing: list[FailedInput] = field(default_factory=list)

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each missing document, with a column for each route and other evidence key."""
        rows = [
            {"source": failure.source, "id": failure.id, "url": failure.url, "cause": failure.reason}
            | failure.evidence
            for failure in self.missing
        ]
        columns = [
            "source",
            "id",
            "url",
            "cause",
            "saved",
            "wayback",
            "live",
            *(key for row in rows for key in row),
        ]
        return pd.DataFrame(rows, columns=list(dict.fromkeys(columns)))


@dataclass
class ExportSummary:
    """The result of `export`. `outcomes` counts the documents under "exported" or their reason code."""

    outcomes: Counter[str] = field(default_factory=Counter)

    def to_rows(self) -> list[tuple[str, int]]:
        """Return (outcome, document count) rows, with "exported" first."""
        return list(({"exported": 0} | dict(sorted(self.outcomes.items()))).items())

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.to_rows(), columns=["outcome", "articles"])


def fetch(
    source: Source, data: Path | str = "data", *, limit: int | None = None, refresh: bool = False
) -> FetchSummary:
    """List the documents of `source`, and fetch those that are not stored. Call it again to resume.

    Args:
        source: The source, with its settings.
        data: The data directory. Its raw store is created if necessary, and is locked during the call.
        limit: The maximum number of documents to select.
        refresh: Whether to read the listings again, and fetch new, changed and previously failed documents.

    Raises:
        CheckFailed: The service has an outage or denies access.
    """
    if limit is not None and limit < 1:
        raise InputError(f"`limit` must be at least 1, got {limit}.", "Omit --limit to fetch all documents.")
    logger.warning(f"{source.name}: {source.terms}")
    with lock_store(Path(data).expanduser()) as store, open_round(store, source, limit, refresh) as run:
        source.fetch(run)
        summary = _check_and_summarize_fetch(run)
    if not summary.selected:
        logger.warning(
            f"{source.name}: these settings select no documents. Check the dates, filters and list files."
        )
    return summary


def outcomes(
    source: Source, data: Path | str = "data", *, limit: int | None = None
) -> Iterator[Harvested | FailedInput]:
    """Yield one outcome for each input that `fetch` selected with the same arguments, in a stable order.

    Raises:
        InputError: `fetch` has not completed a listing with these arguments.
        CheckFailed: Most pages have markup that the extractor does not support. Raised after extraction.
    """
    with open_store(Path(data).expanduser()) as store:
        job = Job(store, source, limit)
        selection = source.get_selection(job)
        if selection is None:
            raise InputError(
                f"{data} contains no finished discovery for these {source.name} settings.",
                "Fetch with the same settings and limit first.",
            )
        yield from source.iter_outcomes(job, selection.targets)
        yield from selection.failures


def unclaimed(sources: Iterable[Source]) -> Iterator[FailedInput]:
    """Yield the list rows and saved files of `sources` that none of them accepts."""
    sources = list(sources)
    for source in sources:
        yield from source.iter_unmatched_inputs(sources)


def status(data: Path | str = "data") -> Status:
    """Return the progress of all jobs in the directory `data`. This also works during a fetch."""
    report = Status()
    with open_store(Path(data).expanduser()) as store:
        for job, targets in _iter_registered_jobs(store):
            if targets == []:
                continue
            progress = report.sources.setdefault(job.source.name, SourceProgress())
            progress.discovering |= targets is None
            for target in targets or ():
                failed_input = job.source.get_fetch_state(job, target).failed_input
                if failed_input is None:
                    progress.fetched += 1
                elif failed_input.reason == NOT_FETCHED.cause:
                    progress.pending += 1
                else:
                    progress.missing += 1
                    report.missing.append(failed_input)
    return report


def export(data: Path | str, out: Path | str, *, source: str | None = None) -> ExportSummary:
    """Write the stored documents atomically: their records as JSON Lines, or their pages as WARC.

    Args:
        data: The data directory.
        out: The output path. Its extension selects the format: .jsonl or .warc, optionally with .gz.
        source: The name of the only source to export. The default is all sources.
    """
    data, out, summary = Path(data).expanduser(), Path(out).expanduser(), ExportSummary()
    if not (is_warc(out) or out.name.lower().endswith((".jsonl", ".jsonl.gz"))):
        raise InputError(
            f"{out} has an unsupported file extension.",
            "Specify a path that ends in .jsonl, .jsonl.gz, .warc or .warc.gz.",
        )
    if source not in (None, *SOURCES):
        raise InputError(f"Unknown source {source!r}.", f"Specify one of: {', '.join(SOURCES)}.")
    check_outside_release(out)
    should_compress = out.suffix.lower() == ".gz"
    with open_store(data) as store, write_atomically(out) as stream:
        job_targets = [
            (job, targets)
            for job, targets in _iter_registered_jobs(store)
            if targets and source in (None, job.source.name)
        ]
        if is_warc(out):
            write_warc(stream, _iter_pages(job_targets, summary), should_compress)
        elif should_compress:
            with GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0) as gzip_stream:
                _write_records(gzip_stream, job_targets, summary)
        else:
            _write_records(stream, job_targets, summary)
    return summary


def _check_and_summarize_fetch(job: Job) -> FetchSummary:
    """Count the outcomes of the targets of `job`. Raise `CheckFailed` if the corpus would be too incomplete.

    That is the case if a target was never requested, if transient failures exceed both 5% of the targets and
    the smaller of 20 and half of them, or if access to more than half was denied. Fewer failures are only
    reported, and the next run retries them.
    """
    source, selection = job.source, job.load_selection()
    targets = selection.targets if selection else []
    reason_counts = Counter[str]()
    retryable_counts = defaultdict[FailureCategory, Counter[FetchFailure]](Counter)
    for target in targets:
        _, failed_input, retryable_failure = source.get_fetch_state(job, target)
        if failed_input:
            reason_counts[failed_input.reason] += 1
        if retryable_failure:
            retryable_counts[retryable_failure.category][retryable_failure] += 1
    target_count, transient_counts = len(targets), retryable_counts["transient"]
    failure_count = transient_counts.total() + retryable_counts["pending"].total()
    if retryable_counts["pending"] or failure_count > max(target_count * 0.05, min(target_count / 2, 20)):
        suffix = f", mostly with {transient_counts.most_common(1)[0][0]}" if transient_counts else ""
        raise OutageError(
            f"{source.name}: {failure_count:,} of {target_count:,} articles could not be fetched{suffix}."
        )
    if retryable_counts["refused"].total() > target_count / 2:
        raise source.make_access_error(retryable_counts["refused"].most_common(1)[0][0])
    return FetchSummary(
        source.name, target_count, target_count - reason_counts.total(), dict(sorted(reason_counts.items()))
    )


def _iter_registered_jobs(store: Store) -> Iterator[tuple[Job, list[Target] | None]]:
    """Return `iter_stored_jobs` for the registered sources, and log a warning for each other source."""
    for name in sorted(get_stored_source_names(store).difference(SOURCES)):
        logger.warning(f"Skipping the source {name}, which is in the store but is not registered.")
    return iter_stored_jobs(store, SOURCES)


def _write_records(stream: BufferedIOBase, job_targets: _JobTargets, summary: ExportSummary) -> None:
    """Write each extracted record as a JSON line, and count the outcomes in `summary`."""
    writer = jsonlines.Writer(cast(IO[bytes], stream), dumps=msgspec.json.encode)
    for job, targets in job_targets:
        for outcome in iter_with_progress(
            job.source.iter_outcomes(job, targets), job.source.name, "documents exported"
        ):
            if isinstance(outcome, Harvested):
                split_field = {"split": outcome.split} if outcome.split else {}
                writer.write(outcome.record | split_field)
            summary.outcomes["exported" if isinstance(outcome, Harvested) else outcome.reason] += 1


def _iter_pages(job_targets: _JobTargets, summary: ExportSummary) -> Iterator[tuple[str, Response, bytes]]:
    """Yield (URL, response, body) for each stored page, and count the targets' outcomes in `summary`."""
    for job, targets in job_targets:
        for target in iter_with_progress(targets, job.source.name, "documents exported"):
            pages, failed_input, _ = job.source.get_fetch_state(job, target)
            summary.outcomes[failed_input.reason if failed_input else "exported"] += 1
            yield from ((url, response, job.store.read_body(response)) for url, response in pages)
