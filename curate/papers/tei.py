"""Extraction of a paper's plain text from the TEI of GROBID, the embedded converter or a publisher."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

from curate.papers.citations import CITATION_END, CITATION_START, remove_citations
from curate.readers.published.documents import MalformedDocumentError, collapse_whitespace, parse_xml
from harvest.common.errors import InputError

# Replaces a formula that is part of a sentence.
FORMULA_PLACEHOLDER = "[FORMULA]"

_LANGUAGE_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"
_NON_PROSE_TAGS = {"figure", "table", "note", "listBibl", "biblStruct", "graphic", "fw", "floatingText"}
_PARAGRAPH_TAGS = {"p", "ab", "item", "quote", "l"}
_SPACE_DELIMITED_TAGS = _PARAGRAPH_TAGS | {"s", "lb", "list", "label", "head"}
# Values of the `type` attribute of a `div`.
_ANNEX_TYPES = {"annex", "appendix", "appendices"}
_EXCLUDED_TYPES = {"references", "bibliography", "acknowledgement", "acknowledgements", "fn-group"}
_SENTENCE_END = re.compile(r"[.!?][\"'”’)\]]*$")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


class Section(msgspec.Struct, frozen=True):
    heading: str
    paragraphs: list[str]
    # True if the section is part of an appendix.
    annex: bool


class Paper(msgspec.Struct, frozen=True):
    title: str
    abstract: list[str]
    sections: list[Section]

    def paragraphs(self) -> list[str]:
        """Return the paragraphs of the abstract, the body and the appendices, in that order."""
        return [*self.abstract, *(text for section in self.sections for text in section.paragraphs)]


def read_tei(data: bytes, name: str) -> Paper:
    """Parse the TEI document `data`, without its citations, formulas, figures, notes and bibliography.

    Raise `InputError` if it is malformed or not TEI. `name` identifies the document in the message.
    """
    # Both messages are also written to failures.jsonl, as the detail of the reason `not_tei`.
    try:
        root = parse_xml(data)
    except MalformedDocumentError as error:
        raise InputError(
            f"{name}, line {error.line}: {error.cause}.", "Convert or download the paper again."
        ) from error
    if _get_local_name(root) not in ("TEI", "TEI.2"):
        raise InputError(f"{name} is XML but not a TEI document.", "Create a TEI file with `curate pdf`.")
    titles = root.findall("{*}teiHeader/{*}fileDesc/{*}titleStmt/{*}title")
    # Prefer the main title, and the abstract in that title's language.
    title = min(titles, key=lambda element: element.get("type") != "main", default=None)
    language = None if title is None else title.get(_LANGUAGE_ATTRIBUTE)
    abstracts = root.findall("{*}teiHeader/{*}profileDesc/{*}abstract") or root.findall(
        "{*}text/{*}front//{*}div[@type='abstract']"
    )
    abstract = min(abstracts, key=lambda element: element.get(_LANGUAGE_ATTRIBUTE) != language, default=None)
    abstract_sections = [] if abstract is None else _read_sections([abstract], is_annex=False)
    annexes = [div for div in root.iterfind("{*}text/{*}back/{*}div") if div.get("type") in _ANNEX_TYPES]
    return Paper(
        "" if title is None else _clean_text(_extract_text(title)),
        [paragraph for section in abstract_sections for paragraph in section.paragraphs],
        _read_sections(root.findall("{*}text/{*}body"), is_annex=False)
        + _read_sections(annexes, is_annex=True),
    )


def _read_sections(parents: list[Any], is_annex: bool) -> list[Section]:
    """Return the flattened sections under the elements `parents`. Rejoin paragraphs split in mid-sentence."""
    # A paragraph is a list of fragments. Concatenation would be quadratic for a poem, whose lines all join.
    sections: list[tuple[str, list[list[str]]]] = [("", [])]
    for tag, text in (block for parent in parents for block in _iter_blocks(parent)):
        paragraphs = sections[-1][1]
        is_mid_sentence = bool(paragraphs) and not _SENTENCE_END.search(paragraphs[-1][-1])
        if tag == "head":
            sections.append((text, []))
        elif tag == "formula":
            if is_mid_sentence and not paragraphs[-1][-1].endswith(FORMULA_PLACEHOLDER):
                paragraphs[-1].append(f" {FORMULA_PLACEHOLDER}")
        elif is_mid_sentence and (text[0].islower() or text[0] in ",.;"):
            paragraphs[-1].append(text if text[0] in ",.;" else f" {text}")
        else:
            paragraphs.append([text])
    return [
        Section(
            heading,
            [f"{text}." if text.endswith(FORMULA_PLACEHOLDER) else text for text in map("".join, paragraphs)],
            is_annex,
        )
        for heading, paragraphs in sections
        if heading or paragraphs
    ]


def _iter_blocks(parent: Any) -> Iterator[tuple[str, str]]:
    """Yield (tag, text) for the headings, paragraphs and display formulas under `parent`, depth first."""
    if not len(parent) and (text := _clean_text(parent.text or "")):
        yield "p", text
    for element in parent:
        tag = _get_local_name(element)
        if tag == "formula":
            yield tag, ""
        elif tag == "head" or tag in _PARAGRAPH_TAGS:
            text = _clean_text(_extract_text(element))
            if text == FORMULA_PLACEHOLDER:
                yield "formula", ""
            elif text:
                yield tag, text
        elif (
            tag
            and tag not in _NON_PROSE_TAGS
            and tag != "label"
            and element.get("type") not in _EXCLUDED_TYPES
        ):
            yield from _iter_blocks(element)


def _extract_text(element: Any) -> str:
    """Return the prose of `element`, with placeholders for formulas and delimiters around citations."""
    fragments = [element.text or ""]
    for child in element:
        tag, child_type = _get_local_name(child), child.get("type") if _get_local_name(child) else None
        if tag in ("formula", "math"):
            fragments.append(
                f" {FORMULA_PLACEHOLDER}" if child.get("rend") == "display" else FORMULA_PLACEHOLDER
            )
        elif tag == "ref" and child_type in ("bibr", "bib"):
            fragments.append(f"{CITATION_START}{_extract_text(child)}{CITATION_END}")
        elif tag in _SPACE_DELIMITED_TAGS:
            fragments.append(f" {_extract_text(child)} ")
        elif tag and tag not in _NON_PROSE_TAGS and not (tag == "ref" and child_type in ("foot", "fn")):
            fragments.append(_extract_text(child))
        fragments.append(child.tail or "")
    return "".join(fragments)


def _clean_text(text: str) -> str:
    """Return `text` in NFC, without ligatures, soft hyphens, citations and redundant spaces."""
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text.replace("\xad", ""))
    text = remove_citations(collapse_whitespace(unicodedata.normalize("NFC", text)))
    return re.sub(r"(?<=[(\[]) | (?=[,.)\]](?:\s|$))", "", collapse_whitespace(text))


def _get_local_name(element: Any) -> str:
    """Return the tag of `element` without its namespace, or "" for an entity or a processing instruction."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""
