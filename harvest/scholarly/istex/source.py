"""The `istex` source: selects documents, stores their parts and builds their records."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from harvest.common.errors import InputError
from harvest.common.logs import get_logger
from harvest.common.progress import iter_with_progress, track_progress
from harvest.common.records import FailedInput, Harvested, Record, Selection, Target
from harvest.core.responses import NOT_FETCHED, FetchFailure, Response
from harvest.core.source import FetchState, Job, Round, Source
from harvest.http.session import Session
from harvest.scholarly.istex import api
from harvest.scholarly.istex.corpus_file import (
    IDENTIFIER_FIELDS,
    CorpusEntry,
    build_queries,
    read_corpus_file,
)
from harvest.scholarly.istex.downloads import PartDownloader, fetch_part
from harvest.scholarly.istex.export import is_unpacked_export, read_export
from harvest.scholarly.istex.fields import get_field_values
from harvest.scholarly.istex.parts import (
    ENRICHMENTS,
    FULLTEXT_FORMATS,
    METADATA,
    Enrichment,
    FulltextFormat,
    detect_body_failure,
    get_url_suffix,
)
from harvest.scholarly.istex.preview import Preview, fetch_preview
from harvest.scholarly.istex.record import build_istex_record, parse_metadata

logger = get_logger(__name__)

# An export's copy of a document may be years old, so its store key differs from that of the API's copy.
_EXPORT_URL_SUFFIX = "?from=export"
_FILE_SUFFIXES_BY_KEY = {"corpus": (".corpus",), "export": (".zip", ".tar", ".tar.gz", ".tgz")}


class Istex(Source, frozen=True, kw_only=True):
    """Documents selected by a query, `.corpus` files or exports. If files are set, the query is ignored."""

    name = "istex"
    terms = (
        "Metadata is open. Full texts are licensed to French public research and stay under their "
        "publishers' copyright; open access is no licence to pass them on."
    )
    PATH_KEYS = ("corpus", "export")
    FLAGS: ClassVar[dict[str, str]] = {"query": "QUERY"}

    query: Annotated[str, Meta(description="A Lucene query, a .corpus file or an export archive.")] = ""
    open_access: Annotated[bool, Meta(description="Restrict the query to open-access documents.")] = False
    corpus: Annotated[tuple[str, ...], Meta(description="A .corpus file.")] = ()
    export: Annotated[tuple[str, ...], Meta(description="An export: zip, tar.gz or directory.")] = ()
    fulltext: Annotated[tuple[FulltextFormat, ...], Meta(description="A full-text format to download.")] = ()
    enrichments: Annotated[tuple[Enrichment, ...], Meta(description="An enrichment to download.")] = ()

    def __post_init__(self) -> None:
        """Move a `query` that is a path to `corpus` or `export`."""
        for key, suffixes in _FILE_SUFFIXES_BY_KEY.items():
            if self.query.lower().endswith(suffixes) or (key == "export" and is_unpacked_export(self.query)):
                force_setattr(self, key, (self.query, *getattr(self, key)))
                force_setattr(self, "query", "")

    def preview(self) -> Preview:
        """Return the hit count, facets and sample titles of the query, without storing anything."""
        if self.corpus or self.export or not self.query.strip():
            raise InputError("A preview requires a query.", "Specify a query, and no .corpus file or export.")
        return fetch_preview(self._build_query())

    def fetch(self, run: Round) -> None:
        if not (self.query.strip() or self.corpus or self.export):
            raise InputError(
                "istex requires `query`, `corpus` or `export`.",
                "Specify a query, a .corpus file or an export.",
            )
        if self.query and (self.corpus or self.export):
            logger.warning("istex: `query` is ignored because `corpus` or `export` is set.")
        unmatched_inputs: list[FailedInput] = []
        with api.create_session(run) as session:
            targets = run.select(lambda: self._iter_targets(run, session, unmatched_inputs))
            if unmatched_inputs:
                logger.warning(
                    f"istex: {len(unmatched_inputs):,} identifiers are not in Istex, "
                    f"such as {unmatched_inputs[0].id}."
                )
                run.save_selection(Selection(targets, unmatched_inputs))
            downloader = PartDownloader(run, session, self._get_requested_parts())
            with track_progress("istex", len(targets)) as progress:
                for target in targets:
                    if not target.url.endswith(_EXPORT_URL_SUFFIX):
                        # The listing stored the metadata, so only a delisted document causes a request.
                        response = fetch_part(session, target.url, METADATA, target.version)
                        if self._get_requested_parts() and not response.failure:
                            with suppress(ValueError):
                                downloader.download_parts(
                                    target, parse_metadata(run.store.read_body(response))
                                )
                    progress.advance()
            downloader.report_denials()

    def iter_outcomes(self, job: Job, targets: Sequence[Target]) -> Iterator[Harvested | FailedInput]:
        for target in targets:
            metadata_response = job.get_stored_response(target.url)
            part_responses = self._get_part_responses(job, target)
            if metadata_response.failure:
                yield job.make_failure(target, metadata_response.failure)
                continue
            successful_responses = {METADATA: metadata_response} | {
                part: response for part, response in part_responses.items() if not response.failure
            }
            bodies = {
                part: job.store.read_body(response)
                for part, response in successful_responses.items()
                if part != "pdf"
            }
            missing_files = {
                part: response.failure.cause for part, response in part_responses.items() if response.failure
            }
            document_id = self.get_target_key(target)
            get_pdf_path = partial(_get_relative_body_path, job, successful_responses.get("pdf"))
            try:
                record = build_istex_record(document_id, bodies, missing_files, get_pdf_path)
            except ValueError as error:
                evidence = {"detail": str(error)}
                yield FailedInput(document_id, target.url, self.name, "extract", "damaged_metadata", evidence)
            else:
                yield Harvested(record, captured=job.get_capture_time(metadata_response))

    def get_fetch_state(self, job: Job, target: Target) -> FetchState:
        pages, failed_input, retryable_failure = super().get_fetch_state(job, target)
        responses = [] if failed_input else self._get_part_responses(job, target).values()
        # A denied part does not count as retryable: without a token, a metadata-only corpus is expected.
        transient_failures = (
            response.failure
            for response in responses
            if response.failure and response.failure.category == "transient"
        )
        pages = [*pages, *((response.url, response) for response in responses if not response.failure)]
        return FetchState(pages, failed_input, retryable_failure or next(transient_failures, None))

    def get_target_key(self, target: Target) -> str:
        return target.id or target.url

    def _build_query(self) -> str:
        return (
            f"({self.query}) AND accessCondition.contentType:isOpenAccess" if self.open_access else self.query
        )

    def _get_requested_parts(self) -> list[str]:
        return list(dict.fromkeys([*self.fulltext, *self.enrichments]))

    def _get_part_responses(self, job: Job, target: Target) -> dict[str, Response]:
        """Return the stored responses for the full texts and enrichments of `target`, by part name."""
        is_exported = target.url.endswith(_EXPORT_URL_SUFFIX)
        parts = (*FULLTEXT_FORMATS, *ENRICHMENTS) if is_exported else self._get_requested_parts()
        responses = {
            part: job.get_stored_response(
                _build_part_url(self.get_target_key(target), part, is_exported=is_exported)
            )
            for part in parts
        }
        return {part: response for part, response in responses.items() if response.failure != NOT_FETCHED}

    def _iter_targets(
        self, run: Round, session: Session, unmatched_inputs: list[FailedInput]
    ) -> Iterator[Target]:
        """Store and yield the selected documents. Append identifiers without a hit to `unmatched_inputs`."""
        entries = [entry for path in self.corpus for entry in read_corpus_file(Path(path).expanduser())]
        if not (self.corpus or self.export):
            entries = [CorpusEntry("query", self._build_query())]
        for path in self.export:
            yield from _store_export(run, Path(path).expanduser())
        page_size = min(api.PAGE_SIZE, max(run.limit or api.PAGE_SIZE, 100))
        for query, expected_entries in build_queries(entries):
            unmatched_entries = {entry.value.lower(): entry for entry in expected_entries}
            for hits in api.iter_hit_batches(session, query, page_size):
                yield from _store_hits(run, hits)
                for hit in hits:
                    for field in IDENTIFIER_FIELDS.values():
                        for identifier in get_field_values(hit, field):
                            unmatched_entries.pop(identifier.lower(), None)
            unmatched_inputs += [
                FailedInput(entry.value, "", self.name, "list", "not_found")
                for entry in unmatched_entries.values()
            ]


def _build_part_url(document_id: str, part: str, *, is_exported: bool = False) -> str:
    return api.build_document_url(document_id) + get_url_suffix(part) + _EXPORT_URL_SUFFIX * is_exported


def _get_relative_body_path(job: Job, response: Response | None) -> str:
    """Return the path of the body of `response` relative to the data directory, or "" for None."""
    return (
        job.store.get_body_path(response).relative_to(job.store.data_directory).as_posix() if response else ""
    )


def _store_hits(run: Round, hits: Sequence[Record]) -> list[Target]:
    """Store each of `hits` as a document's metadata, and return the targets.

    The hash of the metadata is the version token of all parts of the document.
    """
    documents = []
    for hit in hits:
        # The score depends on the query, so it must not affect the hash.
        body = msgspec.json.encode({key: hit[key] for key in hit if key != "score"}, order="sorted")
        version = hashlib.sha256(body).hexdigest()[:16]
        documents.append((Target(_build_part_url(hit["id"], METADATA), id=hit["id"], version=version), body))
    run.put(
        [(target, body) for target, body in documents if run.needs_fetch(target.url, target.version)],
        "application/json",
    )
    return [target for target, _ in documents]


def _store_export(run: Round, path: Path) -> list[Target]:
    """Store the new or changed parts of the export at `path`, and return one target per document."""
    has_metadata: dict[str, bool] = {}
    for document_id, part, content in iter_with_progress(read_export(path), path.name, "files read"):
        has_metadata[document_id] = has_metadata.get(document_id, False) or part == METADATA
        url = _build_part_url(document_id, part, is_exported=True)
        if isinstance(content, FetchFailure):
            run.put([(Target(url), content)])
        elif hashlib.sha256(content).hexdigest() != run.get_stored_response(url).digest:
            run.put([(Target(url), detect_body_failure(part, content) or content)])
    targets = [
        Target(_build_part_url(document_id, METADATA, is_exported=True), id=document_id)
        for document_id in sorted(has_metadata)
    ]
    run.put((target, FetchFailure("no_metadata")) for target in targets if not has_metadata[target.id or ""])
    return targets
