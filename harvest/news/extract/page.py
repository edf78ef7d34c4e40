"""The input and failure types of extraction (`Page`, `Skip`), and the parsed HTML `Document`."""

import html
import re
from collections import defaultdict

import msgspec
from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_to_unicode

from harvest.common.languages import parse_language_tag
from harvest.common.limits import MAX_DEPTH as MAX_DEPTH
from harvest.common.limits import MAX_PAGE_BYTES as MAX_PAGE_BYTES

# Also matches comments, so that tags inside them are skipped. React's empty comments are excluded, because
# there are too many of them.
_BULKY_ELEMENT_START = re.compile(rb"<(?:(script|style|nav|svg)[\s>]|!--(?! -->))")
_BULKY_CONTENT_BYTES = 500
# Matches in lower-cased markup. Scripts, style sheets and comments are one match each. For other tags, groups
# 2 to 4 are the closing slash, the name and the attributes.
_TAG = re.compile(rb"<(script|style)\b.*?(?:</\1|\Z)|<!--.*?(?:-->|\Z)|<(/?)([a-z][^\s/<>]*+)([^<>]*+)", re.S)
# Void elements, and elements that the next one of the same type closes implicitly.
_NON_NESTING_TAGS = {
    *(b"area", b"base", b"br", b"col", b"embed", b"hr", b"img", b"input", b"link", b"meta", b"param"),
    *(b"source", b"track", b"wbr", b"a", b"p", b"li", b"dt", b"dd", b"option", b"tr", b"td", b"th"),
}
_EXCESS_DEPTH_SELECTOR = " > ".join("*" * (MAX_DEPTH + 1))
_MAX_UNCHECKED_TAGS = 20_000
_ENTITY = re.compile(r"&#?\w+;")


class Page(msgspec.Struct, frozen=True):
    """A response body, and its Content-Type header if known."""

    body: bytes
    content_type: str = ""


class Skip(msgspec.Struct, frozen=True):
    """The reason why a page gave no record: a snake_case code, and a human-readable `detail`.

    Both are written to data files, so rewording a detail changes the output of a build.
    """

    reason: str
    detail: str = ""


class HtmlNestingError(ValueError):
    """A page's elements are nested deeper than `MAX_DEPTH`."""


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace with one space, and strip both ends."""
    # Fast path: all whitespace except U+0020 is unprintable, so most texts need no splitting.
    if "  " not in text and text.isprintable():
        return text.strip()
    return " ".join(text.split())


def contains_bytes(body: bytes, substring: bytes) -> bool:
    """Return `substring in body`. On HTML pages, CPython's `rfind` is three times as fast as `in`."""
    return body.rfind(substring) >= 0


def strip_bulky_elements(body: bytes) -> bytes:
    """Return `body` with its long script, style, nav and svg elements emptied.

    They make up most of a page, and are expensive to parse.
    """
    kept_segments: list[bytes] = []
    segment_start = offset = 0
    while opening_match := _BULKY_ELEMENT_START.search(body, offset):
        tag_name = opening_match[1]
        offset = opening_match.end()
        # A single-byte search is many times faster, and most scripts contain no "<" before their end tag.
        next_tag_offset = max(body.find(b"<", offset), offset)
        content_end = body.find(b"</" + tag_name, next_tag_offset) if tag_name else body.find(b"-->", offset)
        if content_end < 0:
            break
        if tag_name and content_end - offset > _BULKY_CONTENT_BYTES:
            content_start = body.find(b">", offset - 1, content_end) + 1
            # If this element's end tag is missing or in upper case, the one found belongs to a later element.
            if (
                content_start
                and body.rfind(b"<" + tag_name, max(content_start, next_tag_offset), content_end) < 0
            ):
                kept_segments.append(body[segment_start:content_start])
                segment_start = content_end
        offset = content_end
    return b"".join([*kept_segments, body[segment_start:]])


def _check_nesting_depth(markup: bytes) -> None:
    """Raise `HtmlNestingError` if a scan of the tags in `markup` finds excessive nesting.

    Tree construction is quadratic in the depth, which matters only on a page with very many tags.
    """
    if len(markup) > 3 * _MAX_UNCHECKED_TAGS and markup.count(b"<") > _MAX_UNCHECKED_TAGS:
        open_tags: list[bytes] = []
        for tag in _TAG.finditer(markup.lower()):
            _, closing_slash, name, attributes = tag.groups()
            if closing_slash:
                while name in open_tags and open_tags.pop() != name:
                    pass
            elif (
                name
                and name not in _NON_NESTING_TAGS
                and not (attributes.endswith(b"/") and b"svg" in open_tags)
            ):
                open_tags.append(name)
            # Twice the limit, because an HTML parser closes more elements implicitly than this scan does.
            if len(open_tags) > 2 * MAX_DEPTH:
                raise HtmlNestingError


class Document:
    """A parsed page. The constructor raises `HtmlNestingError` for a page that is too deep to parse.

    Attributes:
        markup: The bytes that were parsed; with `strip_bulk`, the result of `strip_bulky_elements`.
        tree: The DOM tree.
        meta_tags: The contents of the meta tags, by lower-case name or property.
    """

    def __init__(self, page: Page, *, strip_bulk: bool = True) -> None:
        self.markup = strip_bulky_elements(page.body) if strip_bulk else page.body
        _check_nesting_depth(self.markup)
        self.tree = LexborHTMLParser(html_to_unicode(page.content_type, self.markup)[1])
        self.meta_tags: dict[str, list[str]] = defaultdict(list)
        for node in self.tree.tags("meta"):
            attributes = node.attributes
            if name := attributes.get("name") or attributes.get("property"):
                self.meta_tags[name.lower()].append(attributes.get("content") or "")

    def is_too_deep(self) -> bool:
        return self.tree.css_first(_EXCESS_DEPTH_SELECTOR) is not None

    def get_meta(self, *names: str) -> str:
        """Return the first non-empty content of the meta tags `names`, or ""."""
        for name in names:
            for content in self.meta_tags.get(name, ()):
                # Both newspapers escape some of their tags twice.
                if text := collapse_whitespace(_ENTITY.sub(lambda entity: html.unescape(entity[0]), content)):
                    return text
        return ""

    def get_text(self, *selectors: str) -> str:
        """Return the first non-empty text among the first matches of `selectors`, or ""."""
        for selector in selectors:
            if (node := self.tree.css_first(selector)) and (text := collapse_whitespace(node.text())):
                return text
        return ""

    @property
    def language(self) -> str:
        """The declared language without its region, or "en": the newspapers' older pages declare none."""
        language_tag = self.tree.root.attributes.get("lang") if self.tree.root else None
        return parse_language_tag(language_tag or "") or "en"
