"""Conversion of a forum to a record."""

from datetime import UTC, datetime
from typing import Any

from harvest.common.records import Record
from harvest.scholarly.openreview.replies import build_reply_rows, find_decision
from harvest.scholarly.openreview.storage import SITE_URL, Forum

# Fields that the record has under another name, and fields that bots keep rewriting for years.
_EXCLUDED_CONTENT_FIELDS = {"title", "abstract", "keywords", "authors", "authorids", "pdf", "original_pdf"}
_EXCLUDED_CONTENT_FIELDS |= {"_bibtex", "paperhash", "community_implementations"}
_UNACCEPTED_STATUSES = ("desk_rejected", "withdrawn", "rejected")
# The start of the year 3000.
_MAX_TIMESTAMP_MILLISECONDS = 32_503_680_000_000


def build_record(forum: Forum, version_fields: dict[str, Any]) -> Record:
    """Return the record of `forum`, including `version_fields`.

    The record changes only if the submission, its versions or its replies change.
    """
    note, reply_rows, decision = forum.note, build_reply_rows(forum), find_decision(forum)
    # The poster can set `cdate` to any value, so an out-of-range value falls back to `tcdate`.
    creation_time = next(
        (
            timestamp
            for timestamp in (note.cdate, note.tcdate)
            if 0 < (timestamp or 0) < _MAX_TIMESTAMP_MILLISECONDS
        ),
        None,
    )
    return {
        "id": note.id,
        "title": note.get_text("title"),
        "abstract": note.get_text("abstract"),
        "keyword": [[keyword] for keyword in _parse_string_list(note.content.get("keywords"))],
        "source": "openreview",
        "url": f"{SITE_URL}/forum?id={note.id}",
        "date": creation_time and datetime.fromtimestamp(creation_time / 1000, UTC).date().isoformat(),
        "forum": note.id,
        "venue": forum.venue.id,
        "status": _determine_status(forum, decision),
        "decision": decision,
        "license": note.license or note.get_text("license") or None,
        "authors": _parse_string_list(note.content.get("authors")),
        "cdate": creation_time,
        "tcdate": note.tcdate,
        "content": {
            name: value for name, value in note.content.items() if name not in _EXCLUDED_CONTENT_FIELDS
        },
        "review_ids": [row["id"] for row in reply_rows if row["type"] == "review"],
        "reviews": reply_rows,
        **version_fields,
    }


def _parse_string_list(value: Any) -> list[str]:
    """Return the non-empty strings of a keywords or authors field.

    Early venues use one comma-separated string, and recent venues represent an author as an object.
    """
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else []
    names = (item.get("fullname") if isinstance(item, dict) else item for item in items)
    return [name.strip() for name in names if isinstance(name, str) and name.strip()]


def _determine_status(forum: Forum, decision: str | None) -> str:
    """Return the submission's status from its `venueid` field and invitation name, else from `decision`."""
    note_venue_id, venue_settings = forum.note.get_text("venueid"), forum.venue.settings
    labels = forum.note.invitation_name.lower(), note_venue_id.rpartition("/")[2].lower()
    for status in _UNACCEPTED_STATUSES:
        if note_venue_id == venue_settings.get(f"{status}_venue_id") or any(
            label.startswith(status) for label in labels
        ):
            return status
    lowercase_decision = (decision or "").lower()
    if "reject" in lowercase_decision:
        return "rejected"
    # On API v1, a rejected submission can also have the venue's id as its `venueid`.
    if lowercase_decision.startswith("accept") or (
        forum.venue.api_version == 2 and note_venue_id == forum.venue.id
    ):
        return "accepted"
    return "decided" if decision else "submitted"
