"""Selection of a source's targets: the rows of its URL lists, or else its saved and discovered articles."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from harvest.common.records import FailedInput, Selection, Target
from harvest.core.source import Round
from harvest.core.store import Store
from harvest.news.discovery import load_discovered_targets, uses_discovery
from harvest.news.extract.article import generate_article_id
from harvest.news.fetcher import RoundFetcher, run_offline
from harvest.news.importer import iter_page_files
from harvest.news.routes import fetch_article
from harvest.news.saved_pages import NO_URL_DETAIL, UrlPredicate
from harvest.news.settings import NewsSettings
from harvest.news.url_lists import ListEntry, find_list_files, read_url_list
from harvest.news.urls import (
    canonical_url,
    get_article_url,
    get_page_number,
    parse_article_path,
    sample_targets,
    source_of,
)

# If lists disagree, the held-out split has priority: a test article must not be used for training.
_SPLIT_PRIORITY = ("test", "dev", "train", None)


def select_targets(store: Store, source: NewsSettings, limit: int | None) -> Selection | None:
    """Return at most `limit` targets of `source`, or None if its discovery has not finished."""
    if source.urls:
        selection = _select_from_lists(source)
        return selection if limit is None else Selection(sample_targets(selection.targets, limit))
    discovered_targets = load_discovered_targets(store, source, limit) if uses_discovery(source) else []
    if discovered_targets is None:
        return None
    targets_by_url = {
        canonical_url(target.url): target
        for target in chain(_iter_saved_targets(store, source), discovered_targets)
    }
    return Selection(sample_targets((targets_by_url[key] for key in sorted(targets_by_url)), limit))


def iter_unmatched_inputs(source: NewsSettings, sources: Sequence[NewsSettings]) -> Iterator[FailedInput]:
    """Yield the list rows and saved files of `source` that none of the `sources` using that path matches.

    To avoid duplicates, only the first of the `sources` that uses a path reports on it.
    """

    def iter_paths_to_report(
        get_paths: Callable[[NewsSettings], dict[Path, Path]],
    ) -> Iterator[tuple[Path, list[str], UrlPredicate]]:
        """Yield (path, names of the sources that use it, their combined URL predicate)."""
        paths_by_source = [(candidate, get_paths(candidate)) for candidate in sources]
        for resolved_path, path in get_paths(source).items():
            sharing_sources = [candidate for candidate, paths in paths_by_source if resolved_path in paths]
            if sharing_sources[0] is source:
                yield (
                    path,
                    sorted({candidate.name for candidate in sharing_sources}),
                    partial(_is_matched, sharing_sources),
                )

    for path, source_names, matches_url in iter_paths_to_report(_get_list_paths):
        entries = (entry for entry in read_url_list(path) if not matches_url(entry.url))
        yield from (_make_list_failure(entry, "no_source", {"sources": source_names}) for entry in entries)
    for path, source_names, matches_url in iter_paths_to_report(_get_saved_paths):
        for file, url in iter_page_files(path, matches_url):
            file_name = os.fsencode(file.relative_to(path.parent).as_posix()).decode(errors="replace")
            if url is None:
                yield FailedInput(
                    file_name, "", "", "list", "no_url", {"file": file_name, "detail": NO_URL_DETAIL}
                )
            elif not matches_url(url):
                yield FailedInput(
                    generate_article_id(url),
                    url,
                    source_of(url) or "",
                    "list",
                    "no_source",
                    {"file": file_name, "sources": source_names},
                )


def _is_matched(sources: Sequence[NewsSettings], url: str) -> bool:
    return any(source.matches_url(url) for source in sources)


def _get_list_paths(source: NewsSettings) -> dict[Path, Path]:
    """Map the resolved path of each URL list to its specified path, whose name determines the split."""
    return {file.resolve(): file for path in source.urls for file in find_list_files(Path(path))}


def _get_saved_paths(source: NewsSettings) -> dict[Path, Path]:
    return {Path(path).resolve(): Path(path) for path in source.saved}


def _iter_saved_targets(store: Store, source: NewsSettings) -> Iterator[Target]:
    """Yield the articles imported from `source.saved`.

    A source with no `saved` paths and no online route selects all imported pages of its site.
    """
    if source.saved:
        urls = [url for path in source.saved for url in store.list_imported_urls(Path(path).resolve())]
    else:
        urls = [] if source.online_routes else store.list_imported_urls()
    for url in sorted(urls, reverse=True):
        # An undated page is selected, so that the extractor reports why it is not an article.
        if source.matches_url(url) and (source.is_in_scope(url) or not parse_article_path(url)):
            yield Target(get_article_url(url))


def _select_from_lists(source: NewsSettings) -> Selection:
    """Return one target per article in the URL lists of `source`, and a failure per duplicate row or id."""
    entries_by_url: defaultdict[str, list[ListEntry]] = defaultdict(list)
    for path in _get_list_paths(source).values():
        for entry in read_url_list(path):
            if source.matches_url(entry.url):
                entries_by_url[canonical_url(entry.url)].append(entry)
    targets, failures = [], []
    url_by_id: dict[str, str] = {}
    for entries in entries_by_url.values():
        entries.sort(key=lambda entry: (_SPLIT_PRIORITY.index(entry.split), entry.id is None))
        kept_entry, *duplicates = entries
        if kept_entry.id and url_by_id.setdefault(kept_entry.id, kept_entry.url) != kept_entry.url:
            failures += [
                _make_list_failure(entry, "repeated_id", {"kept_url": url_by_id[kept_entry.id]})
                for entry in entries
            ]
            continue
        timestamp = next((entry.timestamp for entry in entries if entry.timestamp), None)
        # The URL of a later page selects the entire article.
        url = kept_entry.url if get_page_number(kept_entry.url) == 1 else get_article_url(kept_entry.url)
        targets.append(Target(url, timestamp, id=kept_entry.id, split=kept_entry.split))
        failures += [
            _make_list_failure(entry, "repeated_row", {"kept_id": _get_entry_id(kept_entry)})
            for entry in duplicates
        ]
    return Selection(targets, failures)


def _get_entry_id(entry: ListEntry) -> str:
    return entry.id or generate_article_id(entry.url)


def _make_list_failure(entry: ListEntry, reason: str, evidence: dict[str, object]) -> FailedInput:
    # Only the file name, because a release must not depend on the directory of its lists.
    location = {"file": Path(entry.file).name, "line": entry.line}
    return FailedInput(
        _get_entry_id(entry), entry.url, source_of(entry.url) or "", "list", reason, location | evidence
    )


def save_selection(run: Round, source: NewsSettings) -> list[Target]:
    selection = select_targets(run.store, source, run.limit)
    assert selection
    run.save_selection(selection)
    return selection.targets


def find_unfinished_targets(
    run: Round, source: NewsSettings, targets: Iterable[Target]
) -> tuple[list[Target], list[Target]]:
    """Return the targets not yet requested in the round `run`, and those with a retryable failure."""
    pending_targets, retryable_targets, fetcher = [], [], RoundFetcher(run)
    for target in targets:
        categories = {
            failure.category
            for failure in run_offline(fetch_article(fetcher, source, target)).current_failures
        }
        if "pending" in categories:
            pending_targets.append(target)
        elif categories - {"final"}:
            retryable_targets.append(target)
    return pending_targets, retryable_targets
