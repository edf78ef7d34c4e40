"""A common representation of API v1 and v2 notes, filtered by read permission."""

from typing import Any

import msgspec
from msgspec.structs import replace

from harvest.common.json_values import compute_depth, convert_json
from harvest.common.limits import MAX_DEPTH
from harvest.common.redaction import redact_emails
from harvest.core.responses import FetchFailure
from harvest.scholarly.openreview.api import ApiError, translate_parse_errors

# A reply's content is nested three levels deep in its submission's record.
_MAX_CONTENT_DEPTH = MAX_DEPTH - 3


class Note(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A submission, a reply or a revision. The field names are OpenReview's, and are stored as JSON keys.

    Times are milliseconds since the epoch. The poster can set `cdate`; the server sets the true creation and
    modification times `tcdate` and `tmdate`. `content` maps names directly to values, as in API v1.
    """

    id: str
    invitation: str = ""
    number: int | None = None
    original: str | None = None
    replyto: str | None = None
    signatures: list[str] = []
    license: str | None = None
    cdate: int | None = None
    tcdate: int | None = None
    tmdate: int | None = None
    content: dict[str, Any] = {}

    def get_text(self, field: str) -> str:
        """Return the stripped string in the content `field`, or "" if it is absent or not a string."""
        value = self.content.get(field)
        return value.strip() if isinstance(value, str) else ""

    @property
    def invitation_name(self) -> str:
        """The last segment of the invitation id, such as "Official_Review". The prefix varies by venue."""
        return self.invitation.rpartition("/")[2]


@translate_parse_errors()
def parse_note(raw_note: dict[str, Any], api_version: int, include_private: bool) -> Note | None:
    """Return the public fields of `raw_note` with emails redacted, or None if it is private or deleted.

    With `include_private`, everything that the API returned to the account is treated as public.
    """
    if raw_note.get("ddate") or not (include_private or _is_public(raw_note)):
        return None
    content = raw_note.get("content") or {}
    if api_version == 2:
        # API v2 wraps each value in an object, which may have its own readers.
        content = {
            name: field["value"]
            for name, field in content.items()
            if isinstance(field, dict) and field.get("value") not in (None, {"delete": True})
            if include_private
            or "readers" not in field
            or field["readers"] == {"delete": True}
            or _is_public(field)
        }
    if compute_depth(content) > _MAX_CONTENT_DEPTH:
        raise ApiError(FetchFailure("too_deep", f"over {MAX_DEPTH} levels"))
    raw_fields = {name: raw_note[name] for name in Note.__struct_fields__ if raw_note.get(name) is not None}
    invitation = raw_note.get("invitation") or (raw_note.get("invitations") or [""])[0]
    fields = redact_emails(raw_fields | {"invitation": invitation, "content": content})
    note: Note = convert_json(fields, Note)
    return note


@translate_parse_errors()
def parse_revision(raw_revision: dict[str, Any], api_version: int, include_private: bool) -> Note | None:
    """Return a reference (v1) or an edit (v2) as a note whose only content is its `pdf` field.

    Return None if it is not readable or, like most revisions, has no PDF.
    """
    if api_version == 2:
        raw_revision = raw_revision | {"content": raw_revision["note"] and raw_revision["note"].content}
    note = parse_note(raw_revision, api_version, include_private)
    return replace(note, content={"pdf": note.get_text("pdf")}) if note and note.get_text("pdf") else None


def _is_public(note_or_field: dict[str, Any]) -> bool:
    readers = note_or_field.get("readers")
    return isinstance(readers, list) and "everyone" in readers and not note_or_field.get("nonreaders")
