"""The parts of an Istex document (metadata, full texts, enrichments): URLs, size limits and validation."""

import re
from typing import Literal, get_args

from harvest.common.limits import MAX_FILE_BYTES, MAX_RECORD_BYTES
from harvest.common.records import Record
from harvest.core.responses import FetchFailure, make_size_failure
from harvest.scholarly.istex.fields import get_field_values

FulltextFormat = Literal["tei", "pdf", "txt"]
Enrichment = Literal[
    "grobidFulltext", "refBibs", "teeft", "unitex", "multicat", "nb", "abesAuthors", "abesSubjects"
]
METADATA = "metadata"
FULLTEXT_FORMATS: tuple[str, ...] = get_args(FulltextFormat)
ENRICHMENTS: tuple[str, ...] = get_args(Enrichment)

LOGIN_REQUIRED = FetchFailure("login_required", category="refused")
_HTML_PATTERN = re.compile(rb"<(!doctype\s+html|html|head|body|form|script|meta)[\s>]", re.I)
_TEI_PATTERN = re.compile(rb"<(\w+:)?(TEI|standOff)[\s>]")
_JSON_ERROR_PATTERN = re.compile(rb'\s*\{[^{}]*"_error"')


def get_url_suffix(part: str) -> str:
    """Return the path to append to a document's URL to request `part`."""
    return "" if part == METADATA else f"/{'fulltext' if part in FULLTEXT_FORMATS else 'enrichments'}/{part}"


def may_have_part(metadata: Record, part: str) -> bool:
    """Return whether `part` may exist. `metadata` lists every enrichment, but not every full-text format."""
    enrichments = metadata.get("enrichments")
    return part in FULLTEXT_FORMATS or (
        isinstance(enrichments, dict) and part in (*enrichments, *get_field_values(enrichments, "type"))
    )


def get_max_bytes(part: str) -> int:
    """Return the size limit of `part`. Every part except the PDF is embedded in the record."""
    return MAX_FILE_BYTES if part == "pdf" else MAX_RECORD_BYTES


def detect_body_failure(part: str, body: bytes) -> FetchFailure | None:
    """Return why `body` is not a valid `part`, or None if it is valid.

    The format is sniffed from the body, because a login page may have status 200 and any content type.
    """
    if len(body) > get_max_bytes(part):
        return make_size_failure(get_max_bytes(part))
    head = body[:4096]
    if _JSON_ERROR_PATTERN.match(head):
        return FetchFailure("not_available")
    if part == METADATA:
        has_expected_format = head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
    elif part == "txt":
        has_expected_format = bool(head) and not _HTML_PATTERN.search(head)
    else:
        has_expected_format = b"%PDF-" in head[:1024] if part == "pdf" else bool(_TEI_PATTERN.search(head))
    if has_expected_format:
        return None
    return LOGIN_REQUIRED if _HTML_PATTERN.search(head) else FetchFailure("wrong_format")
