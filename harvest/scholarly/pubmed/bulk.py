"""PubMed's baseline and update files. Each is streamed once per filter, and matching citations are stored."""

import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from harvest.common.compression import DecompressingReader
from harvest.common.errors import InputError, OutageError
from harvest.common.files import list_visible_files
from harvest.common.logs import get_logger
from harvest.common.progress import track_progress
from harvest.common.records import Target
from harvest.core.responses import DELETED, FetchFailure, Response
from harvest.core.source import Round
from harvest.http.session import Session
from harvest.scholarly.pubmed.citations import Citation, InvalidXmlError, build_citation_url, iter_citations

logger = get_logger(__name__)

HOST = "ftp.ncbi.nlm.nih.gov"
NO_ABSTRACT = FetchFailure("no_abstract", "a revision has removed it")
# The groups are the baseline year and the sequence number.
_FILE_NAME_PATTERN = re.compile(r"pubmed(\d\d)n(\d{4})\.xml(?:\.gz)?")
_MD5_PATTERN = re.compile(rb"\b[0-9a-fA-F]{32}\b")
_CITATIONS_PER_COMMIT = 500


class BulkFile(NamedTuple):
    """A baseline or update file. `location` is a path or a URL, which is downloaded only by `open`."""

    location: str
    md5: str
    open: Callable[[], io.FileIO | io.BytesIO]


class CitationFilter(NamedTuple):
    """A predicate on citations. `key` identifies it in the store, which caches its result for each file."""

    key: str
    accepts: Callable[[Citation], bool]


class _FileIndex(msgspec.Struct):
    """A file's (PMID, version) pairs: accepted by the filter and stored, rejected by it, or deleted."""

    stored: list[tuple[str, int]] = []
    # Stored under the key "passed" in raw store format 1.
    rejected: list[tuple[str, int]] = msgspec.field(default_factory=list, name="passed")
    deleted: list[tuple[str, int]] = []


def iter_local_files(paths: Sequence[str]) -> Iterator[BulkFile]:
    """Yield the XML files in `paths`, each verified against its `.md5` file if that exists.

    The files are sorted by name if all have NLM's names. Otherwise they keep the order of `paths`.
    """
    files = list(dict.fromkeys(file for path in paths for file in _list_xml_files(Path(path))))
    if all(_FILE_NAME_PATTERN.fullmatch(file.name) for file in files):
        files.sort(key=lambda file: file.name)
        if gap_message := _describe_sequence_gap([file.name for file in files]):
            logger.warning(f"pubmed: {gap_message}, so some revisions and deletions may not be applied.")
    for file in files:
        with file.open("rb") as stream:
            md5 = hashlib.file_digest(stream, partial(hashlib.md5, usedforsecurity=False)).hexdigest()
        checksum_path = file.with_name(f"{file.name}.md5")
        if checksum_path.exists() and _parse_md5(checksum_path.read_bytes()) != md5:
            raise InputError(
                f"{file} does not match the checksum in {checksum_path.name}.", "Download both files again."
            )
        yield BulkFile(str(file), md5, partial(io.FileIO, file))


def _list_xml_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    files = [file for file in list_visible_files(path) if file.name.lower().endswith((".xml", ".xml.gz"))]
    if not files:
        cause = "contains no .xml or .xml.gz file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}.", "Specify PubMed XML files, or a directory that contains them.")
    return files


