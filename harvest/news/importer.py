"""Import of saved pages and WARC files into the raw store."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
lazy import pandas as pd

from harvest.common.errors import InputError
from harvest.common.files import is_warc, list_visible_files, read_page
from harvest.common.logs import get_logger
from harvest.common.progress import iter_with_progress, track_progress
from harvest.core.responses import TOO_LARGE, Response
from harvest.core.store import Store, lock_store
from harvest.http.urls import get_standard_host
from harvest.news.routes import validate_page
from harvest.news.saved_pages import NO_URL_DETAIL, UrlPredicate, infer_page_url
from harvest.news.urls import get_page_key, source_of, unwrap_wayback_url
lazy from harvest.core.warc import read_warc

logger = get_logger(__name__)

# Asset and log files that a browser or wget saves next to a page.
_NON_PAGE_FILE = re.compile(
    r"\.(css|js|jsonl?|txt|md|xml|cdx|log|pdf|zip|gif|ico|jpe?g|png|svg|webp|avif|mp[34]|ttf|woff2?)(\.gz)?$",
    re.I,
)


@dataclass
class ImportSummary:
    """The result of an import.

    Attributes:
        outcomes: Page count per outcome, such as "imported", "already_stored" or a failure cause.
        unplaced: (path, reason) of each page file that could not be assigned the URL of a source.
    """

    outcomes: Counter[str] = field(default_factory=Counter)
    unplaced: list[tuple[Path, str]] = field(default_factory=list)

    def log_warnings(self) -> None:
        for file, reason in self.unplaced:
            logger.warning(f"{file} is not imported: {reason}.")

    def to_rows(self) -> list[tuple[str, int]]:
        return sorted(self.outcomes.items())

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.to_rows(), columns=["outcome", "pages"])


def import_pages(paths: Path | str | Iterable[Path | str], data: Path | str = "data") -> ImportSummary:
    """Import saved pages, WARC files and directories of them into the store in the directory `data`.

    If any file is corrupt, nothing is imported.
    """
    input_paths = [paths] if isinstance(paths, Path | str) else paths
    with lock_store(Path(data).expanduser()) as store:
        return import_into_store(store, [Path(path).expanduser() for path in input_paths])


def import_into_store(
    store: Store, paths: list[Path], matches_url: UrlPredicate = source_of
) -> ImportSummary:
    """Import `paths` in one transaction, replacing the store's record of which pages each path contains.

    A page is imported if its URL belongs to a known newspaper or satisfies `matches_url`.
    """
    summary = ImportSummary()
    files_by_root = {path.resolve(): _list_input_files(path) for path in paths}
    with (
        store.begin_transaction(),
        track_progress("Importing", sum(map(len, files_by_root.values()))) as progress,
    ):
        for root, files in files_by_root.items():
            store.clear_import(root)
            for file in files:
                for response, body in _iter_responses(file, summary, matches_url):
                    if not response.failure:
                        response = validate_page(response.url, response, body)
                    is_new = store.add_imported_page(response, body, get_page_key(response.url), root)
                    outcome = "imported" if is_new else "already_stored"
                    summary.outcomes[response.failure.cause if response.failure else outcome] += 1
                progress.advance()
    return summary


def _list_input_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(
            f"{path} does not exist.", "Specify a saved page, a WARC file or a directory of them."
        )
    return [file for file in list_visible_files(path) if not _NON_PAGE_FILE.search(file.name)]


def iter_page_files(path: Path, matches_url: UrlPredicate) -> Iterator[tuple[Path, str | None]]:
    """Yield (file, inferred URL or None) for each page file under `path`. WARC files are skipped."""
    for file in _list_input_files(path):
        if not is_warc(file):
            yield file, infer_page_url(file.absolute(), partial(read_page, file), matches_url)


def _iter_responses(
    file: Path, summary: ImportSummary, matches_url: UrlPredicate
) -> Iterator[tuple[Response, bytes]]:
    """Yield (response, body) for each importable page in `file`, and count the others in `summary`."""
    if is_warc(file):
        for response, body in iter_with_progress(read_warc(file), file.name, "responses read"):
            url, timestamp = (
                unwrap_wayback_url(response.url) if get_standard_host(response.url) else ("", None)
            )
            if not (source_of(url) or matches_url(url)):
                summary.outcomes["other_site"] += 1
            elif "html" not in (response.content_type.lower() or "html"):
                summary.outcomes["not_html"] += 1
            else:
                capture_time = timestamp or response.capture_time
                yield (
                    msgspec.structs.replace(
                        response, url=url, capture_time=capture_time, fetch_time=time.time()
                    ),
                    body,
                )
        return
    page_body = read_page(file)
    page_url = infer_page_url(file.absolute(), lambda: page_body, matches_url)
    if page_url and (source_of(page_url) or matches_url(page_url)):
        yield (
            Response(page_url, 200, fetch_time=time.time(), failure=TOO_LARGE if page_body is None else None),
            page_body or b"",
        )
        return
    if page_body is None:
        outcome, reason = TOO_LARGE.cause, f"it is {TOO_LARGE.detail}"
    elif page_url:
        outcome, reason = "other_site", f"no source matches {page_url[:200]}"
    else:
        outcome, reason = "no_url", NO_URL_DETAIL
    summary.outcomes[outcome] += 1
    summary.unplaced.append((file, reason))
