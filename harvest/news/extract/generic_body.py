"""Body extraction for generic sites: prune boilerplate, run trafilatura, and remove trailing notes."""

import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from harvest.news.extract.body import BOILERPLATE_LINE, CLOSING_NOTE, PROMO_START
from harvest.news.extract.page import collapse_whitespace

# trafilatura warns on import that an optional package for its own downloader is missing.
with warnings.catch_warnings(action="ignore"):
    import trafilatura

_HIDDEN_SELECTOR = '[hidden], [style*="display:none" i], [style*="display: none" i], template, dialog'
_ASIDE_SELECTOR = "figcaption, [role=tooltip], [role=dialog], [role=complementary], [itemprop~=caption]"
# Words in class names, which are English on sites in any language.
_BOILERPLATE_CLASS = re.compile(
    r"(?<![a-z])(?:caption|credits?|byline|timestamp|breadcrumbs?|newsletter|promo|related"
    r"|recirc\w*|read-?(?:more|also|next)|advert\w*|share|sharing|author-?(?:bio|box|info)|bio|corrections?"
    r"|disclaimer|copyright|pull-?quote|tooltip|popover|popup|modal|hover-?card"
    r"|sr-only|visually-?hidden|screen-reader\w*|d-none)(?![a-z])"
)
_CLASS_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|_+")
# Classes such as "has-promo" and "tag-newsletter" describe a container of prose, not its role.
_MODIFIER_CLASS = re.compile(r"(?:has|with|no|not|is|tag|category|topic)-|.*--|.*:")
# An element with a larger fraction of the page's prose is the article, whatever its class.
_MAX_BOILERPLATE_FRACTION = 0.25
_LINK_LABEL = re.compile(r"\W*(?:[^.:：]{1,30}[:：])?[^\w.。]*")
_CREDIT = re.compile(
    r"\W*(?:(?:Additional )?(?:Reporting|Writing|Editing|Edited|Compiled) by |Copyright\b.{0,12}\d{4}"
    r"|(?:Source|Photo|Image|Credit)s?:)|.{0,40}©|.*\bAll rights reserved",
    re.I,
)
_CALL_TO_ACTION = re.compile(
    r"\W*(?:Click|Tap) here\b|.*\b(?:e-?mail|contact|reach\w*|write to)\b.*\w@\w+\.\w", re.I
)
_TRAFILATURA_BLOCK_TAGS = {"p", "head", "item", "list", "quote", "row", "table", "div", "lb"}
_MAX_NOTE_CHARACTERS = 300


class _Line(NamedTuple):
    text: str
    is_heading: bool


def remove_hidden_nodes(tree: LexborHTMLParser) -> None:
    remove_nodes(tree.css(f"script, noscript, {_HIDDEN_SELECTOR}"))


def extract_body_lines(tree: LexborHTMLParser, titles: set[str]) -> list[str]:
    """Return the article's paragraphs, without lines that repeat one of `titles`. Modifies `tree`."""
    unpruned_html = tree.html
    _prune_boilerplate(tree)
    lines = _run_trafilatura(tree.html) or _run_trafilatura(unpruned_html)
    return _remove_notes(lines, titles)


def extract_selected_lines(nodes: list[LexborNode]) -> list[str]:
    """Return the text of `nodes`, one line per block element. Nested nodes are read only once."""
    lines: list[str] = []
    selected_ids = {node.mem_id for node in nodes}
    for node in nodes:
        if not any(ancestor.mem_id in selected_ids for ancestor in _iter_ancestors(node)):
            copy = LexborHTMLParser(collapse_whitespace(node.html or ""))
            copy.strip_tags(["script", "style", "noscript", "template", "figcaption"])
            for block in copy.css("p, div, li, br, tr, dt, dd, blockquote, h1, h2, h3, h4, h5, h6, td, th"):
                separator = " " if block.tag in ("td", "th") else "\n"
                block.insert_before(separator)
                block.insert_after(separator)
            lines += map(collapse_whitespace, copy.text().split("\n"))
    return list(filter(None, lines))


def remove_nodes(nodes: list[LexborNode]) -> None:
    for node in nodes:
        if node.tag not in ("html", "head", "body"):
            node.decompose(recursive=False)


def _iter_ancestors(node: LexborNode) -> Iterator[LexborNode]:
    while parent := node.parent:
        yield (node := parent)


