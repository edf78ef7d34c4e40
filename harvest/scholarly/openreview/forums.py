"""Fetching of forums (submissions with their replies) and of their revision histories."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from harvest.common.errors import InputError, OutageError
from harvest.common.limits import MAX_RECORD_BYTES
from harvest.common.logs import get_logger
from harvest.common.records import Target
from harvest.core.responses import FetchFailure, make_size_failure
from harvest.core.source import Round
from harvest.http.retry import CircuitBreaker
from harvest.scholarly.openreview.api import MAX_PAGE_SIZE, ApiClient, ApiError, translate_parse_errors
from harvest.scholarly.openreview.notes import parse_note, parse_revision
from harvest.scholarly.openreview.storage import Forum, ForumStore
from harvest.scholarly.openreview.venues import (
    Venue,
    fetch_venue,
    list_submission_invitations,
    list_venue_ids,
)

logger = get_logger(__name__)

_JSON_CONTENT_TYPE = "application/json"
_MAX_FORUM_AGE_SECONDS = 60


class ForumFetcher:
    """Fetches forums and histories through `client`, and writes them to the raw store of `run`."""

    def __init__(self, client: ApiClient, run: Round, forum_store: ForumStore) -> None:
        self.client, self.run, self.forum_store = client, run, forum_store
        self._circuit_breaker, self._start_time = CircuitBreaker(), time.time()

    def iter_targets(self, venue_ids: Sequence[str]) -> Iterator[Target]:
        """Yield the submissions of `venue_ids`, or of all venues if it is empty.

        Each complete venue listing is stored, so that a resumed run does not request it again.
        """
        try:
            for venue_id in venue_ids or list_venue_ids(self.client):
                listing_target = Target(self.forum_store.build_url("group", venue_id))
                if self.run.needs_fetch(listing_target.url):
                    targets = []
                    for target in self._iter_venue_targets(venue_id, is_required=bool(venue_ids)):
                        targets.append(target)
                        yield target
                    self.run.put([(listing_target, msgspec.json.encode(targets))], _JSON_CONTENT_TYPE)
                else:
                    body = self.run.store.read_body(self.run.get_stored_response(listing_target.url))
                    yield from msgspec.json.decode(body, type=list[Target])
        except ApiError as error:
            raise OutageError(f"OpenReview's submissions cannot be listed: {error.failure}.") from None

    def get_fresh_forum(self, forum_id: str) -> Forum | None:
        """Return the forum, or None if it is unavailable. Refetch it unless this run has just stored it."""
        if isinstance(forum := self.forum_store.load_forum(forum_id), FetchFailure):
            return None
        fetch_time = self.run.get_stored_response(self.forum_store.build_url("forum", forum_id)).fetch_time
        is_fresh = fetch_time >= max(self._start_time, time.time() - _MAX_FORUM_AGE_SECONDS)
        return forum if is_fresh else self.refetch_forum(forum)

    def refetch_forum(self, forum: Forum) -> Forum | None:
        """Fetch, store and return the current state of `forum`.

        If it is deleted or no longer readable, record the deletion and return None. Raise `ApiError` if its
        state cannot be determined.
        """
        forum_id = forum.note.id
        try:
            raw_notes = self.client.fetch_items(
                forum.venue.api_version, "get_notes", id=forum_id, details="replies"
            )
        except ApiError as error:
            if error.failure.cause not in ("hidden", "not_found"):
                raise
            raw_notes = []
        current_forum = self._parse_forum(forum.venue, raw_notes[0]) if raw_notes else None
        if current_forum:
            self.run.put(
                [(self._make_target(current_forum), msgspec.json.encode(current_forum))], _JSON_CONTENT_TYPE
            )
        else:
            self.run.delete([self.forum_store.build_url("forum", forum_id)])
        return current_forum

    def update_history(self, forum: Forum) -> None:
        """Fetch and store the revisions of `forum` that have a PDF, unless the stored history is fresh."""
        forum_id, api_version = forum.note.id, forum.venue.api_version
        target = Target(self.forum_store.build_url("revisions", forum_id), version=forum.version_token)
        stored = self.run.store.get_latest(target.url)
        if (
            stored
            and stored.version == forum.version_token
            and self.run.is_fresh(stored, forum.version_token)
        ):
            return
        try:
            if api_version == 1:
                raw_revisions = self.client.fetch_all_items(
                    1, "get_references", referent=forum_id, original=True
                )
            else:
                raw_revisions = self.client.fetch_items(
                    2, "get_note_edits", note_id=forum_id, sort="tcdate", limit=MAX_PAGE_SIZE
                )
            revisions = [
                parse_revision(raw_revision, api_version, self.forum_store.include_private)
                for raw_revision in raw_revisions
            ]
        except ApiError as error:
            self.store_result(target, error.failure)
        else:
            self.store_result(target, msgspec.json.encode(list(filter(None, revisions))))

    def store_result(
        self, target: Target, content: bytes | FetchFailure, content_type: str = _JSON_CONTENT_TYPE
    ) -> None:
        """Store `content` for `target`. Raise `OutageError` after too many consecutive transient failures."""
        previous_response = self.run.store.get_latest(target.url)
        self.run.put([(target, content)], content_type)
        self._circuit_breaker.record_result(
            "OpenReview",
            content if isinstance(content, FetchFailure) else None,
            has_failed_before=bool(previous_response and previous_response.failure),
        )

    def _iter_venue_targets(self, venue_id: str, is_required: bool) -> Iterator[Target]:
        """Store and yield the submissions of a venue. An inaccessible one is skipped unless `is_required`."""
        try:
            venue = fetch_venue(self.client, venue_id)
        except ApiError as error:
            if error.failure.category == "transient":
                raise
            if is_required:
                raise InputError(
                    f"OpenReview has no accessible venue {venue_id!r}: {error.failure}.",
                    "Specify the id from the URL of the venue's page, such as ICLR.cc/2020/Conference.",
                ) from None
            logger.warning(f"openreview: the venue {venue_id} is skipped: {error.failure}.")
            return
        # The ids of the original notes whose blind copies have been listed.
        original_ids: set[str | None] = set()
        submission_count = 0
        for invitation in list_submission_invitations(self.client, venue):
            for page in self._iter_invitation_pages(venue, invitation, is_required):
                raw_submissions = [
                    raw_note
                    for raw_note in page
                    if raw_note["id"] not in original_ids and not raw_note["replyto"]
                ]
                for target in self._store_submissions(venue, raw_submissions, original_ids):
                    submission_count += 1
                    yield target
        visibility = "readable" if self.forum_store.include_private else "public"
        logger.info(f"openreview: {venue_id} has {submission_count:,} {visibility} submissions.")

    def _iter_invitation_pages(
        self, venue: Venue, invitation: str, is_required: bool
    ) -> Iterator[list[dict[str, Any]]]:
        has_started = False
        try:
            for page in self.client.iter_note_pages(venue.api_version, invitation=invitation):
                has_started = True
                yield page
        except ApiError as error:
            # A private or nonexistent invitation has no readable submissions.
            if not has_started and error.failure.cause in ("hidden", "not_found"):
                return
            if has_started or is_required or error.failure.category == "transient":
                raise
            logger.warning(f"openreview: {invitation} is skipped: {error.failure}.")

    def _store_submissions(
        self, venue: Venue, raw_submissions: list[dict[str, Any]], original_ids: set[str | None]
    ) -> list[Target]:
        """Store a forum, or a parse failure, for each readable submission, and return the targets.

        Add the id of each blind copy's original to `original_ids`.
        """
        items: list[tuple[Target, bytes | FetchFailure]] = []
        for raw_note in raw_submissions:
            try:
                if forum := self._parse_forum(venue, raw_note):
                    original_ids.add(forum.note.original)
                    items.append((self._make_target(forum), msgspec.json.encode(forum)))
            except ApiError as error:
                url = self.forum_store.build_url("forum", raw_note["id"])
                items.append((Target(url, id=raw_note["id"]), error.failure))
        self.run.put(items, _JSON_CONTENT_TYPE)
        return [target for target, _ in items]

    def _parse_forum(self, venue: Venue, raw_note: dict[str, Any]) -> Forum | None:
        """Return the submission `raw_note` with its readable replies, or None if it is not readable."""
        if not (note := parse_note(raw_note, venue.api_version, self.forum_store.include_private)):
            return None
        with translate_parse_errors():
            raw_replies = list((raw_note["details"] or {}).get("replies", []))
        replies = filter(
            None,
            (
                parse_note(raw_reply, venue.api_version, self.forum_store.include_private)
                for raw_reply in raw_replies
            ),
        )
        forum = Forum(venue, note, sorted(replies, key=lambda reply: (reply.tcdate or 0, reply.id)))
        if len(msgspec.json.encode(forum)) > MAX_RECORD_BYTES:
            raise ApiError(make_size_failure(MAX_RECORD_BYTES))
        return forum

    def _make_target(self, forum: Forum) -> Target:
        return Target(
            self.forum_store.build_url("forum", forum.note.id), id=forum.note.id, version=forum.version_token
        )
