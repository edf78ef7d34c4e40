"""The `pubmed` source: citations selected by a query, a PMID list or the bulk files."""

import hashlib
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Annotated, ClassVar

from msgspec import Meta, field

from harvest.common.progress import track_progress
from harvest.common.records import FailedInput, Harvested, Selection, Target
from harvest.core.responses import FetchFailure
from harvest.core.source import Job, Round, Source, iter_stored_jobs
from harvest.http.session import Host, Session
from harvest.scholarly.pubmed import bulk, citations, eutils
from harvest.scholarly.pubmed.citations import Language, build_citation_url, extract_pmid
from harvest.scholarly.pubmed.lists import read_pmid_lists

NonEmptyStrings = list[Annotated[str, Meta(min_length=1)]]
_PATH_PATTERN = re.compile(r".*\.(xml|tsv|csv|txt)(\.gz)?|\S*[/\\]", re.I)


class PubMed(Source, frozen=True, kw_only=True):
    """Abstracts from PubMed in one language, with their MeSH qualifiers as categories."""

    name = "pubmed"
    terms = (
        "These citations come from the U.S. National Library of Medicine, which asks to be named as their "
        "source. Publishers or authors may hold the copyright of abstracts: check before you pass them on. "
        "NCBI asks that large jobs run at weekends, or from 21:00 to 05:00 US Eastern time. "
        "Terms: https://www.nlm.nih.gov/databases/download/terms_and_conditions.html"
    )
    PATH_KEYS = ("pmids", "files")
    LIST_KEY = "pmids"
    EXTRACTION_KEYS = ("language", "qualifiers", "major_only")
    FLAGS: ClassVar[dict[str, str]] = {"query": "QUERY", "qualifiers": "--qualifier"}

    query: Annotated[
        str, Meta(description="A PubMed query; default: built from language and qualifiers.")
    ] = ""
    pmids: Annotated[
        NonEmptyStrings, Meta(description="A PMID list file; its splits and labels are kept.")
    ] = field(default_factory=list)
    files: Annotated[NonEmptyStrings, Meta(description="Local baseline or update files.")] = field(
        default_factory=list
    )
    bulk: Annotated[bool, Meta(description="Download and read all baseline and update files.")] = False
    language: Annotated[Language, Meta(description="The language of the abstracts; default: en.")] = "en"
    qualifiers: Annotated[
        NonEmptyStrings, Meta(description="A MeSH qualifier to use as a category; default: all.")
    ] = field(default_factory=list)
    major_only: Annotated[bool, Meta(description="Use only qualifiers marked as a major topic.")] = False

    def __post_init__(self) -> None:
        if _PATH_PATTERN.fullmatch(self.query):
            raise ValueError("`query` is a path: specify XML files with `files`, and PMID lists with `pmids`")
        if self.query and (self.pmids or self.files or self.bulk):
            raise ValueError("`query` cannot be combined with `pmids`, `files` or `bulk`")
        if self.files and self.bulk:
            raise ValueError(
                "`bulk` cannot be combined with `files`: either download the files or use local ones"
            )
        if not (self._build_query() or self.pmids or self.files or self.bulk):
            raise ValueError("no citations are selected: specify `query`, `pmids`, `files` or `bulk`")

    def matches_url(self, url: str) -> bool:
        return url.startswith(citations.CITATION_URL_PREFIX)

    def get_target_key(self, target: Target) -> str:
        return build_citation_url(extract_pmid(target.url))

    def fetch(self, run: Round) -> None:
        with Session(run, [eutils.build_host(), Host(bulk.HOST, interval=1.0)]) as session:
            list_selection = self._select_from_lists(run) if self.pmids else None
            if self.files or self.bulk:
                self._import_bulk_files(run, session, list_selection)
            elif list_selection:
                run.save_selection(list_selection)
                _fetch_targets(run, session, list_selection.targets)
            else:
                _fetch_targets(run, session, run.select(lambda: self._search_targets(run, session)))

    def iter_outcomes(self, job: Job, targets: Sequence[Target]) -> Iterator[Harvested | FailedInput]:
        labels_by_id: dict[str, list[str]] = (
            job.store.get_metadata("pubmed labels", job.name, dict[str, list[str]]) or {}
        )
        requested_qualifiers = {name.casefold() for name in self.qualifiers}
        for target in targets:
            response = job.get_stored_response(target.url)
            if response.failure:
                yield job.make_failure(Target(self.get_target_key(target), id=target.id), response.failure)
                continue
            citation_element = citations.parse_xml(job.store.read_body(response))
            record = citations.build_record(citation_element, self.language)
            record_id = target.id or record["id"]
            if not record["abstract"]:
                yield FailedInput(
                    record_id, record["url"], self.name, "extract", "no_abstract", {"language": self.language}
                )
                continue
            qualifiers = citations.extract_qualifiers(citation_element, major_only=self.major_only)
            categories = [
                name
                for name in qualifiers
                if not requested_qualifiers or name.casefold() in requested_qualifiers
            ]
            record |= {
                "id": record_id,
                "qualifiers": qualifiers,
                "categories": labels_by_id.get(record_id, categories),
            }
            yield Harvested(record | {"source": self.name}, target.split, job.get_capture_time(response))

    def _build_query(self) -> str:
        """Return `query` if it is set, else a query for `language` and `qualifiers`, which may be empty."""
        # No search field has the abstract's language. fre[la] omits English articles with a French abstract.
        clauses = [] if self.language == "en" else ["hasnonenglishabstract"]
        if self.qualifiers:
            names = (name.replace('"', " ") for name in self.qualifiers)
            clauses.append("({})".format(" OR ".join(f'"{name}"[sh:noexp]' for name in names)))
        return self.query.strip() or " AND ".join(clauses)

    def _search_targets(self, run: Round, session: Session) -> Iterator[Target]:
        """Yield a target for each search result.

        ESearch returns no versions, so the version token is a timestamp. A citation keeps its previous token
        until PubMed lists it as revised.
        """
        previous_versions = {target.url: target.version for target in _load_selected_targets(run)}
        new_version = str(time.time_ns())
        revised_pmids = None
        if run.last_success_time and previous_versions:
            # Two days of overlap: PubMed uses its own time zone, and indexes a revision one day late.
            revised_pmids = eutils.search_revised_pmids(
                session, self._build_query(), run.last_success_time.date() - timedelta(days=2)
            )
        for pmid in eutils.search_pmids(session, self._build_query(), reject_unknown_phrases=not self.query):
            url = build_citation_url(pmid)
            is_unchanged = revised_pmids is not None and pmid not in revised_pmids
            yield Target(url, id=pmid, version=(is_unchanged and previous_versions.get(url)) or new_version)

    def _select_from_lists(self, run: Round) -> Selection:
        """Return the selection of the `pmids` lists, and store their labels."""
        rows, duplicates = read_pmid_lists(run.store, self.pmids)
        labels_by_id = {row.id: row.labels for row in rows.values() if row.labels is not None}
        run.store.put_metadata("pubmed labels", run.name, labels_by_id)
        targets = [
            Target(build_citation_url(pmid), id=rows[pmid].id, split=rows[pmid].split)
            for pmid in _sample_pmids(rows, run)
        ]
        return Selection(targets, [] if run.limit else duplicates)

    def _import_bulk_files(self, run: Round, session: Session, list_selection: Selection | None) -> None:
        """Store and select the citations of `list_selection`, or else all with an abstract in `language`."""
        files = bulk.iter_remote_files(session, run) if self.bulk else bulk.iter_local_files(self.files)
        if list_selection:
            targets_by_pmid = {extract_pmid(target.url): target for target in list_selection.targets}
            filter_key = hashlib.sha256(" ".join(targets_by_pmid).encode()).hexdigest()
            list_filter = bulk.CitationFilter(filter_key, lambda citation: citation.pmid in targets_by_pmid)
            store_urls = bulk.apply_files(run, files, list_filter, known_pmids=targets_by_pmid)
            absent_urls = {
                pmid: f"{build_citation_url(pmid)}#absent"
                for pmid in targets_by_pmid
                if pmid not in store_urls
            }
            failure = FetchFailure("not_found", "in none of the files")
            run.put((Target(url), failure) for url in absent_urls.values() if not run.store.get_latest(url))
            store_urls |= absent_urls
            targets = [
                Target(store_urls[pmid], id=target.id, split=target.split)
                for pmid, target in targets_by_pmid.items()
            ]
            run.save_selection(Selection(targets, list_selection.failures))
            return
        # An update file may delete a citation that another job stored, from a file that this job lacks.
        target_lists = (
            job_targets or () for _, job_targets in iter_stored_jobs(run.store, {self.name: type(self)})
        )
        known_pmids = (
            set()
            if run.limit
            else {extract_pmid(target.url) for job_targets in target_lists for target in job_targets}
        )
        language_filter = bulk.CitationFilter(
            self.language,
            lambda citation: bool(citations.extract_abstract(citation.element, self.language)[0]),
        )
        store_urls = {extract_pmid(target.url): target.url for target in _load_selected_targets(run)}
        store_urls |= bulk.apply_files(
            run, files, language_filter, known_pmids, previous_pmids=list(store_urls)
        )
        run.save_selection(
            Selection([Target(store_urls[pmid], id=pmid) for pmid in _sample_pmids(store_urls, run)])
        )


