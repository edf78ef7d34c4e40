"""The two output formats of a record: canonical and original. Other fields are copied byte for byte."""

from collections.abc import Callable
from typing import Any

import msgspec

from curate.corpus.decoder import coerce_text
from curate.readers import Fields
from curate.text.keyphrases import parse_keyphrases

CANONICAL_FIELDS = Fields("id", "title", "abstract", "keyword")
# Takes a record with raw JSON values, which it may modify, its id, and the field names of its file.
type RecordFormatter = Callable[[dict[str, Any], str, Fields], dict[str, Any]]


def to_canonical_record(record: dict[str, Any], record_id: str, fields: Fields) -> dict[str, Any]:
    """Return `record` in release format, which starts with `id`, `title`, `abstract` and `keyword`."""
    title, body = (
        _coerce_raw_text(record.get(fields.title or "")),
        _coerce_raw_text(record.get(fields.abstract or "")),
    )
    keywords = record.get(fields.keyword or "")
    phrases = parse_keyphrases(None if keywords is None else msgspec.json.decode(keywords), record_id)
    core_fields = {"id": record_id, "title": title, "abstract": body, "keyword": phrases}
    for key in fields.id, fields.title, fields.abstract, fields.keyword:
        record.pop(key or "", None)
    if core_fields.keys().isdisjoint(record):
        return core_fields | record
    # An unselected field has the name of a core field. Rename it, so that its value is not lost.
    return core_fields | {
        f"original_{key}" if key in core_fields else key: value for key, value in record.items()
    }


def to_original_record(record: dict[str, Any], record_id: str, fields: Fields) -> dict[str, Any]:
    """Return `record` with the input's field names and values, but with the id as a string."""
    if fields.id is None:
        return {"id": record_id} | record
    record[fields.id] = record_id
    return record


def _coerce_raw_text(raw: msgspec.Raw | None) -> msgspec.Raw | str:
    if raw is None:
        return ""
    return raw if memoryview(raw)[0] == ord('"') else coerce_text(msgspec.json.decode(raw))
