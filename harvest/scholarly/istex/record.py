"""Conversion of an Istex document's parts to a record."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from babel.core import get_global

from harvest.common.json_values import decode_json
from harvest.common.records import Record
from harvest.common.redaction import redact_emails
from harvest.scholarly.istex import tei
from harvest.scholarly.istex.fields import get_field_value, get_field_values
from harvest.scholarly.istex.names import detect_country, normalize_author_name
from harvest.scholarly.istex.parts import ENRICHMENTS, METADATA

_ABSTRACT_HEADING_PATTERN = re.compile(
    r"(?:abstract|summary|résumé|zusammenfassung|resumen|riassunto)\s*:\s*|abstract\s+(?=(?-i:[A-Z][a-z]))",
    re.I,
)
_CLASSIFICATION_SCHEMES = ("scienceMetrix", "wos", "scopus", "inist")


def parse_metadata(body: bytes) -> Record:
    """Decode the JSON object in `body`. Raise ValueError if it is malformed."""
    metadata: Record = decode_json(body, Record)
    return metadata


def is_open_access(metadata: Record) -> bool:
    return get_field_value(metadata, "accessCondition.contentType") == "isOpenAccess"


def build_istex_record(
    document_id: str,
    parts: Mapping[str, bytes],
    missing_files: Mapping[str, str],
    get_pdf_path: Callable[[], str] = str,
) -> Record:
    """Return the record of one document. Raise ValueError if its metadata is malformed.

    Args:
        document_id: The Istex id.
        parts: Content by part name. It must include the metadata.
        missing_files: Reason code by name of an unavailable part. The record also lists malformed XML parts.
        get_pdf_path: Returns the path of the PDF, or "". It is called only if no full text has paragraphs.
    """
    metadata, missing_files, xml_roots = parse_metadata(parts[METADATA]), dict(missing_files), {}
    for part in ("tei", *ENRICHMENTS):
        try:
            if part in parts:
                xml_roots[part] = tei.parse_tei(parts[part])
        except ValueError:
            missing_files[part] = "damaged"
    abstract, ark = get_field_value(metadata, "abstract"), get_field_value(metadata, "arkIstex")
    heading_match = _ABSTRACT_HEADING_PATTERN.match(abstract)
    classifications = {
        scheme: get_field_values(metadata, f"categories.{scheme}") for scheme in _CLASSIFICATION_SCHEMES
    }
    cited_names = get_field_values(metadata, "refBibs.author.name") or max(
        map(tei.extract_cited_names, xml_roots.values()), key=len, default=[]
    )
    full_text = _select_full_text(metadata, parts, xml_roots)
    pdf_path = "" if full_text.is_structured else get_pdf_path()
    required_fields = {
        "id": document_id,
        "title": get_field_value(metadata, "title"),
        "abstract": abstract[heading_match.end() :] if heading_match else abstract,
        # Only the published keywords. Automatically extracted terms are in `machine_terms`.
        "keyword": [[keyword] for keyword in get_field_values(metadata, "subject.value")],
    }
    optional_fields = {
        "machine_terms": get_field_values(metadata, "keywords.teeft"),
        "categories": [label[4:] for label in classifications["scienceMetrix"] if label.startswith("2 - ")],
        "classifications": _drop_empty_values(classifications),
        "date": get_field_value(metadata, "publicationDate"),
        "author": "; ".join(get_field_values(metadata, "author.name")),
        "countries": sorted(
            set(map(detect_country, get_field_values(metadata, "author.affiliations"))) - {""}
        ),
        "cited_authors": sorted(set(map(normalize_author_name, cited_names)) - {""}),
        "journal": get_field_value(metadata, "host.title"),
        "publisher": get_field_value(metadata, "corpusName"),
        "genre": get_field_value(metadata, "genre"),
        "language": _normalize_language_code(get_field_value(metadata, "language")),
        "open_access": (
            (get_field_value(metadata, "accessCondition.value") or "unknown")
            if is_open_access(metadata)
            else ""
        ),
        "doi": get_field_value(metadata, "doi"),
        "pmid": get_field_value(metadata, "pmid"),
        "ark": ark,
        "url": f"https://api.istex.fr/{ark or f'document/{document_id}'}",
        "source": "istex",
        "full_text": full_text.text,
        # Omitted if there is a PDF, because the `pdf` step may replace the text.
        "full_text_layout": (
            full_text.text and not pdf_path and ("structured" if full_text.is_structured else "flat")
        ),
        "pdf": pdf_path,
        "enrichments": _drop_empty_values(
            {part: tei.extract_terms(xml_roots[part]) for part in ENRICHMENTS if part in xml_roots}
        ),
        "missing_files": dict(sorted(missing_files.items())),
    }
    record: Record = redact_emails(required_fields | _drop_empty_values(optional_fields))
    return record


def _drop_empty_values(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _normalize_language_code(code: str) -> str:
    """Return the canonical CLDR code for `code`, such as "en" for "eng", or "" for "unknown"."""
    return "" if code == "unknown" else str(get_global("language_aliases").get(code, code)).partition("_")[0]


def _select_full_text(
    metadata: Record, parts: Mapping[str, bytes], xml_roots: Mapping[str, Any]
) -> tei.FullText:
    """Return the first structured text, else the first non-empty text, of TEI, GROBID and plain text."""
    candidates = [
        tei.extract_full_text(xml_roots[part]) for part in ("tei", "grobidFulltext") if part in xml_roots
    ]
    # Older exports also have the OCR text in the metadata.
    for raw_text in (
        parts.get("txt", b"").decode("utf-8-sig", "replace"),
        get_field_value(metadata, "fulltext"),
    ):
        candidates.append(tei.FullText(" ".join(raw_text.split())))
    selected = max(candidates, key=lambda candidate: (candidate.is_structured, bool(candidate.text)))
    # Rejoin the words that a soft hyphen splits at a line break.
    return selected._replace(text=re.sub("\xad ?", "", selected.text))
