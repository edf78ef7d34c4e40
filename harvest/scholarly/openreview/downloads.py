"""The PDF download queue. File requests have the lowest quota, so each PDF is downloaded only once."""

import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from harvest.common.compression import DecompressionError, open_zip, read_zip_member
from harvest.common.limits import MAX_FILE_BYTES
from harvest.common.logs import get_logger
from harvest.common.progress import Progress, track_progress
from harvest.common.records import Target
from harvest.core.responses import FetchFailure
from harvest.scholarly.openreview.api import ApiError
from harvest.scholarly.openreview.forums import ForumFetcher
from harvest.scholarly.openreview.storage import Forum

logger = get_logger(__name__)

# The lowest known quota for file requests.
MIN_REQUESTS_PER_HOUR = 36
# The service accepts 50 files per request, but such an archive would often exceed the response size limit.
_BATCH_SIZE = 20
# The content at a file path is immutable, so all files have the same version token.
_FILE_VERSION = "file"
_CURRENT_PDF_ENDPOINT = "/pdf"
_REVISION_PDF_ENDPOINTS = {1: "/references/pdf", 2: "/notes/edits/pdf"}


class _PendingPdf(NamedTuple):
    """A queued download. It references no notes, because the queue can have 100,000 entries."""

    url: str
    venue_id: str
    api_version: int
    forum_id: str
    submission_number: int | None
    # The first and the last revision that reference the file.
    revision_ids: list[str]
    is_current: bool


