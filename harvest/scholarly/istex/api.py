"""Client for the Istex search API: authentication, single searches and scroll pagination."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import msgspec
import requests

from harvest.common.errors import CheckFailed, InputError, OutageError
from harvest.common.json_values import decode_json
from harvest.common.logs import get_logger
from harvest.common.records import Record
from harvest.core.source import Round
from harvest.http.session import Host, Session

logger = get_logger(__name__)

HOST = "api.istex.fr"
TOKEN_VARIABLE = "ISTEX_TOKEN"
PAGE_SIZE = 500
# A longer query is sent in a POST body, as Istex's own site does.
_MAX_GET_QUERY_CHARACTERS = 2000
_MAX_SCROLLS_WITHOUT_PROGRESS = 3
_SCROLL_PARAMETERS = {"output": "*", "scroll": "5m"}


class FacetBucket(msgspec.Struct, rename="camel"):
    key: Any = ""
    key_as_string: str = ""
    doc_count: int = 0


class Facet(msgspec.Struct):
    buckets: list[FacetBucket] = []


class SearchPage(msgspec.Struct, rename="camel"):
    """The JSON body of a search response. `total` counts the hits of all pages."""

    total: int
    hits: list[Record] = []
    scroll_id: str = ""
    no_more_scroll_results: bool = True
    aggregations: dict[str, Facet] = {}


def read_token() -> str:
    """Return the access token from the environment, or "" if it is not set."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip().removeprefix("Bearer ")
    if not re.fullmatch(r"[\w.~+/=-]*", token, re.ASCII):
        raise InputError(
            f"{TOKEN_VARIABLE} contains a space, a quote or another character that is invalid in a token.",
            f"Set it to only the value of `_accessToken` from https://{HOST}/token/.",
        )
    return token


def create_session(run: Round | None) -> Session:
    credentials = {"Authorization": f"Bearer {read_token()}"} if read_token() else {}
    return Session(run, [Host(HOST, interval=0.2, headers=credentials)])


def build_document_url(document_id: str) -> str:
    return f"https://{HOST}/document/{quote(document_id, safe='')}"


def make_token_error() -> CheckFailed:
    return CheckFailed(
        f"Istex rejected the token in {TOKEN_VARIABLE}.",
        f"Get a new token at https://{HOST}/token/, or unset the variable to harvest only metadata.",
    )


def fetch_search_page(session: Session, query: str, **parameters: str | int) -> SearchPage:
    """Send one search request for `query`, with `parameters` in the query string."""
    url, parameters = build_document_url(""), parameters | {"sid": "harvest-curate"}
    if len(query) <= _MAX_GET_QUERY_CHARACTERS:
        response = session.get(url, params={"q": query} | parameters)
    elif "scrollId" in parameters:
        # The scroll cursor determines the query, but the API still requires `q`.
        response = session.get(url, params={"q": "1"} | parameters)
    else:
        response = session.post(url.rstrip("/"), params=parameters, json={"qString": query})
    if response.status_code != 200:
        raise _make_search_error(response, has_cursor="scrollId" in parameters)
    try:
        page: SearchPage = decode_json(response.content, SearchPage)
    except ValueError:
        raise OutageError("Istex returned a malformed search response.") from None
    return page


def _make_search_error(response: requests.Response, *, has_cursor: bool) -> Exception:
    status = response.status_code
    try:
        cause = f"HTTP {status}, {str(response.json()['_error'])[:300]}"
    except ValueError, KeyError, TypeError, RecursionError:
        cause = f"HTTP {status}"
    if status in (401, 403) and read_token():
        return make_token_error()
    if status in (400, 501) and not has_cursor:
        return InputError(
            f"Istex rejected the query: {cause}.", "Check its quotes, brackets and field names."
        )
    return OutageError(f"An Istex search request failed: {cause}.")


def iter_hit_batches(session: Session, query: str, page_size: int = PAGE_SIZE) -> Iterator[list[Record]]:
    """Yield the unseen hits of each page for `query`, until the distinct ids reach the reported total.

    The scroll cursor is server-side state and cannot be rewound, so the scroll restarts from the first page
    after a dropped response or an expired cursor. Raise `OutageError` when restarts make no more progress.
    """
    seen_ids: set[str] = set()
    total = max_seen_count = stalled_scroll_count = 0
    while stalled_scroll_count < _MAX_SCROLLS_WITHOUT_PROGRESS:
        first_page = fetch_search_page(session, query, size=page_size, **_SCROLL_PARAMETERS)
        if first_page.total != total:
            # The index changed. Ids that were removed from it must not count towards the new total.
            seen_ids, total = set(), first_page.total
        cause = "Result pages are missing."
        try:
            for page in _iter_scroll_pages(session, query, page_size, first_page):
                new_hits = {hit["id"]: hit for hit in page.hits if _has_id(hit) and hit["id"] not in seen_ids}
                seen_ids.update(new_hits)
                yield list(new_hits.values())
                if len(seen_ids) >= total:
                    return
        except OutageError as error:
            cause = error.message
        stalled_scroll_count = 0 if len(seen_ids) > max_seen_count else stalled_scroll_count + 1
        max_seen_count = max(max_seen_count, len(seen_ids))
        logger.warning(f"istex: the scroll ended at {len(seen_ids):,} of {total:,} documents. {cause}")
    raise OutageError(
        f"Istex reports {total:,} documents for the query, but returned only {len(seen_ids):,}. {cause}"
    )


def _has_id(hit: Record) -> bool:
    return isinstance(hit.get("id"), str) and bool(hit["id"].strip("."))


def _iter_scroll_pages(
    session: Session, query: str, page_size: int, page: SearchPage
) -> Iterator[SearchPage]:
    """Yield `page`, the first of a scroll, and then the following pages."""
    yield page
    # Counting the hits ends the loop even if the server repeats pages forever.
    remaining_count = page.total - len(page.hits)
    while page.hits and remaining_count > 0 and not page.no_more_scroll_results:
        page = fetch_search_page(
            session, query, size=page_size, scrollId=page.scroll_id, **_SCROLL_PARAMETERS
        )
        remaining_count -= len(page.hits)
        yield page
