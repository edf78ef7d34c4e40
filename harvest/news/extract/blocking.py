"""Detection of block pages: bot challenges, login forms and paywall previews.

A byte search excludes most pages. The rest are parsed, so that an article that only mentions a marker is not
classified as a block page.
"""

import re

from harvest.news.extract import japantimes, nytimes
from harvest.news.extract.body import Line
from harvest.news.extract.page import (
    MAX_PAGE_BYTES,
    Document,
    HtmlNestingError,
    Page,
    collapse_whitespace,
    contains_bytes,
    strip_bulky_elements,
)

_PREVIEW_SELECTOR_BY_MARKER = {
    b"optimistic-truncator": (
        "[data-testid=optimistic-truncator-message], [data-testid=optimistic-truncator-noscript], "
        "#optimistic-truncator-a11y"
    ),
    b"blurred-text": ".article-body.blurred-text, .article-body .blurred-text, #jtarticle.blurred-text",
}
_PREVIEW_NOTICES = (
    "To continue reading this article, you must be a subscriber",
    "Full text is unavailable for this digitized archive article",
)
_MAX_PREVIEW_LINES = 8
_PREVIEW_MARKERS = (*_PREVIEW_SELECTOR_BY_MARKER, *(notice.encode() for notice in _PREVIEW_NOTICES))

_CHALLENGE_MARKERS = (b"captcha-delivery.com", b"_cf_chl_opt", b"cf-browser-verification", b"px-captcha")
_CHALLENGE_TITLE = (
    r"Just a moment|Attention Required|Access (?:to this page has been )?denied|Are you a robot"
)
_LOGIN_TITLE = r"(?:Free )?Regist(?:er|ration)|(?:Log|Sign)[ -]?(?:in|up)(?: or [\w ]+)?|Create an Account"
# Matches the entire title, with an optional site name before or after it.
_BLOCK_PAGE_TITLE = re.compile(
    rf"(?:[^|>]*[-|>] )?(?:(?P<challenge>{_CHALLENGE_TITLE})|(?P<login>{_LOGIN_TITLE}))[.!?…]*(?: [-|] .*)?",
    re.I,
)
_TITLE = re.compile(rb"<title[^>]{0,200}>([^<]{0,200})<", re.I)
_MAX_BLOCK_PAGE_BYTES = 512 * 1024
_MAX_CHALLENGE_WORDS = 200


def detect_block_page(page: Page) -> str | None:
    """Return "challenge", "login" or "paywall" if `page` is a block page, and otherwise None."""
    body = page.body
    if len(body) > MAX_PAGE_BYTES:
        return None
    if not (_may_be_preview(body) or _may_be_challenge_or_login(body)):
        return None
    try:
        document = Document(page)
        return classify_block_page(
            page, document, nytimes.extract_lines(document) or japantimes.extract_lines(document)
        )
    except HtmlNestingError:
        return None


def classify_block_page(page: Page, document: Document, lines: list[Line]) -> str | None:
    """Return the result of `detect_block_page` for an already parsed `document` with the body `lines`."""
    if _is_preview(document, lines):
        return "paywall"
    return None if lines else _classify_challenge_or_login(page, document)


def _may_be_preview(body: bytes) -> bool:
    # Scripts often contain these markers, but stripping them is slower than a search, so search first.
    present_markers = [marker for marker in _PREVIEW_MARKERS if contains_bytes(body, marker)]
    markup = strip_bulky_elements(body) if present_markers else b""
    return any(marker in markup for marker in present_markers)


def _may_be_challenge_or_login(body: bytes) -> bool:
    if len(body) > _MAX_BLOCK_PAGE_BYTES or b'"pdate"' in body:
        return False
    title_match = _TITLE.search(body)
    if title_match and _BLOCK_PAGE_TITLE.fullmatch(
        collapse_whitespace(title_match[1].decode(errors="replace").replace("&gt;", ">"))
    ):
        return True
    return any(contains_bytes(body, marker) for marker in _CHALLENGE_MARKERS)


def _is_preview(document: Document, lines: list[Line]) -> bool:
    """Return whether `document` shows only the start of its article."""
    markup, tree = document.markup, document.tree
    if any(
        marker in markup and tree.css_first(selector)
        for marker, selector in _PREVIEW_SELECTOR_BY_MARKER.items()
    ):
        return True
    return len(lines) <= _MAX_PREVIEW_LINES and any(
        notice.encode() in markup
        and any(collapse_whitespace(paragraph.text()).startswith(notice) for paragraph in tree.tags("p"))
        for notice in _PREVIEW_NOTICES
    )


def _classify_challenge_or_login(page: Page, document: Document) -> str | None:
    """Return "challenge", "login" or None for a page without article text. Strips scripts from `document`."""
    title_match = _BLOCK_PAGE_TITLE.fullmatch(document.get_text("title"))
    tree = document.tree
    tree.strip_tags(["script", "style"])
    is_short = tree.body is None or len(tree.body.text(separator=" ").split()) <= _MAX_CHALLENGE_WORDS
    if title_match and title_match["login"]:
        return "login" if is_short or tree.css_first("input[type=password]") else None
    is_html = re.search(rb"<(?:html|body|script)", page.body, re.I)
    has_challenge_signal = title_match or (
        is_html and any(marker in page.body for marker in _CHALLENGE_MARKERS)
    )
    return "challenge" if has_challenge_signal and is_short else None
