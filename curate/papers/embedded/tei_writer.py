"""Serialisation of an outline as TEI, with the element structure of GROBID's output."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree
from lxml.builder import ElementMaker

from curate.papers.embedded.dehyphenation import FOOTNOTE_DELIMITER, LineJoiner
from curate.papers.embedded.outline import Division, DivisionType, Outline
from curate.papers.embedded.roles import ABSTRACT_LABEL, SECTION_NUMBER

_NAMESPACE = "http://www.tei-c.org/ns/1.0"
_TEI = ElementMaker(namespace=_NAMESPACE, nsmap={None: _NAMESPACE})
# Reference numbers start at 1, and brackets after ∈, = or × are an interval or a vector.
_NUMERIC_CITATION = re.compile(
    r"(?<![∈=×] )(?<![∈=×])(\[[1-9]\d{0,2}(?: ?[,;–-] ?[1-9]\d{0,2})*(?:, [A-Zp][\w. ]{1,20})?\])"
)
_AUTHOR_YEAR_CITATION = re.compile(r"[a-z.],? \(?(?:19|20)\d\d[a-z]?[);]")


def write_tei(outline: Outline, joiner: LineJoiner, converter_version: str) -> bytes:
    """Return `outline` as a UTF-8 TEI document, without the references."""
    body_passages = (
        passage for division in outline.divisions if division.type == "body" for passage in division.passages
    )
    text = " ".join(line.text for passage in body_passages for line in passage.lines)
    # In a paper with author-year citations, [1, 5] is an interval.
    has_numeric_citations = len(_NUMERIC_CITATION.findall(text)) >= len(_AUTHOR_YEAR_CITATION.findall(text))

    def select_divisions(division_type: DivisionType) -> list[Division]:
        return [
            division
            for division in outline.divisions
            if division.type == division_type and (division.heading or division.passages)
        ]

    def build_divs(division_type: DivisionType) -> list[Any]:
        return [
            _build_div(division, joiner, has_numeric_citations)
            for division in select_divisions(division_type)
        ]

    header = _TEI.teiHeader(
        _TEI.fileDesc(
            _TEI.titleStmt(_TEI.title(joiner.join_lines(outline.title), level="a", type="main")),
            _TEI.publicationStmt(_TEI.publisher()),
            _TEI.sourceDesc(_TEI.bibl()),
        ),
        _TEI.encodingDesc(
            _TEI.appInfo(
                _TEI.application(_TEI.label("embedded"), ident="harvest-curate", version=converter_version)
            )
        ),
        _TEI.profileDesc(_TEI.abstract(*build_divs("abstract"))),
    )
    figures = [_TEI.figure(_TEI.figDesc(joiner.join_lines(lines))) for lines in outline.captions]
    back_types: tuple[DivisionType, ...] = ("acknowledgement", "annex")
    back_divs = [
        _TEI.div(*build_divs(back_type), type=back_type)
        for back_type in back_types
        if select_divisions(back_type)
    ]
    root = _TEI.TEI(header, _TEI("text", _TEI.body(*build_divs("body"), *figures), _TEI.back(*back_divs)))
    for element in root.iter("{*}teiHeader", "{*}div", "{*}head", "{*}p", "{*}formula", "{*}figure"):
        element.tail = "\n"
    return bytes(etree.tostring(root, encoding="UTF-8", xml_declaration=True)) + b"\n"


def _build_div(division: Division, joiner: LineJoiner, has_numeric_citations: bool) -> Any:
    div = _TEI.div()
    if heading := joiner.join_lines(division.heading):
        number_match = SECTION_NUMBER.match(heading)
        # The "A" of "A Simple Baseline" is a section number only in an appendix.
        if number_match and (division.type == "annex" or not re.fullmatch(r"[A-Z] ", number_match[0])):
            div.append(_TEI.head(heading[number_match.end() :], n=number_match[1]))
        else:
            div.append(_TEI.head(heading))
    for passage in division.passages:
        if passage.is_formula:
            div.append(_TEI.formula(joiner.join_lines(passage.lines)))
            continue
        text = joiner.join_with_footnote_markers(passage.lines)
        if division.type == "abstract" and not len(div) and (label_match := ABSTRACT_LABEL.match(text)):
            text = text[label_match.end() :]
        if text:
            div.append(_TEI.p(*_iter_inline_nodes(text, has_numeric_citations)))
    return div


def _iter_inline_nodes(text: str, has_numeric_citations: bool) -> Iterator[Any]:
    """Yield `text` as strings and as `ref` elements for its footnote markers and numeric citations."""
    # Both splits put plain text at the even indexes, and markers or citations at the odd indexes.
    for segment_index, segment in enumerate(text.split(FOOTNOTE_DELIMITER)):
        if segment_index % 2:
            yield _TEI.ref(segment, type="foot")
            continue
        fragments = _NUMERIC_CITATION.split(segment) if has_numeric_citations else [segment]
        for fragment_index, fragment in enumerate(fragments):
            yield _TEI.ref(fragment, type="bibr") if fragment_index % 2 else fragment
