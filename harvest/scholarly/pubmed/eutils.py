"""Client for NCBI's E-utilities: ESearch, with date-range bisection beyond its result limit, and EFetch."""

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from lxml import etree

from harvest.common.compression import DecompressingReader
from harvest.common.errors import CheckFailed, InputError, OutageError
from harvest.common.logs import get_logger
from harvest.http.session import Host, Session
from harvest.scholarly.pubmed.citations import PMID_PATTERN, InvalidXmlError, iter_citations, parse_xml

logger = get_logger(__name__)


HOST = "eutils.ncbi.nlm.nih.gov"
# ESearch returns at most this many PMIDs, whatever total it reports.
MAX_SEARCH_RESULTS = 9_999
# NCBI requires a POST for 200 ids or more.
FETCH_BATCH_SIZE = 190
MIN_ENTRY_DATE = date(1700, 1, 1)
_MAX_GET_QUERY_CHARACTERS = 2_000
_MAX_ATTEMPTS = 3


class ResultLimitError(CheckFailed):
    """A search restricted to a single day has more than `MAX_SEARCH_RESULTS` results."""


class _SearchResult(NamedTuple):
    total: int
    pmids: list[str]
    unknown_phrases: list[str]


def build_host() -> Host:
    """Return the host configuration, with NCBI_API_KEY and NCBI_EMAIL as query parameters if they are set."""
    settings = {name: os.environ.get(f"NCBI_{name.upper()}", "").strip() for name in ("api_key", "email")}
    params = {name: value for name, value in settings.items() if value}
    # NCBI allows 10 requests per second with a key and 3 without. The intervals allow for network jitter.
    return Host(HOST, 0.11 if "api_key" in params else 0.36, params=params, parse_retry_delay=lambda _: 2.0)


def search_pmids(session: Session, query: str, *, reject_unknown_phrases: bool = False) -> Iterator[str]:
    """Yield each PMID that matches `query` once.

    PubMed ignores phrases that are not in its index. That causes a warning, or an `InputError` with
    `reject_unknown_phrases`.
    """
    initial_result = _run_esearch(session, query)
    if initial_result.total and initial_result.unknown_phrases:
        message = f"PubMed ignored unknown search phrases: {', '.join(initial_result.unknown_phrases)}."
        if reject_unknown_phrases:
            raise InputError(message, "Fix `qualifiers`, or specify `query`.")
        logger.warning(message)
    yield from initial_result.pmids
    seen_pmids = set(initial_result.pmids)
    if initial_result.total > MAX_SEARCH_RESULTS:
        for pmid in _search_date_range(session, query, "edat", MIN_ENTRY_DATE):
            if pmid not in seen_pmids:
                seen_pmids.add(pmid)
                yield pmid
    if len(seen_pmids) < initial_result.total:
        raise OutageError(
            f"PubMed reports {initial_result.total:,} results, but returned {len(seen_pmids):,}.",
            "Run the same command again. If the error persists, set `bulk` to read the bulk files.",
        )


def search_revised_pmids(session: Session, query: str, start_date: date) -> set[str] | None:
    """Return the PMIDs for `query` revised since `start_date`, or None if one day has too many to list."""
    try:
        return set(_search_date_range(session, query, "mdat", start_date))
    except ResultLimitError:
        return None


def fetch_citations(session: Session, pmids: Sequence[str]) -> dict[str, bytes]:
    """Return, by PMID, the XML of the highest version of each of `pmids` that the response contains."""

    def parse_response(body: bytes) -> dict[str, bytes]:
        versions = [
            (citation.version, citation.pmid, citation.to_xml())
            for citation in iter_citations(DecompressingReader.from_bytes(body))
            if citation.element is not None
        ]
        return {pmid: xml for _, pmid, xml in sorted(versions) if pmid in pmids}

    return _call_utility(session, "efetch", {"retmode": "xml", "id": ",".join(pmids)}, parse_response)


def _search_date_range(
    session: Session, query: str, date_type: str, start_date: date, end_date: date | None = None
) -> Iterator[str]:
    """Yield the PMIDs for `query` in an inclusive date range, bisecting it until each search fits the limit.

    `date_type` is "edat" (entry date) or "mdat" (modification date).
    """
    end_date = end_date or date.today() + timedelta(days=2)
    date_params = {
        "datetype": date_type,
        "mindate": f"{start_date:%Y/%m/%d}",
        "maxdate": f"{end_date:%Y/%m/%d}",
    }
    result = _run_esearch(session, query, **date_params)
    if result.total <= MAX_SEARCH_RESULTS:
        yield from result.pmids
    elif start_date == end_date:
        raise ResultLimitError(
            f"{result.total:,} results have the PubMed entry date {start_date}, "
            f"but a search returns at most {MAX_SEARCH_RESULTS:,}.",
            "Restrict `query`, or set `bulk` to read the bulk files.",
        )
    else:
        middle_date = start_date + (end_date - start_date) // 2
        yield from _search_date_range(session, query, date_type, middle_date + timedelta(days=1), end_date)
        yield from _search_date_range(session, query, date_type, start_date, middle_date)


def _run_esearch(session: Session, query: str, **date_params: str) -> _SearchResult:
    def parse_response(body: bytes) -> _SearchResult:
        root = parse_xml(body)
        count, pmids = (
            root.findtext("Count") or "",
            [element.text or "" for element in root.iterfind("IdList/Id")],
        )
        if root.find("ERROR") is not None or not count.isdecimal():
            raise InvalidXmlError((root.findtext("ERROR") or "no result count")[:200])
        if len(set(pmids)) < min(int(count), MAX_SEARCH_RESULTS) or not all(
            map(PMID_PATTERN.fullmatch, pmids)
        ):
            raise InvalidXmlError(f"{len(pmids):,} PMIDs for a count of {int(count):,}")
        return _SearchResult(
            int(count), pmids, [element.text or "" for element in root.iterfind("ErrorList/*")]
        )

    return _call_utility(
        session, "esearch", {"term": query, "retmax": str(MAX_SEARCH_RESULTS)} | date_params, parse_response
    )


def _call_utility[T](
    session: Session, utility: str, params: dict[str, str], parse_response: Callable[[bytes], T]
) -> T:
    """Request `utility` with `params`, and return the result of `parse_response` on the body.

    An invalid body is retried, because the service also sends errors and truncated XML with status 200.
    """
    url = f"https://{HOST}/entrez/eutils/{utility}.fcgi"
    params = {"db": "pubmed", "tool": "harvest-curate"} | params
    for _ in range(_MAX_ATTEMPTS):
        needs_post = len(params.get("term", "")) > _MAX_GET_QUERY_CHARACTERS
        response = session.post(url, data=params) if needs_post else session.get(url, params=params)
        if response.status_code == 400 and b"API key" in response.content:
            raise InputError("NCBI rejected the key in NCBI_API_KEY.", "Fix or unset the variable.")
        if response.status_code != 200:
            raise OutageError(f"PubMed's {utility} returned HTTP {response.status_code}.")
        try:
            return parse_response(response.content)
        except (InvalidXmlError, etree.XMLSyntaxError) as error:
            last_error = error
    raise OutageError(f"PubMed's {utility} returned an invalid response: {last_error}.")
