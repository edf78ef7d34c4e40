"""Venue lookup: a venue's API version, its settings and the invitations of its submissions."""

import re
from typing import Any

import msgspec

from harvest.common.json_values import convert_json
from harvest.scholarly.openreview.api import ApiClient, ApiError, translate_parse_errors

# The API may omit expired invitations, so these conventional names are always tried.
_DEFAULT_V1_INVITATION_NAMES = (
    "Blind_Submission",
    "Withdrawn_Submission",
    "Desk_Rejected_Submission",
    "Submission",
    "submission",
)
_SUBMISSION_NAME_PATTERN = re.compile(r"[^/]*submissions?", re.IGNORECASE)


class Venue(msgspec.Struct, frozen=True):
    """A venue. On API v2, `settings` has its invitation names and status ids, such as `review_name`."""

    id: str
    # Stored under the keys "api" and "names" in raw store format 1.
    api_version: int = msgspec.field(name="api")
    settings: dict[str, str] = msgspec.field(default_factory=dict, name="names")


def list_venue_ids(client: ApiClient) -> list[str]:
    """Return the ids of all venues, which are the members of the group "host"."""
    return sorted(
        client.call_api(
            2, lambda library_client: convert_json(library_client.get_group("host").members or [], set[str])
        )
    )


@translate_parse_errors()
def fetch_venue(client: ApiClient, venue_id: str) -> Venue:
    """Return the venue `venue_id`. It uses API v1 if API v2 has no such group, or the group has no domain."""
    try:
        group = client.call_api(2, lambda library_client: library_client.get_group(venue_id))
    except ApiError as error:
        if error.failure.cause != "not_found":
            raise
        group = client.call_api(1, lambda library_client: library_client.get_group(venue_id))
        return Venue(convert_json(group.id, str), 1)
    if not group.domain:
        return Venue(convert_json(group.id, str), 1)
    settings: dict[str, Any] = {
        key: field.get("value")
        for key, field in (group.content or {}).items()
        if key.endswith(("_name", "_venue_id")) or key == "submission_id"
    }
    string_settings = {key: value for key, value in settings.items() if isinstance(value, str)}
    return Venue(convert_json(group.id, str), 2, convert_json(string_settings, dict[str, str]))


def list_submission_invitations(client: ApiClient, venue: Venue) -> list[str]:
    """Return the submission invitation ids of `venue`, with those of blind copies before the originals'."""
    prefix = f"{venue.id}/-/"
    if venue.api_version == 2:
        return [
            venue.settings.get("submission_id")
            or prefix + venue.settings.get("submission_name", "Submission")
        ]
    try:
        invitations = client.fetch_all_items(1, "get_invitations", regex=f"{prefix}.*", expired=True)
    except ApiError as error:
        if error.failure.category == "transient":
            raise
        invitations = []
    names = {invitation["id"].removeprefix(prefix) for invitation in invitations}.union(
        _DEFAULT_V1_INVITATION_NAMES
    )
    submission_names = filter(_SUBMISSION_NAME_PATTERN.fullmatch, names)
    return [
        prefix + name
        for name in sorted(submission_names, key=lambda name: (name.lower() == "submission", name))
    ]
