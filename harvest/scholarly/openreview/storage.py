"""The layout of a submission in the raw store: its forum, its revision history and one file per version."""

import re
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from harvest.core.responses import FetchFailure, Response
from harvest.core.source import Job
from harvest.scholarly.openreview.notes import Note
from harvest.scholarly.openreview.venues import Venue

SITE_URL = "https://openreview.net"
# The URL or path of a file that OpenReview hosts. The group is the path.
_HOSTED_FILE_PATTERN = re.compile(r"(?:https?://(?:api2?\.)?openreview\.net)?(/(?:pdf|attachment)/[\w.-]+)")


class Forum(msgspec.Struct, frozen=True):
    """The submission `note` with its replies, oldest first. The field names are stored as JSON keys."""

    venue: Venue
    note: Note
    replies: list[Note]
    format: int = 1

    @property
    def version_token(self) -> str:
        """A string that changes whenever the revision history may have changed."""
        return f"{self.note.tmdate} {self.note.get_text('pdf')}"


class PdfVersion(NamedTuple):
    """A file and the revisions that reference it, oldest first. `url` is None if it is hosted externally."""

    url: str | None
    revisions: list[Note]
    is_current: bool


class ForumStore:
    """Read access to the stored forums and histories of `job`.

    With `include_private`, they have separate store keys, so that a public release cannot read private data.
    """

    def __init__(self, job: Job, include_private: bool) -> None:
        self.job, self.include_private = job, include_private

    def build_url(self, page_type: str, object_id: str) -> str:
        """Return the store key of `object_id`. `page_type` is "group" (a venue), "forum" or "revisions"."""
        return (
            f"{SITE_URL}/{page_type}?id={quote(object_id, safe='/')}{'&private=true' * self.include_private}"
        )

    def load_forum(self, forum_id: str) -> Forum | FetchFailure:
        response = self.job.get_stored_response(self.build_url("forum", forum_id))
        return response.failure or msgspec.json.decode(self.job.store.read_body(response), type=Forum)

    def get_history_response(self, forum: Forum) -> Response:
        """Return the stored response for the revision history of `forum`.

        An earlier history remains valid after a transient failure, but not after a final one, such as the
        venue hiding it.
        """
        url = self.build_url("revisions", forum.note.id)
        latest = self.job.store.get_latest(url)
        return (
            latest
            if latest and latest.failure and latest.failure.category == "final"
            else self.job.get_stored_response(url)
        )

    def list_versions(self, forum: Forum) -> list[PdfVersion]:
        """Return the distinct files of `forum` in order of first upload, which only `tcdate` reflects."""
        history = self.get_history_response(forum)
        revisions = (
            [] if history.failure else msgspec.json.decode(self.job.store.read_body(history), type=list[Note])
        )
        revisions_by_path: dict[str, list[Note]] = {}
        for revision in sorted(revisions, key=lambda revision: (revision.tcdate or 0, revision.id)):
            revisions_by_path.setdefault(_get_pdf_path(revision), []).append(revision)
        if current_path := _get_pdf_path(forum.note):
            revisions_by_path.setdefault(current_path, [])
        return [
            PdfVersion(
                SITE_URL + path if _HOSTED_FILE_PATTERN.fullmatch(path) else None,
                path_revisions,
                path == current_path,
            )
            for path, path_revisions in revisions_by_path.items()
        ]


def _get_pdf_path(note: Note) -> str:
    """Return the `pdf` field of `note`, without scheme and host if OpenReview hosts the file."""
    match = _HOSTED_FILE_PATTERN.fullmatch(note.get_text("pdf"))
    return match[1] if match else note.get_text("pdf")