class PdfDownloader:
    """Queues the missing PDFs of forums, then downloads them, in zip batches where the API allows it."""

    def __init__(self, fetcher: ForumFetcher, min_versions: int) -> None:
        self._fetcher, self._min_versions = fetcher, min_versions
        self._client, self._run, self._forum_store = fetcher.client, fetcher.run, fetcher.forum_store
        self._pending_by_url: dict[str, _PendingPdf] = {}
        self._is_batching_enabled = True

    def enqueue_forum(self, forum: Forum) -> None:
        """Update the history of `forum` and queue its missing PDFs, if it has at least `min_versions`."""
        self._fetcher.update_history(forum)
        versions = [version for version in self._forum_store.list_versions(forum) if version.url]
        for url, revisions, is_current in versions if len(versions) >= self._min_versions else ():
            if url and self._run.needs_fetch(url, _FILE_VERSION):
                revision_ids = list(dict.fromkeys(revision.id for revision in revisions[:1] + revisions[-1:]))
                venue, note = forum.venue, forum.note
                self._pending_by_url[url] = _PendingPdf(
                    url, venue.id, venue.api_version, note.id, note.number, revision_ids, is_current
                )

    def download_pending(self) -> None:
        if not self._pending_by_url:
            return
        logger.info(f"openreview: {self._format_estimate(MIN_REQUESTS_PER_HOUR)}, the lowest known quota.")
        self._client.on_rate_limit = lambda quota: logger.warning(
            f"openreview: the quota is exhausted. {self._format_estimate(quota)}."
        )
        with track_progress("PDFs", len(self._pending_by_url)) as progress:
            # A submission that is revised during the downloads adds entries to the queue.
            while self._pending_by_url:
                for group in list(self._iter_request_groups()):
                    self._download_group(group, progress)

    def _format_estimate(self, requests_per_hour: int) -> str:
        request_count = sum(1 for _ in self._iter_request_groups())
        hours = request_count / requests_per_hour
        duration = (
            f"{hours / 24:,.1f} days"
            if hours > 48
            else f"{hours:.1f} hours"
            if hours > 1
            else "under an hour"
        )
        return (
            f"PDFs to download: {len(self._pending_by_url):,}. "
            f"Requests: {request_count:,}, or {duration} at {requests_per_hour} per hour"
        )

    def _iter_request_groups(self) -> Iterator[list[_PendingPdf]]:
        """Yield the queued PDFs, in one group per request.

        Only current files on API v2 can be batched. They come first, because a revision may replace them.
        """
        batchable_by_venue, single_groups = defaultdict(list), []
        for pdf in self._pending_by_url.values():
            if self._is_batching_enabled and pdf.api_version == 2 and pdf.is_current:
                batchable_by_venue[pdf.venue_id].append(pdf)
            else:
                single_groups.append([pdf])
        for pdfs in batchable_by_venue.values():
            pdfs.sort(key=lambda pdf: pdf.submission_number or 0)
            yield from (pdfs[start : start + _BATCH_SIZE] for start in range(0, len(pdfs), _BATCH_SIZE))
        yield from single_groups

    def _download_group(self, group: list[_PendingPdf], progress: Progress) -> None:
        """Download `group` as a batch, then fall back to single requests for the files still queued."""
        if len(group) > 1 and self._is_batching_enabled:
            with suppress(ApiError):
                for pdf, body in self._download_batch(list(filter(self._confirm_current, group))):
                    if self._confirm_current(pdf):
                        self._store_result(pdf, body)
        for url, *_ in group:
            if queued_pdf := self._pending_by_url.get(url):
                content = self._download_single(queued_pdf)
                # Discard a failure if a concurrent revision requeued the file: the history may now serve it.
                if isinstance(content, bytes) or self._pending_by_url[url] == queued_pdf:
                    self._store_result(queued_pdf, content)
            progress.advance()

    def _store_result(self, pdf: _PendingPdf, content: bytes | FetchFailure) -> None:
        self._pending_by_url.pop(pdf.url, None)
        self._fetcher.store_result(Target(pdf.url, version=_FILE_VERSION), content, "application/pdf")

    def _download_batch(self, group: list[_PendingPdf]) -> Iterator[tuple[_PendingPdf, bytes]]:
        """Download `group` as a zip archive, and yield (PDF, body) for each member with a unique match.

        An archive without such a member disables batching.
        """
        if len(group) < 2:
            return
        zip_bytes = self._client.download_file(
            2, "/attachment", name="pdf", ids=",".join(pdf.forum_id for pdf in group)
        )
        self._is_batching_enabled = False
        with suppress(DecompressionError), open_zip(io.BytesIO(zip_bytes)) as archive:
            # Further members cannot be requested files, and each could take a second to decompress.
            for member in archive.infolist()[: 2 * _BATCH_SIZE]:
                if (body := read_zip_member(archive, member, MAX_FILE_BYTES)) and _is_uploaded_file(body):
                    matches = _match_archive_member(member.filename, body, group)
                    if len(matches) == 1:
                        self._is_batching_enabled = True
                        yield matches[0], body

    def _download_single(self, pdf: _PendingPdf) -> bytes | FetchFailure:
        """Return the body of `pdf`, or the last failure.

        The first revision is tried first. The fallback is the submission for a current file, and otherwise
        the last revision.
        """
        attempts = [
            (_REVISION_PDF_ENDPOINTS[pdf.api_version], revision_id) for revision_id in pdf.revision_ids
        ]
        if pdf.is_current:
            attempts[1:] = [(_CURRENT_PDF_ENDPOINT, pdf.forum_id)]

        def raise_if_replaced(endpoint: str) -> None:
            if endpoint == _CURRENT_PDF_ENDPOINT and not self._confirm_current(pdf):
                raise ApiError(FetchFailure("replaced"))

        for endpoint, note_id in attempts:
            try:
                raise_if_replaced(endpoint)
                body = self._client.download_file(pdf.api_version, endpoint, id=note_id)
                raise_if_replaced(endpoint)
            except ApiError as error:
                failure = error.failure
                if failure.category == "transient" or failure.cause == "too_large":
                    break
            else:
                if _is_uploaded_file(body):
                    return body
                failure = FetchFailure("not_pdf")
        return failure

    def _confirm_current(self, pdf: _PendingPdf) -> bool:
        """Return whether `pdf` is still its submission's current file. If it was replaced, requeue the forum.

        Days can elapse after the listing, and hours during a rate-limited request. Without this check, a
        newer PDF could be stored under the URL of `pdf`.
        """
        forum = self._fetcher.get_fresh_forum(pdf.forum_id)
        if forum is None:
            return False
        if any(
            version.is_current and version.url == pdf.url
            for version in self._forum_store.list_versions(forum)
        ):
            return True
        self.enqueue_forum(forum)
        return False


def _is_uploaded_file(body: bytes) -> bool:
    """Return whether `body` is an author's upload, and not an HTML page or an error message.

    An upload that is not a PDF is accepted too, because it would otherwise be downloaded again.
    """
    head = body[:1024]
    return b"%PDF-" in head or (len(body) > len(head) and head.lstrip()[:1] not in b"<{")


def _match_archive_member(member_name: str, body: bytes, group: list[_PendingPdf]) -> list[_PendingPdf]:
    """Return the PDFs of `group` that match an archive member.

    Match by the SHA-1 of `body` in the URL, else by the forum id or the submission number in `member_name`.
    """
    number_match = re.match(r"(\d{1,9})[_.]", member_name.rpartition("/")[2])
    digest = hashlib.sha1(body, usedforsecurity=False).hexdigest()
    return (
        [pdf for pdf in group if digest in pdf.url]
        or [pdf for pdf in group if pdf.forum_id in member_name]
        or [pdf for pdf in group if number_match and pdf.submission_number == int(number_match[1])]
    )
