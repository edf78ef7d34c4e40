"""Inference of a saved page's URL from its file path or its markup."""

import re
from collections.abc import Callable
from pathlib import Path

from harvest.http.urls import get_standard_host
from harvest.news.extract.page import Document, HtmlNestingError, Page
from harvest.news.urls import get_article_url, get_page_number, source_of, unwrap_wayback_url

# Written to data files as evidence.
NO_URL_DETAIL = "neither its path nor its markup gives its URL"

# Returns a truthy value if the URL belongs to a source.
type UrlPredicate = Callable[[str], object]

_HOST = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+")


def infer_page_url(
    path: Path, read_body: Callable[[], bytes | None], matches_url: UrlPredicate = source_of
) -> str | None:
    """Return the URL of the page saved at `path`, or None. `read_body` is called only if necessary.

    A path in wget's HOST/PATH layout has priority over the markup, because the canonical link of a syndicated
    copy points to the original.
    """
    return _infer_url_from_path(path, matches_url) or _infer_url_from_markup(read_body() or b"")


def _infer_url_from_path(path: Path, matches_url: UrlPredicate) -> str | None:
    *directories, name = (part.encode(errors="replace").decode() for part in path.parts)
    # wget -E appends .html, after the query if there is one, and saves a directory URL as index.html.
    name = re.sub(r"(?<=\.html)\.html$|(\?.*)\.html$|^index\.html$", r"\1", name.removesuffix(".gz"))
    for index in reversed(range(len(directories))):
        # A directory named after the host is a site mirror only if the file is in a subdirectory of it.
        root_url = f"https://{directories[index]}/"
        if (
            _HOST.fullmatch(directories[index])
            and (source_of(root_url) or matches_url(root_url))
            and directories[index + 1 :]
        ):
            return f"https://{'/'.join((*directories[index:], name))}"
    return None


def _infer_url_from_markup(body: bytes) -> str | None:
    try:
        tree = Document(Page(body)).tree
    except HtmlNestingError:
        return None
    declared_urls = [
        (node.attributes.get(attribute) or "").strip()
        for selector, attribute in (
            ('link[rel="canonical" i]', "href"),
            ('meta[property="og:url"]', "content"),
        )
        for node in tree.css(selector)
    ]
    urls = [
        unwrap_wayback_url(declared_url)[0]
        for declared_url in declared_urls
        if get_standard_host(declared_url)
    ]
    if not urls:
        return None
    # Later pages of a multi-page article declare the URL of the first page.
    if previous_link := tree.css_first('#pageLinks a.previous[href*="pagewanted="]'):
        page_number = get_page_number(previous_link.attributes["href"] or "") + 1
        return f"{get_article_url(urls[0])}?pagewanted={page_number}"
    return urls[0]
