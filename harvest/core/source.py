"""The `Source` interface, and the `Job` and `Round` objects through which a source uses the raw store.

- A *source* is a set of settings with the code to list, fetch and extract documents.
- A *job* is the stored state of one combination of source settings and document limit.
- A *round* is one pass of a job over its listing and documents. The initial fetch is round 0, and each
  refresh has a new number. A round stays open until it succeeds, so it can span several runs.
- A *version token* is a listing's value for the current version of a document: a date, a hash or a number.

`Round` decides which documents need a request, so a source has no code to resume or to refresh.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec.structs import replace

from harvest.common.errors import CheckFailed, InputError
from harvest.common.logs import get_logger
from harvest.common.progress import iter_with_progress
from harvest.common.records import FailedInput, Harvested, Selection, Target
from harvest.core.responses import DELETED, NOT_FETCHED, TIMESTAMP_FORMAT, FetchFailure, Response
from harvest.core.store import Store

logger = get_logger(__name__)

# The version token of a document that is no longer in any listing.
UNLISTED_VERSION = "unlisted"
_MAX_UNLISTED_AGE_SECONDS = 30 * 24 * 3600
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class FetchState(NamedTuple):
    """The stored state of one target.

    Attributes:
        pages: The (URL, response) pairs of its last successful fetch. Empty if `failed_input` is set.
        failed_input: The reason why no version is available, or None if one is.
        retryable_failure: The failure of the latest attempt, unless it is final. It can be set although
            `pages` has an earlier version.
    """

    pages: Sequence[tuple[str, Response]]
    failed_input: FailedInput | None = None
    retryable_failure: FetchFailure | None = None


class Source(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base class of document sources.

    A subclass sets `name` and `terms`, declares its settings as fields, and implements `fetch` and
    `iter_outcomes`. All other members are optional. If it defines `preview()`, which returns an object with
    a `show()` method, its command has a `--preview` option.

    Each field is a key of a recipe's `[[sources]]` table and an option of `harvest NAME`, with the
    `msgspec.Meta` description as its help. Fields must be convertible to and from JSON. They are written to
    the store and to releases, so they must not contain secrets: read those from the environment. Their names,
    order and values identify the job.

    Attributes:
        name: The name under which the class is registered.
        terms: The terms of use. They are logged before each fetch and written to releases.
        PATH_KEYS: The fields that are lists of paths. In a recipe, these are relative to its directory.
        ACCESS_KEYS: The fields that do not affect which documents are selected. They are excluded from the
            identity of the job, so changing them resumes the same job.
        LIST_KEY: The field that accepts paths of tables with the columns `id` and `url`. `curate rehydrate`
            uses it to fetch the documents of a release, and skips the source if it is empty.
        EXTRACTION_KEYS: The fields that affect a record's content. `curate rehydrate` copies them from the
            release's recipe.
        FLAGS: The command-line flag of each field whose flag is not `--field-name`. A value without a leading
            dash makes the field a positional argument with that name.
    """

    name: ClassVar[str]
    terms: ClassVar[str]
    PATH_KEYS: ClassVar[tuple[str, ...]] = ()
    ACCESS_KEYS: ClassVar[tuple[str, ...]] = ("permission",)
    LIST_KEY: ClassVar[str] = ""
    EXTRACTION_KEYS: ClassVar[tuple[str, ...]] = ()
    FLAGS: ClassVar[dict[str, str]] = {}

    permission: Annotated[
        str, msgspec.Meta(description="Your statement of the publisher's written permission.")
    ] = ""

    def fetch(self, run: Round) -> None:
        """Select the targets with `run.select`, and store a response for each that needs fetching.

        This is called with the store locked, and is called again after an interruption. Store the failure of
        a single document, as `Session.fetch` and `run.put` do. Raise `InputError` for invalid settings, and
        `CheckFailed` if the run cannot continue. Afterwards, `harvest.fetch` raises `CheckFailed` if any
        target has no response, or if too many failed.
        """
        raise NotImplementedError

    def iter_outcomes(self, job: Job, targets: Sequence[Target]) -> Iterator[Harvested | FailedInput]:
        """Yield exactly one outcome for each of `targets`, in order, without network access.

        `targets` can be a subset of the job's selection, and can include targets that are not fetched yet.
        The store is not locked.
        """
        raise NotImplementedError

    def get_selection(self, job: Job) -> Selection | None:
        """Return the selection of `job`, or None if `fetch` has not completed a listing."""
        return job.load_selection()

    def get_fetch_state(self, job: Job, target: Target) -> FetchState:
        """Return the stored state of `target`, without parsing its body or accessing the network.

        `harvest status`, WARC export and the outage check use this. Override it if a target consists of more
        than the response at its URL.
        """
        stored, latest = job.get_stored_response(target.url), job.store.get_latest(target.url)
        retryable_failure = (latest or stored).failure
        retryable_failure = (
            retryable_failure if retryable_failure and retryable_failure.category != "final" else None
        )
        if stored.failure:
            return FetchState([], job.make_failure(target, stored.failure), retryable_failure)
        return FetchState([(target.url, stored)], None, retryable_failure)

    def matches_url(self, url: str) -> bool:
        """Return whether a record with this `url` can come from this source."""
        return False

    def get_target_key(self, target: Target) -> str:
        """Return the key that identifies a target's document across all sources, for deduplication."""
        return target.url

    def make_access_error(self, failure: FetchFailure) -> CheckFailed:
        """Return the error for a run in which most targets were denied, mostly with `failure`."""
        return CheckFailed(
            f"{self.name} denied access for most requests: {failure}.",
            "Check your credentials and access rights.",
        )

    def iter_unmatched_inputs(self, sources: Sequence[Source]) -> Iterator[FailedInput]:
        """Yield the inputs of this source, such as list rows, that none of a recipe's `sources` accepts."""
        return iter(())

    @classmethod
    def for_imported_pages(cls) -> Source | None:
        """Return an instance that selects the pages from `harvest import`, or None if that is unsupported."""
        return None