def _load_selected_targets(job: Job) -> list[Target]:
    return (job.load_selection() or Selection([])).targets


def _sample_pmids(pmids: Iterable[str], job: Job) -> list[str]:
    """Return at most `job.limit` of `pmids`, in numeric order. Sampling by hash covers years and splits."""
    if job.limit:
        pmids = sorted(pmids, key=lambda pmid: hashlib.sha256(pmid.encode()).digest())[: job.limit]
    return sorted(pmids, key=int)


def _fetch_targets(run: Round, session: Session, targets: Sequence[Target]) -> None:
    """Fetch the missing or stale `targets` in batches. PMIDs that a response omits are retried once."""
    pending_targets = [target for target in targets if run.needs_fetch(target.url, target.version)]
    with track_progress("Fetching from PubMed", len(pending_targets)) as progress:
        for start in range(0, len(pending_targets), eutils.FETCH_BATCH_SIZE):
            batch = {
                extract_pmid(target.url): target
                for target in pending_targets[start : start + eutils.FETCH_BATCH_SIZE]
            }
            xml_by_pmid = eutils.fetch_citations(session, list(batch))
            if omitted_pmids := [pmid for pmid in batch if pmid not in xml_by_pmid]:
                xml_by_pmid |= eutils.fetch_citations(session, omitted_pmids)
            # An omission is transient if a full batch returned nothing, or if the target has a version token,
            # which means that a search has just listed it.
            has_batch_failed = not xml_by_pmid and len(batch) == eutils.FETCH_BATCH_SIZE
            run.put(
                (
                    (
                        target,
                        xml_by_pmid.get(pmid)
                        or _make_not_found_failure(has_batch_failed or bool(target.version)),
                    )
                    for pmid, target in batch.items()
                ),
                "application/xml",
            )
            progress.advance(len(batch))


def _make_not_found_failure(is_transient: bool) -> FetchFailure:
    return FetchFailure("not_found", "PubMed sent no citation", "transient" if is_transient else "final")
