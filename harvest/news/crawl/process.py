"""The parent-process side of a crawl: it imports saved pages, and starts the crawler process if necessary."""

from pathlib import Path

from harvest.common.logs import get_logger
from harvest.common.processes import MessageSender, start_child_process
from harvest.common.progress import track_progress
from harvest.core.source import Round
from harvest.http import mirrors
from harvest.news.discovery import needs_discovery
from harvest.news.importer import import_into_store
from harvest.news.selection import find_unfinished_targets, save_selection
from harvest.news.settings import NewsSettings
lazy from harvest.news.crawl.spider import crawl

logger = get_logger(__name__)


def fetch_source(source: NewsSettings, run: Round) -> None:
    """Fetch the articles of `source` that the round `run` still needs into the raw store."""
    mirror_urls = mirrors.load_mirrors()
    if source.saved:
        import_into_store(run.store, [Path(path) for path in source.saved], source.matches_url).log_warnings()
    if not needs_discovery(run, source):
        targets = save_selection(run, source)
        if not any(any(find_unfinished_targets(run, source, [target])) for target in targets):
            return
    with (
        source.open_mirrors() as source_mirror_urls,
        start_child_process() as child,
        track_progress(source.name) as progress,
    ):
        child.submit(
            _run_crawl, run.store.data_directory, source, run.limit, mirror_urls | source_mirror_urls
        )
        # The child sends warnings as strings, and progress as (completed, total, unit).
        child.wait_for_result(
            lambda message: logger.warning(message) if isinstance(message, str) else progress.update(*message)
        )


def _run_crawl(
    send: MessageSender,
    data_directory: Path,
    source: NewsSettings,
    limit: int | None,
    mirror_urls: dict[str, str],
) -> None:
    """Run the crawl in the child process. This indirection keeps the parent from importing Scrapy."""
    crawl(send, data_directory, source, limit, mirror_urls)