class _JobState(msgspec.Struct):
    """The persistent state of a job. It is stored as JSON, under the field names of raw store format 1.

    Attributes:
        round_number: The number of the current or last round.
        is_open: Whether that round has yet to succeed.
        start_time: The start of that round, in seconds since the epoch, or 0 for a new job.
        last_success_time: The start of the last successful round, in seconds since the epoch.
        selection_round: The number of the round that saved the selection.
    """

    source_name: str = msgspec.field(name="source")
    settings: dict[str, Any]
    limit: int | None
    round_number: int = msgspec.field(default=0, name="round")
    is_open: bool = msgspec.field(default=False, name="open")
    start_time: float = msgspec.field(default=0.0, name="began")
    last_success_time: float | None = msgspec.field(default=None, name="since")
    selection_round: int | None = msgspec.field(default=None, name="listed")


class Job:
    """Read access to the store for one combination of source settings and limit.

    Each job has its own selection. Responses are keyed by URL, and are shared by all jobs.

    Attributes:
        store: The open raw store.
        source: The source, with its settings.
        limit: The maximum number of targets, or None.
        name: The metadata key of the job: a JSON array of the source name, the settings except
            `Source.ACCESS_KEYS`, and the limit.
    """

    def __init__(self, store: Store, source: Source, limit: int | None) -> None:
        self.store, self.source, self.limit = store, source, limit
        settings = msgspec.to_builtins(source)
        selection_settings = {key: value for key, value in settings.items() if key not in source.ACCESS_KEYS}
        self.name = msgspec.json.encode((source.name, selection_settings, limit)).decode()
        state: _JobState = store.get_metadata("job", self.name, _JobState) or _JobState(
            source.name, settings, limit
        )
        self._state = replace(state, settings=settings)

    def load_selection(self) -> Selection | None:
        """Return the most recently saved selection, or None if there is none."""
        selection: Selection | None = self.store.get_metadata("selection", self.name, Selection)
        return selection

    def get_stored_response(self, url: str) -> Response:
        """Return the latest page or deletion notice for `url`, or else its latest response.

        A later failure therefore never hides a stored page. If `url` was never requested, the result has the
        failure `NOT_FETCHED`. Check `failure` before passing the result to `store.read_body`.
        """
        return (
            self.store.get_last_good(url) or self.store.get_latest(url) or Response(url, failure=NOT_FETCHED)
        )

    def get_capture_time(self, response: Response) -> str:
        """Return the value of `Harvested.captured` for a stored page, as YYYYMMDDhhmmss in UTC.

        This is the archive's capture time, or else the time at which its URL first returned this body.
        """
        if response.capture_time:
            return response.capture_time
        return datetime.fromtimestamp(self.store.get_first_fetch_time(response), UTC).strftime(
            TIMESTAMP_FORMAT
        )

    def make_failure(self, target: Target, failure: FetchFailure) -> FailedInput:
        """Return the outcome of a `target` whose fetch ended with `failure`."""
        evidence = {"detail": failure.detail} if failure.detail else {}
        return FailedInput(
            target.id or target.url, target.url, self.source.name, "fetch", failure.cause, evidence
        )


