"""PubMed XML: a streaming parser for citations and deletion notices, and conversion to records."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from lxml import etree

from harvest.common.compression import DecompressingReader, DecompressionError
from harvest.common.languages import MIN_DETECTION_CHARACTERS, detect_language
from harvest.common.limits import MAX_RECORD_BYTES
from harvest.common.records import Record
from harvest.common.safe_xml import SAFE_XML_OPTIONS, parse_safe_xml

Language = Literal["en", "fr", "de", "es", "pt", "it", "nl", "pl", "ru", "tr", "ar", "zh", "ja", "ko"]
_NLM_LANGUAGE_CODES = {
    **{"en": "eng", "fr": "fre", "de": "ger", "es": "spa", "pt": "por", "it": "ita", "nl": "dut"},
    **{"pl": "pol", "ru": "rus", "tr": "tur", "ar": "ara", "zh": "chi", "ja": "jpn", "ko": "kor"},
}
_CUSTOM_ENTITY_PATTERN = re.compile(rb"&(?!amp;|lt;|gt;|quot;|apos;|#)[^;]*;")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
CITATION_URL_PREFIX = "https://pubmed.ncbi.nlm.nih.gov/"
PMID_PATTERN = re.compile(r"[1-9][0-9]{0,8}")


class InvalidXmlError(ValueError):
    """The input is not valid PubMed XML. The message is only the cause; the caller adds the file or URL."""


class Citation(NamedTuple):
    """One version of a PMID. `element` is its lxml element, or None for a deletion notice."""

    pmid: str
    version: int
    element: Any = None

    def to_xml(self) -> bytes:
        # The DTD is not serialised, so a reference to its entities, even in an attribute, would not parse.
        return _CUSTOM_ENTITY_PATTERN.sub(
            b"", etree.tostring(self.element, encoding="utf-8", with_tail=False)
        )


def build_citation_url(pmid: str) -> str:
    return f"{CITATION_URL_PREFIX}{pmid}/"


def extract_pmid(citation_url: str) -> str:
    return citation_url.split("/")[3]


def parse_xml(xml: bytes) -> Any:
    return parse_safe_xml(xml, remove_pis=True)


def iter_citations(stream: DecompressingReader) -> Iterator[Citation]:
    """Yield the citations and deletion notices of `stream` in file order, or raise `InvalidXmlError`.

    To bound memory, each element is cleared when the iterator advances.
    """
    events = etree.iterparse(
        stream,
        tag=("PubmedArticle", "PubmedBookArticle", "DeleteCitation"),
        remove_pis=True,
        **SAFE_XML_OPTIONS,
    )
    try:
        stream.set_read_limit(MAX_RECORD_BYTES, "a citation")
        for _, element in events:
            stream.set_read_limit(MAX_RECORD_BYTES, "a citation")
            if element.tag == "DeleteCitation":
                yield from (
                    Citation(*_parse_pmid_and_version(pmid_element, element))
                    for pmid_element in element.iterfind("PMID")
                )
            else:
                yield Citation(*_parse_pmid_and_version(element.find("*/PMID"), element), element)
            element.clear()
            while element.getprevious() is not None and element.getparent() is not None:
                del element.getparent()[0]
    except etree.XMLSyntaxError as error:
        raise InvalidXmlError(f"the XML is malformed or truncated ({error.msg})") from None
    except DecompressionError as error:
        raise InvalidXmlError(f"it {error}") from None
    if events.root.tag not in ("PubmedArticleSet", "PubmedArticle"):
        raise InvalidXmlError(f"the root element is <{events.root.tag}>, not <PubmedArticleSet>")


def _parse_pmid_and_version(pmid_element: Any, citation_element: Any) -> tuple[str, int]:
    pmid, version = _get_text(pmid_element), "1" if pmid_element is None else pmid_element.get("Version", "1")
    if not (PMID_PATTERN.fullmatch(pmid) and PMID_PATTERN.fullmatch(version)):
        raise InvalidXmlError(f"the citation at line {citation_element.sourceline} has no valid PMID")
    return pmid, int(version)


def extract_abstract(citation_element: Any, language: Language) -> tuple[str, str]:
    """Return (abstract, its actual language) for the requested `language`. The abstract is "" if absent.

    `Abstract` is always English, whatever the article's language. The `Language` attribute of an
    `OtherAbstract` can be wrong, so its language is detected from the text. An abstract that matches only by
    attribute is the fallback, so that a later step can remove the record because of its language.
    """
    english_elements = (
        citation_element.xpath("*/Article/Abstract | BookDocument/Abstract") if language == "en" else []
    )
    if english_text := " ".join(map(_join_sections, english_elements)).strip():
        return english_text, language
    mistagged_abstracts = []
    # Prefer the publisher's abstract to a plain-language summary.
    for abstract in sorted(
        citation_element[0].iterchildren("OtherAbstract"),
        key=lambda element: element.get("Type") != "Publisher",
    ):
        text = _join_sections(abstract)
        has_language_tag = abstract.get("Language", "eng").lower() == _NLM_LANGUAGE_CODES[language]
        if len(text) >= MIN_DETECTION_CHARACTERS:
            actual_language = detect_language(text)
        else:
            actual_language = language if has_language_tag else ""
        if text and actual_language == language:
            return text, language
        if text and has_language_tag:
            mistagged_abstracts.append((text, actual_language))
    return next(iter(mistagged_abstracts), ("", language))


def _join_sections(abstract: Any) -> str:
    """Return the text of all sections of `abstract`, without their labels."""
    return " ".join(filter(None, map(_get_text, abstract.iterfind("AbstractText"))))


def extract_qualifiers(citation_element: Any, *, major_only: bool) -> list[str]:
    """Return the distinct MeSH qualifiers, sorted. With `major_only`, return only the major topics."""
    elements = citation_element.iterfind("*/MeshHeadingList/MeshHeading/QualifierName")
    return sorted(
        {_get_text(element) for element in elements if not major_only or element.get("MajorTopicYN") == "Y"}
    )


def build_record(citation_element: Any, language: Language) -> Record:
    """Return the record of an article or book citation, with the title and abstract in `language`."""
    document = citation_element[0]
    article = document.find("Article") if document.tag == "MedlineCitation" else None
    article = document if article is None else article
    pmid = _get_text(document.find("PMID"))
    english_title = _get_text(article.find("ArticleTitle")) or _get_text(article.find("Book/BookTitle"))
    article_languages = [_get_text(element) for element in article.iterfind("Language")]
    if language == "en":
        # PubMed encloses a translated title in brackets.
        title = re.sub(r"^\[(.*)\]\.?$", r"\1", english_title)
    else:
        title = (
            _get_text(article.find("VernacularTitle"))
            if _NLM_LANGUAGE_CODES[language] in article_languages
            else ""
        )
    keywords = dict.fromkeys(map(_get_text, document.iterfind("KeywordList[@Owner='NOTNLM']/Keyword")))
    doi_elements = citation_element.xpath(
        "*/ArticleIdList/ArticleId[@IdType='doi'] | */Article/ELocationID[@EIdType='doi'][not(@ValidYN='N')]"
    )
    abstract, abstract_language = extract_abstract(citation_element, language)
    record = {
        "id": pmid,
        "title": title,
        "abstract": abstract,
        "keyword": [[keyword] for keyword in keywords if keyword],
        "author": ", ".join(filter(None, map(_format_author_name, article.iterfind("AuthorList/Author")))),
        "date": _format_publication_date(article),
        "url": build_citation_url(pmid),
        "language": abstract_language,
        "pmid": pmid,
        "doi": _get_text(doi_elements[-1]) if doi_elements else "",
        "journal": _get_text(article.find("Journal/Title")),
        "mesh": list(map(_get_text, document.iterfind("MeshHeadingList/MeshHeading/DescriptorName"))),
    }
    return record if language == "en" else record | {"english_title": english_title}


def _get_text(element: Any) -> str:
    """Return all text in `element` with whitespace collapsed, or "" for None."""
    return "" if element is None else " ".join("".join(element.itertext()).split())


def _format_author_name(author: Any) -> str:
    name_parts = (_get_text(author.find(tag)) for tag in ("ForeName", "LastName", "CollectiveName"))
    return " ".join(filter(None, name_parts))


def _format_publication_date(article: Any) -> str:
    """Return the issue date as YYYY/MM/DD, YYYY/MM or YYYY, or "" if it has no year."""
    date_element = article.find(".//PubDate")
    year_match = re.search(r"\d{4}", _get_text(date_element))
    if not year_match:
        return ""
    month, day = _get_text(date_element.find("Month")), _get_text(date_element.find("Day"))
    month = str(_MONTHS.index(month) + 1) if month in _MONTHS else month
    if not month.isdecimal():
        return year_match[0]
    return f"{year_match[0]}/{month:0>2}" + (f"/{day:0>2}" if day.isdecimal() else "")