def iter_remote_files(session: Session, run: Round) -> Iterator[BulkFile]:
    """Yield the files of the latest baseline on NCBI's server, then its update files."""
    urls_by_name: dict[str, str] = {}
    for directory in ("updatefiles", "baseline"):
        directory_url = f"https://{HOST}/pubmed/{directory}/"
        listing = session.read(directory_url, validate=_validate_directory_listing).decode(errors="replace")
        directory_files = {
            match[0]: directory_url + match[0] for match in _FILE_NAME_PATTERN.finditer(listing)
        }
        urls_by_name |= directory_files
    # After the loop, `directory_url` and `directory_files` describe the baseline.
    if not directory_files:
        raise OutageError(f"{directory_url} lists no file.")
    # Just after a new baseline is published, the update directory may still have the previous year's files.
    year_prefix = max(directory_files).partition("n")[0]
    names = sorted(name for name in urls_by_name if name.startswith(year_prefix))
    if gap_message := _describe_sequence_gap(names):
        raise OutageError(f"On {HOST}, {gap_message}.", "Refresh later: NLM may be replacing the files.")
    for name in names:
        checksum_response = session.fetch(
            f"{urls_by_name[name]}.md5", version="fixed", validate=_validate_checksum_file
        )
        if checksum_response.failure:
            raise OutageError(f"{checksum_response.url} cannot be read: {checksum_response.failure}.")
        md5 = _parse_md5(run.store.read_body(checksum_response))
        yield BulkFile(
            urls_by_name[name], md5, partial(_download_file, session, run, urls_by_name[name], md5)
        )


def _validate_directory_listing(response: Response, body: bytes) -> Response:
    is_complete_listing = b"</html>" in body.lower() and (b"Index of" in body or b".xml.gz" in body)
    return response if is_complete_listing else response.with_failure("not_a_listing")


def _validate_checksum_file(response: Response, body: bytes) -> Response:
    return (
        response
        if body.startswith(b"MD5") and _parse_md5(body)
        else response.with_failure("no_md5", "", "transient")
    )


def _parse_md5(content: bytes) -> str:
    """Return the first MD5 hex digest in `content`, in lowercase, or ""."""
    match = _MD5_PATTERN.search(content)
    return match[0].decode().lower() if match else ""


def _download_file(session: Session, run: Round, url: str, expected_md5: str) -> io.BytesIO:
    """Download `url` into memory, and retry once if it does not match `expected_md5`."""
    for _ in range(2):
        response = session.get(url)
        if response.status_code != 200:
            raise OutageError(f"{url} cannot be read: HTTP {response.status_code}.")
        if hashlib.md5(response.content, usedforsecurity=False).hexdigest() == expected_md5:
            return io.BytesIO(response.content)
    # NLM may have replaced the file. Invalidate the stored checksum, so that the next run fetches it again.
    run.put([(Target(f"{url}.md5"), FetchFailure("no_md5", "", "transient"))])
    raise OutageError(f"{url} does not match its checksum.")


def _describe_sequence_gap(sorted_names: Sequence[str]) -> str | None:
    """Return a message about the first gap in the sequence numbers of one year, or None."""
    for previous, current in pairwise(filter(None, map(_FILE_NAME_PATTERN.fullmatch, sorted_names))):
        if previous[1] == current[1] and int(current[2]) > int(previous[2]) + 1:
            return f"the files between {previous[0]} and {current[0]} are missing"
    return None