class Round(Job):
    """A job during `Source.fetch`: it adds write access, and decides which documents need a request.

    Every write is committed immediately, so an interrupted run loses only its requests in flight.

    Attributes:
        number: The round number during a refresh, and otherwise 0, in which case no response is stale.
    """

    def __init__(self, store: Store, source: Source, limit: int | None) -> None:
        super().__init__(store, source, limit)
        self._run_start_time = time.time()
        self.number = self._state.round_number if self._state.is_open else 0

    @property
    def last_success_time(self) -> datetime | None:
        """The start of the last successful round in UTC, or None. Use it to list the changes since then."""
        timestamp = self._state.last_success_time
        return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)

    def select(self, listing: Callable[[], Iterable[Target]], *, changes_only: bool = False) -> list[Target]:
        """Merge the targets from `listing` into the selection, save it, and return it sorted by target key.

        Previously selected targets always remain selected. New targets are added only up to `limit`.

        Args:
            listing: Returns the current targets. It is not called if this round has already saved a
                selection. Iteration stops when `limit` is reached and all previous targets have been seen.
            changes_only: Whether `listing` omits unchanged documents. If false, a previous target that it
                omits loses its version token, so that it is requested again and a deletion is detected.
        """
        previous_targets = (self.load_selection() or Selection([])).targets
        if self._state.selection_round == self._state.round_number:
            return previous_targets
        targets_by_key = {
            self.source.get_target_key(target): target if changes_only else replace(target, version="")
            for target in previous_targets
        }
        unseen_keys = set(targets_by_key)
        for target in iter_with_progress(listing(), self.source.name, "documents listed"):
            key = self.source.get_target_key(target)
            if key in targets_by_key or len(targets_by_key) != self.limit:
                targets_by_key[key] = target
            unseen_keys.discard(key)
            if len(targets_by_key) == self.limit and not unseen_keys:
                break
        selection = Selection([targets_by_key[key] for key in sorted(targets_by_key)])
        self.save_selection(selection)
        return selection.targets

    def save_selection(self, selection: Selection) -> None:
        """Replace the selection of the job. Unlike `select`, this does not merge, sort or apply `limit`."""
        with self.store.begin_transaction():
            self.store.put_metadata("selection", self.name, selection)
            self._save_state(selection_round=self._state.round_number)

    def needs_fetch(self, url: str, version: str = "") -> bool:
        """Return whether `url`, whose current version token is `version`, needs a request in this run."""
        return not self.is_fresh(self.store.get_latest(url), version)

    def is_fresh(self, stored: Response | None, version: str = "") -> bool:
        """Return whether `stored`, the latest response for a URL, makes a request unnecessary.

        It must exist and not be stale. A failure that is not final is fresh only in the run that stored it.
        """
        if stored is None or self.is_stale(stored, version):
            return False
        return (
            not stored.failure
            or stored.failure.category == "final"
            or stored.fetch_time >= self._run_start_time
        )

    def is_stale(self, stored: Response, version: str = "") -> bool:
        """Return whether `stored` predates this refresh, and the token `version` does not confirm it.

        An archive capture is never stale. An empty token confirms nothing, and no token confirms a failure.
        """
        if stored.round >= self.number or stored.capture_time:
            return False
        if stored.failure or not version or version != stored.version:
            return True
        if version == UNLISTED_VERSION:
            # Every article eventually leaves its feed. To avoid downloading all of them in each refresh,
            # request one only if the request can be conditional, or if the response has expired.
            cache_validator = stored.etag or stored.last_modified
            return (
                bool(cache_validator) or self._run_start_time - stored.fetch_time > _MAX_UNLISTED_AGE_SECONDS
            )
        # A date without a time cannot indicate a second change on that date. It confirms only a response
        # that was fetched after the date had ended in every time zone, that is, in UTC-12.
        return bool(_ISO_DATE.fullmatch(version)) and version >= _format_date(stored.fetch_time - 12 * 3600)

    def get_conditional_headers(self, url: str) -> dict[str, str]:
        """Return the If-None-Match and If-Modified-Since headers that the stored page for `url` supports."""
        stored = self.store.get_last_good(url)
        if stored is None or stored.status != 200:
            return {}
        headers = {"If-None-Match": stored.etag, "If-Modified-Since": stored.last_modified}
        return {
            name: value
            for name, value in headers.items()
            if value and value.isascii() and value.isprintable()
        }

    def resolve_not_modified(self, response: Response) -> Response | None:
        """Return the stored page with the new fetch time if `response` is a 304 that confirms it, else None.

        The caller must store the result, to record that the page was confirmed in this round.
        """
        if response.status != 304 or not self.get_conditional_headers(response.url):
            return None
        return replace(self.get_stored_response(response.url), fetch_time=response.fetch_time)

    def put(self, items: Iterable[tuple[Target, bytes | FetchFailure]], content_type: str = "") -> None:
        """Store (target, body or failure) pairs in one transaction, with each target's URL and version.

        Use this for documents from a batch response or a file. All of `items` is buffered in memory.
        """
        responses = []
        for target, content in items:
            response = Response(target.url, fetch_time=time.time(), version=target.version)
            if isinstance(content, FetchFailure):
                responses.append((replace(response, failure=content), b""))
            else:
                responses.append((replace(response, status=200, content_type=content_type), content))
        self.store.add_responses(responses)

    def delete(self, urls: Iterable[str]) -> None:
        """Store a deletion notice for each of `urls`. Use this only if the service reports the deletion.

        The targets remain selected, and `get_stored_response` returns the failure "deleted" for them.
        """
        self.put((Target(url), DELETED) for url in urls)

    def _save_state(self, **changes: object) -> None:
        self._state = replace(self._state, **changes)
        self.store.put_metadata("job", self.name, self._state)


