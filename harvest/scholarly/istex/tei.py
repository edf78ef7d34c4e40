"""Extraction of text, terms and cited names from Istex's TEI XML, with or without the TEI namespace."""

from collections import defaultdict
from typing import Any, NamedTuple

from lxml import etree

from harvest.common.safe_xml import parse_safe_xml

_BLOCK_TAGS = ("{*}head", "{*}p", "{*}item", "{*}l", "{*}ab")
_EXCLUDED_TAGS = ("{*}figure", "{*}table", "{*}note", "{*}listBibl")


class FullText(NamedTuple):
    """A structured text has several paragraphs. Any other is raw OCR, with headers, notes and references."""

    text: str
    is_structured: bool = False


def parse_tei(body: bytes) -> Any:
    """Return the root element of the XML in `body`. Raise ValueError if it is malformed."""
    try:
        return parse_safe_xml(body.lstrip())
    except etree.XMLSyntaxError as error:
        raise ValueError(error.msg) from error


def extract_full_text(root: Any) -> FullText:
    """Return the body of `root`, with one paragraph per outermost block element. Modifies the tree."""
    body = root.find("{*}text/{*}body")
    if body is None:
        return FullText("")
    etree.strip_elements(body, *_EXCLUDED_TAGS, etree.Entity, with_tail=False)
    # Pad nested blocks and line breaks, so that the words around them stay separate.
    for block in body.iter(*_BLOCK_TAGS, "{*}lb"):
        block.text, block.tail = f" {block.text or ''}", f" {block.tail or ''}"
    outermost_blocks = (
        block for block in body.iter(*_BLOCK_TAGS) if next(block.iterancestors(*_BLOCK_TAGS), None) is None
    )
    paragraphs = list(filter(None, map(_get_normalized_text, outermost_blocks)))
    return FullText("\n\n".join(paragraphs), len(paragraphs) > 1)


def extract_terms(root: Any) -> dict[str, list[str]]:
    """Return an enrichment's distinct terms, grouped by their parent's scheme or tag, such as `placeName`."""
    terms_by_group = defaultdict[str, dict[str, None]](dict)
    for term in root.iter("{*}term"):
        parent = term.getparent()
        scheme = parent.get("scheme", "")
        group = scheme[1:] if scheme.startswith("#") else etree.QName(parent).localname
        terms_by_group[group][(term.text or "").strip()] = None
    return {group: list(filter(None, terms)) for group, terms in terms_by_group.items()}


def extract_cited_names(root: Any) -> list[str]:
    """Return "surname, forename" for each author in the bibliography."""
    names = root.iterfind(".//{*}listBibl//{*}author/{*}persName")
    return [f"{name.findtext('{*}surname', '')}, {name.findtext('{*}forename', '')}" for name in names]


def _get_normalized_text(element: Any) -> str:
    return " ".join("".join(element.itertext()).split())