def apply_files(
    run: Round,
    files: Iterator[BulkFile],
    citation_filter: CitationFilter,
    known_pmids: Collection[str],
    previous_pmids: Collection[str] = (),
) -> dict[str, str]:
    """Replay `files` in order. Return, by PMID, the store URL of its final citation or of its failure.

    The highest version of a PMID that is not deleted takes precedence, and for equal versions the later file.

    Args:
        run: If it has a limit, reading stops after the file in which the limit is reached.
        files: Baseline and update files, oldest first.
        citation_filter: Selects the citations to store.
        known_pmids: PMIDs whose deletion is reported even if no file contains their citation.
        previous_pmids: The job's previous selection. A complete baseline replaces all earlier data, so those
            that it lacks are reported as deleted.
    """
    # PMID -> version -> store URL or failure.
    states: defaultdict[str, dict[int, str | FetchFailure]] = defaultdict(dict)
    citation_count, file_locations, previous_selection = 0, [], set(previous_pmids)
    with track_progress("Reading PubMed files") as progress:
        for file in files:
            file_index = _get_or_build_index(run, file, citation_filter)
            file_locations.append(file.location)
            for pmid, version in file_index.stored:
                states[pmid][version] = _build_store_url(pmid, version, file)
            for failure, entries in ((NO_ABSTRACT, file_index.rejected), (DELETED, file_index.deleted)):
                for pmid, version in entries:
                    if (
                        pmid in states
                        or pmid in previous_selection
                        or (failure is DELETED and pmid in known_pmids)
                    ):
                        states[pmid][version] = failure
            citation_count += len(file_index.stored) + len(file_index.rejected)
            progress.advance()
            if run.limit and len(states) >= run.limit:
                break
    if not run.limit and _has_complete_baseline(file_locations):
        states.update({pmid: {1: DELETED} for pmid in previous_selection - states.keys()})
    logger.info(
        f"pubmed: the files contain {citation_count:,} citations, and {len(states):,} PMIDs are selected."
    )
    store_urls, new_failures = {}, []
    for pmid, version_states in states.items():
        newest_first = (version_states[version] for version in sorted(version_states, reverse=True))
        state = next((candidate for candidate in newest_first if candidate != DELETED), DELETED)
        store_urls[pmid] = (
            f"{build_citation_url(pmid)}#{state.cause}" if isinstance(state, FetchFailure) else state
        )
        if isinstance(state, FetchFailure) and not run.store.get_latest(store_urls[pmid]):
            new_failures.append((Target(store_urls[pmid]), state))
    run.put(new_failures)
    return store_urls


def _has_complete_baseline(file_locations: Sequence[str]) -> bool:
    """Return whether the files are numbered from 1 without gaps and end with an update file.

    Only the update file that follows it identifies the last file of a baseline.
    """
    sequence_numbers = [
        int(match[2]) if (match := _FILE_NAME_PATTERN.fullmatch(Path(location).name)) else 0
        for location in file_locations
    ]
    return (
        sequence_numbers == list(range(1, len(file_locations) + 1))
        and Path(file_locations[-1]).parent.name == "updatefiles"
    )


def _build_store_url(pmid: str, version: int, file: BulkFile) -> str:
    """Return a store key that is specific to `file`, so that a job's records depend only on its own files."""
    return f"{build_citation_url(pmid)}#{file.md5[:16]}.{version}"


def _get_or_build_index(run: Round, file: BulkFile, citation_filter: CitationFilter) -> _FileIndex:
    """Return the stored index of `file` for `citation_filter`. Scan the file if there is none."""
    metadata_key = f"{file.md5} {citation_filter.key}"
    file_index: _FileIndex | None = run.store.get_metadata("pubmed file", metadata_key, _FileIndex)
    if file_index is None:
        try:
            with io.BufferedReader(file.open()) as stream:
                file_index = _scan_file(run, file, DecompressingReader(stream), citation_filter)
        except InvalidXmlError as error:
            raise InputError(
                f"{file.location} cannot be read as PubMed XML: {error}.",
                "Download the file again, or omit it.",
            ) from None
        run.store.put_metadata("pubmed file", metadata_key, file_index)
    return file_index


def _scan_file(
    run: Round, file: BulkFile, stream: DecompressingReader, citation_filter: CitationFilter
) -> _FileIndex:
    """Store the citations in `stream` that `citation_filter` accepts, and return the index of `file`."""
    file_index, batch = _FileIndex(), []
    for citation in iter_citations(stream):
        entry = citation.pmid, citation.version
        if citation.element is None:
            file_index.deleted.append(entry)
        elif citation_filter.accepts(citation):
            file_index.stored.append(entry)
            batch.append((Target(_build_store_url(*entry, file)), citation.to_xml()))
        else:
            file_index.rejected.append(entry)
        if len(batch) == _CITATIONS_PER_COMMIT:
            run.put(batch, "application/xml")
            batch.clear()
    run.put(batch, "application/xml")
    return file_index