@contextmanager
def open_round(store: Store, source: Source, limit: int | None, refresh: bool) -> Iterator[Round]:
    """Yield the `Round` for one run, and mark it as successful if the block raises no exception.

    An unfinished refresh is always resumed. Otherwise, `refresh` starts a new round. `store` must be locked.
    """
    run = Round(store, source, limit)
    state = run._state
    with store.begin_transaction():
        if state.is_open and state.round_number:
            logger.info(
                f"{source.name}: resuming the refresh that started on {_format_date(state.start_time)}."
            )
        elif refresh:
            run._save_state(round_number=store.allocate_round(), is_open=True, start_time=time.time())
        elif not state.start_time:
            run._save_state(is_open=True, start_time=time.time())
        run._save_state()
    try:
        yield Round(store, source, limit)
    except InputError:
        # Otherwise `harvest status` would permanently report a mistyped path or query as unfinished.
        if run.load_selection() is None:
            store.delete_metadata("job", run.name)
        raise
    # Reload the state, which the block or its child process has updated.
    run = Round(store, source, limit)
    run._save_state(is_open=False, last_success_time=run._state.start_time)


def iter_stored_jobs(
    store: Store, source_types: Mapping[str, type[Source]]
) -> Iterator[tuple[Job, list[Target] | None]]:
    """Yield (job, targets) for each stored job of `source_types`, and then for their imported pages.

    A target is yielded only with the first job that selects it. The targets are None if a job has no
    selection yet.
    """
    job_selections: list[tuple[Job, Selection | None]] = []
    for name in store.list_metadata_names("job"):
        state: _JobState = store.get_metadata("job", name, _JobState)
        if state.source_name not in source_types:
            continue
        job = Job(store, msgspec.convert(state.settings, source_types[state.source_name]), state.limit)
        job_selections.append((job, job.load_selection()))
    # Jobs whose targets have ids or splits come first, so that deduplication retains those values.
    job_selections.sort(key=lambda pair: not _has_ids_or_splits(pair[1]))
    for source in filter(None, (source_type.for_imported_pages() for source_type in source_types.values())):
        job = Job(store, source, None)
        job_selections.append((job, source.get_selection(job)))
    seen_keys: set[str] = set()
    for job, selection in job_selections:
        targets = selection.targets if selection else []
        new_targets = {
            key: target for target in targets if (key := job.source.get_target_key(target)) not in seen_keys
        }
        seen_keys.update(new_targets)
        yield job, list(new_targets.values()) if selection else None


def get_stored_source_names(store: Store) -> set[str]:
    """Return the names of the sources that have a job in the store."""
    return {
        store.get_metadata("job", name, _JobState).source_name for name in store.list_metadata_names("job")
    }


def _has_ids_or_splits(selection: Selection | None) -> bool:
    return selection is not None and any(target.id or target.split for target in selection.targets)


def _format_date(timestamp: float) -> str:
    """Return the UTC date of a POSIX timestamp as YYYY-MM-DD."""
    return datetime.fromtimestamp(timestamp, UTC).date().isoformat()