def _prune_boilerplate(tree: LexborHTMLParser) -> None:
    prose_lengths: dict[int, int] = {}
    for paragraph in tree.css("p"):
        length = len(paragraph.text(strip=True))
        for node in (paragraph, *_iter_ancestors(paragraph)):
            prose_lengths[node.mem_id] = prose_lengths.get(node.mem_id, 0) + length
    max_length = _MAX_BOILERPLATE_FRACTION * max(prose_lengths.values(), default=0)
    candidates = [
        *tree.css(f"{_HIDDEN_SELECTOR}, {_ASIDE_SELECTOR}"),
        *(node for node in tree.css("body [class]") if _has_boilerplate_class(node)),
        *(node for node in tree.css("p:has(a)") if _is_teaser(node)),
    ]
    remove_nodes(
        [
            node
            for node in {node.mem_id: node for node in candidates}.values()
            if (prose_lengths.get(node.mem_id) or len(node.text(strip=True)) / 2) <= max_length
            and not node.css_first("h1, [itemprop~=articleBody]")
        ]
    )


def _has_boilerplate_class(node: LexborNode) -> bool:
    # An inline element with such a class is often a word of the text that opens a tooltip or dialog.
    if node.tag in ("a", "span", "abbr") and any(parent.tag == "p" for parent in _iter_ancestors(node)):
        return False
    class_names = _CLASS_WORD_BREAK.sub("-", node.attributes.get("class") or "").lower().split()
    return any(_BOILERPLATE_CLASS.search(name) and not _MODIFIER_CLASS.match(name) for name in class_names)


def _is_teaser(paragraph: LexborNode) -> bool:
    """Return whether `paragraph` is only a link and an optional label, like "Read also:" in any language."""
    text = collapse_whitespace(paragraph.text())
    if len(text) > _MAX_NOTE_CHARACTERS or any(
        parent.tag == "blockquote" for parent in _iter_ancestors(paragraph)
    ):
        return False
    unlinked_text = text
    for link in paragraph.css("a[href]"):
        unlinked_text = unlinked_text.replace(collapse_whitespace(link.text()), "", 1)
    return len(unlinked_text) < len(text) / 2 and bool(_LINK_LABEL.fullmatch(unlinked_text))


def _run_trafilatura(markup: str | None) -> list[_Line]:
    result = trafilatura.bare_extraction(markup or "", include_comments=False)
    if result is None or isinstance(result, dict):
        return []
    fragments: list[str] = []
    _collect_text(result.body, fragments)
    headings = {collapse_whitespace("".join(heading.itertext())) for heading in result.body.iter("head")}
    texts = filter(None, map(collapse_whitespace, "".join(fragments).split("\0")))
    return [_Line(text, text in headings) for text in texts]


def _collect_text(element: Any, fragments: list[str]) -> None:
    """Append the text of trafilatura's `element` to `fragments`, with NUL at block boundaries."""
    separator = "\0" if element.tag in _TRAFILATURA_BLOCK_TAGS else " " if element.tag == "cell" else ""
    fragments += (separator, element.text or "")
    for child in element:
        _collect_text(child, fragments)
    fragments += (separator, element.tail or "")


def _remove_notes(lines: list[_Line], titles: set[str]) -> list[str]:
    """Return the texts of `lines` without titles, boilerplate, long duplicates and trailing notes."""
    kept_lines, seen_keys = [], {_to_comparison_key(title) for title in titles}
    for line in lines:
        key = _to_comparison_key(line.text)
        if key and key not in seen_keys and not BOILERPLATE_LINE.fullmatch(line.text):
            kept_lines.append(line)
        # Short lines may repeat legitimately, such as the speaker names in an interview.
        if len(key) > 80:
            seen_keys.add(key)
    # Remove at most a quarter of the characters.
    removal_budget = sum(len(line.text) for line in kept_lines) // 4
    while (
        kept_lines
        and _is_closing_note(kept_lines[-1])
        and (removal_budget := removal_budget - len(kept_lines[-1].text)) >= 0
    ):
        kept_lines.pop()
    return [line.text for line in kept_lines]


def _is_closing_note(line: _Line) -> bool:
    text = line.text
    if line.is_heading or text.endswith(":"):
        return True
    patterns = (_CREDIT, _CALL_TO_ACTION, PROMO_START, CLOSING_NOTE)
    return len(text) <= _MAX_NOTE_CHARACTERS and any(pattern.match(text) for pattern in patterns)


def _to_comparison_key(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
