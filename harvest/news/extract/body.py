"""Text extraction from the body elements of a known newspaper, and removal of boilerplate lines."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from harvest.news.extract.page import MAX_DEPTH, HtmlNestingError, collapse_whitespace

_PROSE_TAGS = {"p", "h2", "h3", "h4", "h5", "h6", "li", "dt", "dd", "blockquote", "pre"}
_CONTAINER_TAGS = {"div", "section", "article", "center", "ul", "ol", "dl"}
_BREAK_TAGS = {"br", "hr"}
_ASIDE_TAGS = {"aside", "figure", "footer"}
_NON_PROSE_TAGS = {
    *_ASIDE_TAGS,
    *("figcaption", "header", "nav", "h1", "table"),
    *("audio", "video", "iframe", "object", "svg", "button", "form", "label", "select", "textarea"),
    *("script", "style", "noscript", "template"),
    *("nyt_author_id", "nyt_byline", "nyt_headline", "nyt_kicker", "nyt_copyright"),
    *("nyt_correction_top", "nyt_correction_bottom", "nyt_update_bottom"),
}
# "etfikam0" is the class of nytimes.com's component for notes and promos. Unlike the css-* classes, it is
# stable across restyling.
_BOILERPLATE_CLASS = re.compile(
    r"caption|credit|byline|visually-hidden|nocontent|jumpLink|more-link|twitter-tweet|instagram-media"
    r"|pull-?quote|post-(?:author|date|footer|info|tags|title)|story-print-citation|etfikam0"
)
_PROSE_LIST_CLASS = re.compile(r"css-|story-content|wp-block-list")
# Containers that do contain prose: quotations, and the questions and answers of a blog interview.
_QUOTE_CLASS = re.compile(r"\b(?:blockquote|q left|a left)\b")

_SOCIAL_NETWORK = r"(?:Twitter|Facebook|Instagram|Pinterest)"
BOILERPLATE_LINE = re.compile(
    r"\(?Page \d+ of \d+\)?|Advertisement|Continue reading the main story|Enlarge This Image"
    r"|(?:Correction|Editors?['’]s? Note|Editors['’] Note)s? Appended|Click to enlarge"
    r"|A version of this \w+ appear(?:s|ed) in print .*"
    r"|In a time of both misinformation and too much information, .*",
    re.I,
)
PROMO_START = re.compile(
    r"\(?(?:(?:Related(?: \w+)?|Read (?:more|also|next)|See also|Also read):"
    rf"|(?:Follow|Join|Like|Find) .{{0,120}}\b(?:on|at) {_SOCIAL_NETWORK}"
    r"|(?:Sign up|Subscribe|Want|Like|Get|For (?:more|weekly|daily))\b.{0,200}"
    r"(?:newsletter|inbox|sign[- ]up|by e-?mail)"
    r"|(?:Sign up|Subscribe) (?:here|for|to)\b|The Times is committed to publishing)",
    re.I,
)
_CORRECTION_HEADING = re.compile(
    r"(?:Correction|Editors?['’]s? Note|Editors['’] Note): [A-Z][a-z]+\.? \d{1,2}, \d{4}"
    r"|This article has been revised to reflect the following correction"
)
CLOSING_NOTE = re.compile(
    r"An earlier version of this |This (?:post|article|story) has been (?:revised|updated|corrected)"
    r"|[^.]{0,200}(?:\b[A-Z]\. [^.]{0,200}){0,5} contributed (?:reporting|research)(?:\.| from | for this )"
)
_MAX_PROMO_CHARACTERS = 400


class Line(NamedTuple):
    """A paragraph, or a part of one between line breaks."""

    text: str
    is_italic: bool
    has_link: bool


class _LineCollector:
    """Collects the text lines under an element, by a depth-first traversal.

    Within an article body, both newspapers put prose in bare tags, and everything else in a container with a
    class or an id. Such containers are therefore skipped by default, which also excludes unknown types of
    promo. Nodes whose `mem_id` is in `forced_node_ids` are never skipped.
    """

    def __init__(self, forced_node_ids: set[int]) -> None:
        self.forced_node_ids = forced_node_ids
        self.lines: list[Line] = []
        self.fragments: list[str] = []
        self.has_non_italic_text = self.has_link = False

    def end_line(self) -> None:
        if self.fragments:
            if text := collapse_whitespace("".join(self.fragments)):
                self.lines.append(Line(text, not self.has_non_italic_text, self.has_link))
            self.fragments = []
        self.has_non_italic_text = self.has_link = False

    def collect_lines(self, parent: LexborNode, is_italic: bool = False, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise HtmlNestingError
        for node in parent.iter(include_text=True):
            tag = node.tag
            if tag == "-text":
                text = node.text_content or ""
                self.fragments.append(text)
                if not (is_italic or self.has_non_italic_text):
                    self.has_non_italic_text = any(map(str.isalnum, text))
            elif tag in _BREAK_TAGS:
                self.end_line()
            elif not self.is_boilerplate(node, tag):
                is_block = tag in _PROSE_TAGS or tag in _CONTAINER_TAGS
                if is_block:
                    self.end_line()
                self.has_link |= tag == "a"
                is_italic_tag = tag in ("em", "i") or (tag == "span" and node.attrs.get("class") == "italic")
                self.collect_lines(node, is_italic or is_italic_tag, depth + 1)
                if is_block:
                    self.end_line()
            elif tag in _CONTAINER_TAGS:
                self.end_line()

    def is_boilerplate(self, node: LexborNode, tag: str | None) -> bool:
        if node.mem_id in self.forced_node_ids:
            return False
        if tag in _NON_PROSE_TAGS or not node.is_element_node:
            return True
        classes = node.attrs.get("class")
        if not classes:
            return tag in _CONTAINER_TAGS and bool(node.id)
        if _BOILERPLATE_CLASS.search(classes):
            return True
        if tag in ("ul", "ol"):
            return not _PROSE_LIST_CLASS.search(classes)
        return tag in _CONTAINER_TAGS and not _QUOTE_CLASS.search(classes)


def read_lines(containers: Sequence[LexborNode]) -> list[Line]:
    """Return the text lines in `containers`, which are in document order and may be repeated or nested.

    Containers inside an aside, figure or footer are ignored.
    """
    containers_by_id = {node.mem_id: node for node in containers if node.tag not in _ASIDE_TAGS}
    outermost_containers, forced_node_ids = [], set()
    for node in containers_by_id.values():
        path_node_ids = [node.mem_id]
        ancestor = node.parent
        while ancestor and ancestor.mem_id not in containers_by_id and ancestor.tag not in _ASIDE_TAGS:
            path_node_ids.append(ancestor.mem_id)
            ancestor = ancestor.parent
        if ancestor is None:
            outermost_containers.append(node)
        elif ancestor.mem_id in containers_by_id:
            # A nested container must be reached even through elements that look like boilerplate.
            forced_node_ids.update(path_node_ids)
    collector = _LineCollector(forced_node_ids)
    for node in outermost_containers:
        collector.collect_lines(node)
        collector.end_line()
    return collector.lines


def _is_promo(line: Line) -> bool:
    text = line.text
    if len(text) > _MAX_PROMO_CHARACTERS:
        return False
    if BOILERPLATE_LINE.fullmatch(text):
        return True
    # The wording alone could be a sentence of the article. A promo also has a link or is in italics.
    is_bracketed_link = line.has_link and text.startswith("[") and text.rstrip(".").endswith("]")
    return is_bracketed_link or ((line.has_link or line.is_italic) and PROMO_START.match(text) is not None)


def clean_paragraphs(lines: Sequence[Line], *, has_italic_notes: bool = False) -> list[str]:
    """Return the texts of `lines` without promos, and without trailing corrections and credits.

    With `has_italic_notes`, trailing lines in italics are removed too, as blogs require.
    """
    kept_lines = [line for line in lines if not _is_promo(line)]
    end = next(
        (index for index, line in enumerate(kept_lines) if index and _CORRECTION_HEADING.match(line.text)),
        len(kept_lines),
    )
    # Remove at most half of the characters: a post may be all italics, or a column all corrections.
    removal_budget = sum(len(line.text) for line in kept_lines[:end]) // 2
    while end:
        last_line = kept_lines[end - 1]
        removal_budget -= len(last_line.text)
        if removal_budget < 0 or not (
            (has_italic_notes and last_line.is_italic) or CLOSING_NOTE.match(last_line.text)
        ):
            break
        end -= 1
    return [line.text for line in kept_lines[:end]]
