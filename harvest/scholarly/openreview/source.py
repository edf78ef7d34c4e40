"""The `openreview` source: fetches forums, histories and PDFs, and builds one record per submission."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Annotated, Any, ClassVar, NamedTuple

from msgspec import Meta

from harvest.common.progress import track_progress
from harvest.common.records import FailedInput, Harvested, Target
from harvest.core.responses import FetchFailure, Response
from harvest.core.source import FetchState, Job, Round, Source
from harvest.scholarly.openreview.api import ApiClient, ApiError
from harvest.scholarly.openreview.downloads import PdfDownloader
from harvest.scholarly.openreview.forums import ForumFetcher
from harvest.scholarly.openreview.record import build_record
from harvest.scholarly.openreview.storage import Forum, ForumStore, PdfVersion

_EXTERNAL_PDF = FetchFailure("off_site", "the PDF is a link to another site")
_TOO_FEW_VERSIONS = FetchFailure("too_few_to_fetch")


class _StoredSubmission(NamedTuple):
    forum: Forum
    history_response: Response
    pdf_responses: list[tuple[PdfVersion, Response]]


class OpenReview(Source, frozen=True, kw_only=True):
    name = "openreview"
    terms = (
        "OpenReview's terms put metadata under CC0 and comments under CC BY 4.0. Each paper has its own "
        "licence, and one that states none may not be yours to pass on."
    )
    FLAGS: ClassVar[dict[str, str]] = {"venues": "--venue"}

    venues: Annotated[
        tuple[Annotated[str, Meta(pattern=r"\S")], ...],
        Meta(description="A venue id, such as ICLR.cc/2020/Conference; default: all venues."),
    ] = ()
    min_versions: Annotated[
        int, Meta(ge=1, description="Download PDFs only for papers with at least this many versions.")
    ] = 1
    private: Annotated[bool, Meta(description="Include non-public data that your account can read.")] = False

    def fetch(self, run: Round) -> None:
        forum_store = ForumStore(run, self.private)
        with closing(ApiClient(run)) as client:
            fetcher = ForumFetcher(client, run, forum_store)
            downloader = PdfDownloader(fetcher, self.min_versions)
            targets = run.select(lambda: fetcher.iter_targets([venue.strip(" /") for venue in self.venues]))
            with track_progress("Histories", len(targets)) as progress:
                for target in targets:
                    if forum := _load_or_refetch_forum(fetcher, target):
                        downloader.enqueue_forum(forum)
                    progress.advance()
            downloader.download_pending()

    def get_fetch_state(self, job: Job, target: Target) -> FetchState:
        return self._load_submission(job, target)[0]

    def iter_outcomes(self, job: Job, targets: Sequence[Target]) -> Iterator[Harvested | FailedInput]:
        for target in targets:
            fetch_state, submission = self._load_submission(job, target)
            if fetch_state.failed_input:
                yield fetch_state.failed_input
            elif submission:
                record = build_record(submission.forum, _build_version_fields(job, submission))
                yield Harvested(record, captured=job.get_capture_time(fetch_state.pages[0][1]))

    def _load_submission(self, job: Job, target: Target) -> tuple[FetchState, _StoredSubmission | None]:
        """Return the fetch state of `target`, and its stored data unless that state is a failure."""
        forum_store = ForumStore(job, self.private)
        if isinstance(forum := forum_store.load_forum(target.id or ""), FetchFailure):
            return super().get_fetch_state(job, target), None
        history_response, versions = forum_store.get_history_response(forum), forum_store.list_versions(forum)
        has_enough_versions = sum(version.url is not None for version in versions) >= self.min_versions
        pdf_responses = [
            (
                version,
                job.get_stored_response(version.url)
                if version.url and has_enough_versions
                else Response("", failure=_TOO_FEW_VERSIONS if version.url else _EXTERNAL_PDF),
            )
            for version in versions
        ]
        responses = [
            job.get_stored_response(target.url),
            history_response,
            *(response for _, response in pdf_responses if response.url),
        ]
        latest_failures = [(job.store.get_latest(response.url) or response).failure for response in responses]
        retryable_failures = [
            failure for failure in latest_failures if failure and failure.category != "final"
        ]
        retryable_failure = min(
            retryable_failures, key=lambda failure: failure.category != "pending", default=None
        )
        # A submission that permanently has too few versions still yields a record, which a step can remove.
        # After a failure, a refresh would keep its published record instead.
        has_too_few_pdfs = (
            len({response.digest for _, response in pdf_responses if not response.failure})
            < self.min_versions
        )
        if retryable_failure and (retryable_failure.category == "pending" or has_too_few_pdfs):
            return FetchState([], job.make_failure(target, retryable_failure), retryable_failure), None
        pages = [(response.url, response) for response in responses if not response.failure]
        return FetchState(pages, None, retryable_failure), _StoredSubmission(
            forum, history_response, pdf_responses
        )


def _load_or_refetch_forum(fetcher: ForumFetcher, target: Target) -> Forum | None:
    """Return the forum of `target`, or None if it is unavailable."""
    forum = fetcher.forum_store.load_forum(target.id or "")
    if isinstance(forum, FetchFailure):
        return None
    # A target without a version token is no longer listed. Only a direct request shows if it was deleted.
    if not target.version and fetcher.run.needs_fetch(target.url):
        try:
            return fetcher.refetch_forum(forum)
        except ApiError as error:
            fetcher.store_result(target, error.failure)
    return forum


def _get_version_id(version: PdfVersion, forum: Forum) -> str:
    """Return the id of the first revision of `version`, or the forum id if it has no readable revision."""
    return version.revisions[0].id if version.revisions else forum.note.id


def _list_missing_versions(submission: _StoredSubmission) -> list[dict[str, Any]]:
    history_failure = submission.history_response.failure
    history_rows = [{"id": None, "reason": f"history_{history_failure.cause}"}] if history_failure else []
    return history_rows + [
        {"id": _get_version_id(version, submission.forum), "reason": response.failure.cause}
        for version, response in submission.pdf_responses
        if response.failure
    ]


def _build_version_fields(job: Job, submission: _StoredSubmission) -> dict[str, Any]:
    """Return the record's version fields. Files with identical content count as one version."""
    rows_by_digest: dict[str, dict[str, Any]] = {}
    current_version_id = None
    for version, response in submission.pdf_responses:
        if not response.failure:
            row = {
                "id": _get_version_id(version, submission.forum),
                "forum": submission.forum.note.id,
                "tcdate": version.revisions[0].tcdate if version.revisions else None,
                "sha256": response.digest,
                "pdf": job.store.get_body_path(response).relative_to(job.store.data_directory).as_posix(),
            }
            row = rows_by_digest.setdefault(response.digest, row)
            current_version_id = row["id"] if version.is_current else current_version_id
    return {
        "current_version": current_version_id,
        "versions": list(rows_by_digest.values()),
        "missing_versions": _list_missing_versions(submission),
    }
