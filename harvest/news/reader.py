"""Conversion of the pages in the raw store to records, with an extraction cache and worker processes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import msgspec

from harvest.common.cache import Cache, compute_code_version, open_cache
from harvest.common.errors import CheckFailed, InputError
from harvest.common.files import read_page
from harvest.common.processes import ProcessPool, get_worker_count
from harvest.common.progress import track_progress
from harvest.common.records import FailedInput, Harvested, Record, Target
from harvest.core.responses import TOO_LARGE
from harvest.core.source import FetchState, Job
from harvest.core.store import Store, open_store
from harvest.news.extract.article import MARKUP_FAILURES, extract, generate_article_id
from harvest.news.extract.page import Page, Skip
from harvest.news.routes import ArticleResult, StoredPages, iter_versions, load_article
from harvest.news.settings import NewsSettings
from harvest.news.urls import get_url_host

# Articles per task.
ARTICLES_PER_BATCH = 250
# Starting a worker takes about as long as extracting 300 pages.
ARTICLES_PER_WORKER = 1_000
MAX_WORKERS = 8
# Fewer failures than this are not evidence that a site's markup has changed.
MIN_MARKUP_FAILURES = 10
_LIBRARIES = ["dateparser", "htmldate", "lxml", "python-dateutil", "selectolax", "trafilatura", "w3lib"]
# The code version of the extraction cache.
EXTRACTOR_VERSION = compute_code_version(Path(__file__).parent.rglob("*.py"), _LIBRARIES)

# (outcome, extraction failure of the newest pages). The failure is set even if older pages gave a record.
type _ReadResult = tuple[Harvested | FailedInput, FailedInput | None]


def extract_page(path: Path | str, url: str) -> Record:
    """Return the record of the saved page at `path`, which may be gzipped and was fetched from `url`.

    Raise `CheckFailed` if the page contains no article.
    """
    if "." not in (host := get_url_host(url)) and host != "localhost":
        raise InputError(
            f"{url!r} is not a valid URL.", "Specify the page's URL, such as https://news.example/story."
        )
    body = read_page(Path(path))
    if body is None:
        raise InputError(f"{path} is {TOO_LARGE.detail}.", "Specify a single saved HTML page.")
    result = extract(url, [Page(body, "")])
    if isinstance(result, Skip):
        detail = f" {result.detail}" if result.detail else ""
        raise CheckFailed(f"No article can be extracted from {path}: {result.reason}.{detail}")
    return result


def get_fetch_state(store: Store, source: NewsSettings, target: Target) -> FetchState:
    """Return the stored pages of `target` or its failure, and the failure that justifies a retry, if any."""
    result = load_article(store, source, target)
    failure_by_category = {failure.category: failure for failure in reversed(result.current_failures)}
    # An access denial counts only if every online route is denied.
    if not all(
        route in result.route_failures and result.route_failures[route].category == "refused"
        for route in source.online_routes
    ):
        failure_by_category.pop("refused", None)
    retryable_failure = (
        failure_by_category.get("pending")
        or failure_by_category.get("transient")
        or failure_by_category.get("refused")
    )
    return FetchState(
        result.pages, None if result.pages else _make_fetch_failure(source, target, result), retryable_failure
    )


def _make_fetch_failure(source: NewsSettings, target: Target, result: ArticleResult) -> FailedInput:
    evidence: dict[str, str] = {route: str(failure) for route, failure in result.route_failures.items()}
    return FailedInput(
        target.id or generate_article_id(target.url), target.url, source.name, "fetch", result.cause, evidence
    )


def iter_article_outcomes(
    source: NewsSettings, data_directory: Path, targets: Sequence[Target]
) -> Iterator[Harvested | FailedInput]:
    """Yield one outcome per target, in order.

    After the last one, raise `CheckFailed` if most article pages had unrecognised markup.
    """
    parsed_count, markup_failure_counts, example_url = 0, Counter[str](), ""
    with track_progress(f"Extracting {source.name}", len(targets)) as progress:
        for batch in _iter_batch_results(source, data_directory, targets):
            for outcome, extraction_failure in batch:
                if extraction_failure and extraction_failure.reason in MARKUP_FAILURES:
                    markup_failure_counts[extraction_failure.reason] += 1
                    example_url = example_url or extraction_failure.url
                elif isinstance(outcome, Harvested):
                    parsed_count += 1
                yield outcome
            progress.advance(len(batch))
    failure_count = markup_failure_counts.total()
    if failure_count >= MIN_MARKUP_FAILURES and failure_count > parsed_count:
        raise CheckFailed(
            f"{source.name}: {failure_count:,} of {failure_count + parsed_count:,} article pages could not "
            f"be parsed, most often with the reason {markup_failure_counts.most_common(1)[0][0]}. "
            f"Example: {example_url}",
            "The site's markup has probably changed. Upgrade harvest-curate or use older captures. "
            "The pages are stored, so a corrected extractor needs no new crawl.",
        )


def _choose_worker_count(article_count: int) -> int:
    return min(get_worker_count(MAX_WORKERS), article_count // ARTICLES_PER_WORKER)


def _iter_batch_results(
    source: NewsSettings, data_directory: Path, targets: Sequence[Target]
) -> Iterator[list[_ReadResult]]:
    read_batch, batches = (
        partial(_read_batch, source, data_directory),
        batched(targets, ARTICLES_PER_BATCH, strict=False),
    )
    worker_count = _choose_worker_count(len(targets))
    if worker_count < 2:
        # Not `map`, for which a StopIteration from an extractor would silently end the input.
        return (read_batch(batch) for batch in batches)
    pool = ProcessPool(read_batch)
    return pool.map(pool.run, batches, worker_count, buffer_size=2 * worker_count)


def _read_batch(source: NewsSettings, data_directory: Path, targets: Sequence[Target]) -> list[_ReadResult]:
    with (
        open_store(data_directory) as store,
        open_cache(data_directory, "extracted", EXTRACTOR_VERSION) as cache,
    ):
        job = Job(store, source, None)
        return [_read_article(job, cache, source, target) for target in targets]


def _read_article(job: Job, cache: Cache, source: NewsSettings, target: Target) -> _ReadResult:
    """Extract `target` from its newest stored pages. If that fails, try its older versions."""
    result = load_article(job.store, source, target)
    if not result.route:
        return _make_fetch_failure(source, target, result), None
    pages, extraction_failure = result.pages, None
    record = _extract_cached(job.store, cache, source, target.url, pages)
    if isinstance(record, Skip):
        evidence = {"route": result.route, "detail": record.detail}
        article_id = target.id or generate_article_id(target.url)
        extraction_failure = FailedInput(
            article_id, target.url, source.name, "extract", record.reason, evidence
        )
        # A "not found" or maintenance page with status 200 must not delete the article.
        for older_pages in iter_versions(job.store, source, target, result.route):
            if isinstance(record, Skip) and isinstance(older_pages, list) and older_pages != pages:
                pages = older_pages
                record = _extract_cached(job.store, cache, source, target.url, pages)
        if isinstance(record, Skip):
            return extraction_failure, extraction_failure
    first_response = pages[0].response
    capture_time = (
        (first_response.capture_time or None)
        if result.route == "saved"
        else job.get_capture_time(first_response)
    )
    record = record | {"id": target.id} if target.id else record
    return Harvested(record, target.split, capture_time, result.route), extraction_failure


def _extract_cached(
    store: Store, cache: Cache, source: NewsSettings, url: str, pages: StoredPages
) -> Record | Skip:
    def extract_to_json() -> Record | tuple[str, ...]:
        result = source.extract(
            url, [Page(store.read_body(response), response.content_type) for _, response in pages]
        )
        return msgspec.structs.astuple(result) if isinstance(result, Skip) else result

    # The cache key must contain every input of `extract`.
    contents = [(response.digest, response.content_type) for _, response in pages]
    cached_value = cache.get_or_compute((url, contents, source.extraction_settings), extract_to_json)
    return cached_value if isinstance(cached_value, dict) else Skip(*cached_value)
