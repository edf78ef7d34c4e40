"""Classification of a forum's replies, and extraction of their threads, ratings and the decision."""

import re
from typing import Any

from harvest.scholarly.openreview.notes import Note
from harvest.scholarly.openreview.storage import Forum

# The venue settings that define the invitation name of a reply type.
_REPLY_TYPE_BY_SETTING = {
    "review_name": "review",
    "rebuttal_name": "rebuttal",
    "meta_review_name": "meta_review",
    "decision_name": "decision",
}
# Conventional suffixes of lowercase invitation names. The first match determines the reply type.
_REPLY_TYPE_PATTERNS = {
    "meta_review": re.compile(r"meta[_-]?review\d*$"),
    "decision": re.compile(r"(decision|acceptance)$"),
    "rebuttal": re.compile(r"(rebuttal|author_response)$"),
    "review": re.compile(r"(?<!ethics_)(?<!public_)review\d*$"),
}
_RATING_FIELDS = (
    "rating",
    "overall_rating",
    "overall_recommendation",
    "overall_assessment",
    "overall_score",
    "recommendation",
    "score",
)
_SCORE_PATTERN = re.compile(r"\s*(-?\d{1,3}(?:\.\d{1,3})?)\s*(?:$|[:=(/-])")


def build_reply_rows(forum: Forum) -> list[dict[str, Any]]:
    """Return one row per reply of `forum`. Its `thread` is the id of its topmost readable ancestor reply."""
    parent_ids = {reply.id: reply.replyto for reply in forum.replies}
    rows = []
    for reply in forum.replies:
        # `ancestor_ids` is an ordered set that starts with the reply itself. It also detects cycles.
        reply_type, ancestor_ids = _classify_reply(reply, forum), {reply.id: None}
        while (
            parent_id := parent_ids[next(reversed(ancestor_ids))]
        ) in parent_ids and parent_id not in ancestor_ids:
            ancestor_ids[parent_id] = None
        is_review = reply_type in ("review", "meta_review")
        has_readable_parent = reply.replyto in parent_ids or reply.replyto == forum.note.id
        rows.append(
            {
                "id": reply.id,
                "forum": forum.note.id,
                "replyto": reply.replyto if has_readable_parent else None,
                "thread": next(reversed(ancestor_ids)),
                "type": reply_type,
                "invitation": reply.invitation,
                "signatures": reply.signatures,
                "cdate": reply.cdate or reply.tcdate,
                "tcdate": reply.tcdate,
                "rating": _parse_score(reply, _RATING_FIELDS) if is_review else None,
                "confidence": _parse_score(reply, ("confidence",)) if is_review else None,
                "license": reply.license,
                "content": reply.content,
            }
        )
    return rows


def find_decision(forum: Forum) -> str | None:
    """Return the latest decision text. Early venues have it on the submission or in the meta-review."""
    typed_replies = [(_classify_reply(reply, forum), reply) for reply in reversed(forum.replies)]
    candidates = [
        *(
            reply.get_text("decision") or reply.get_text("recommendation")
            for reply_type, reply in typed_replies
            if reply_type == "decision"
        ),
        forum.note.get_text("decision"),
        *(
            reply.get_text("recommendation")
            for reply_type, reply in typed_replies
            if reply_type == "meta_review" and forum.venue.api_version == 1
        ),
    ]
    return next(filter(None, candidates), None)


def _classify_reply(reply: Note, forum: Forum) -> str:
    """Return the type of `reply` by the venue's settings, else by naming conventions, else by its signer."""
    configured_types = [
        reply_type
        for setting, reply_type in _REPLY_TYPE_BY_SETTING.items()
        if forum.venue.settings.get(setting) == reply.invitation_name
    ]
    conventional_types = [
        reply_type
        for reply_type, pattern in _REPLY_TYPE_PATTERNS.items()
        if pattern.search(reply.invitation_name.lower())
    ]
    is_by_authors = any(signature.endswith("/Authors") for signature in reply.signatures)
    is_author_comment = is_by_authors and reply.invitation_name.lower().endswith("comment")
    return (configured_types or conventional_types or ["rebuttal" if is_author_comment else "comment"])[0]


def _parse_score(reply: Note, fields: tuple[str, ...]) -> float | None:
    """Return the first score in the `fields` of `reply`: a number, or text such as "6: Weak Accept"."""
    content = {name.lower().replace(" ", "_"): value for name, value in reply.content.items()}
    matches = (_SCORE_PATTERN.match(str(content[name])) for name in fields if name in content)
    return next((float(match[1]) for match in matches if match), None)
