"""Parser for PMID lists: bare PMIDs, or tables with the ids, splits and labels of a published corpus."""

import csv
import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harvest.common.errors import InputError
from harvest.common.files import list_visible_files
from harvest.common.list_files import SEPARATORS, infer_split_from_name, iter_numbered_rows
from harvest.common.logs import get_logger
from harvest.common.progress import track_progress
from harvest.common.records import SPLIT_WORDS, FailedInput, Split
from harvest.core.store import Store
from harvest.scholarly.pubmed.citations import build_citation_url

logger = get_logger(__name__)

# MORFITT identifies a citation by the SHA-256 of its PMID, which is inverted by brute force up to this limit.
MAX_HASHED_PMID = 50_000_000
_HASH_BATCH_SIZE = 100_000
_SHA256_PATTERN = re.compile(r"[0-9a-f]{64}")
# A PMID, optionally with a "pmid:" or URL prefix, leading zeros or a spreadsheet's ".0" suffix.
_PMID_CELL_PATTERN = re.compile(
    r"(?:pmid:? *|https?://pubmed\.ncbi\.nlm\.nih\.gov/)?0*([1-9][0-9]{0,8})(?:\.0+|/)?"
)
_THOUSANDS_SEPARATED_PATTERN = re.compile(r'\s*"?\d{1,2}(?:[, ]\d{3}){2}"?\s*')
# The accepted header names of each column, in order of preference.
_COLUMN_ALIASES = {
    "pmid": ("pmid", "pmids", "pubmed id", "pubmed_id", "identifier", "url", "id"),
    "id": ("id",),
    "split": ("split",),
    "labels": ("specialities", "specialties", "categories", "labels"),
}
_FORMAT_HINT = (
    "Specify one PMID per line, or a table with a pmid column and optional split and labels columns."
)
# A PMID that is listed in several splits keeps the held-out split, so that it is never trained on.
_SPLIT_PRECEDENCE = ("test", "dev", "train", None)


class PmidRow(NamedTuple):
    """A row of a list. `pmid` is a PMID or its SHA-256. `labels` is None if the list has no labels column."""

    id: str
    pmid: str
    split: Split | None
    labels: list[str] | None
    file: Path
    line_number: int


def read_pmid_lists(store: Store, paths: Sequence[str]) -> tuple[dict[str, PmidRow], list[FailedInput]]:
    """Return the row for each PMID in the files or directories `paths`, and a failure per duplicate row.

    `store` caches the PMIDs of hashed identifiers.
    """
    files = {file.resolve(): file for path in paths for file in _find_list_files(Path(path))}
    rows = [row for file in files.values() for row in _read_rows(file)]
    pmids_by_hash = _resolve_hashed_pmids(store, [row for row in rows if _SHA256_PATTERN.fullmatch(row.pmid)])
    rows_by_pmid: dict[str, PmidRow] = {}
    duplicates = []
    for row in sorted(rows, key=lambda row: _SPLIT_PRECEDENCE.index(row.split)):
        pmid = pmids_by_hash.get(row.pmid, row.pmid)
        if (kept_row := rows_by_pmid.setdefault(pmid, row)) is not row:
            evidence = {"file": row.file.name, "line": row.line_number, "kept_id": kept_row.id}
            duplicates.append(
                FailedInput(row.id, build_citation_url(pmid), "pubmed", "list", "repeated_row", evidence)
            )
    return rows_by_pmid, duplicates


def _find_list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file for file in list_visible_files(path) if re.search(r"\.(tsv|csv|txt)(\.gz)?$", file.name, re.I)
    ]
    if not files:
        raise InputError(f"{path} contains no .tsv, .csv or .txt file.", _FORMAT_HINT)
    return files


def _read_rows(path: Path) -> list[PmidRow]:
    rows, default_split = [], infer_split_from_name(path)
    for line_number, cells in _iter_row_cells(path):
        pmid, split_name = cells["pmid"].lower(), cells.get("split", "").lower()
        if match := _PMID_CELL_PATTERN.fullmatch(pmid):
            pmid = match[1]
        elif not _SHA256_PATTERN.fullmatch(pmid):
            raise InputError(
                f"{path}, line {line_number}: {cells['pmid'][:80]!r} is not a valid PMID.", _FORMAT_HINT
            )
        if split_name and split_name not in SPLIT_WORDS:
            raise InputError(
                f"{path}, line {line_number}: {split_name[:80]!r} is not a valid split.",
                "Specify train, dev or test.",
            )
        labels = [label.strip() for label in cells.get("labels", "").split("|") if label.strip()]
        split = SPLIT_WORDS.get(split_name, default_split)
        rows.append(
            PmidRow(
                cells.get("id") or pmid, pmid, split, labels if "labels" in cells else None, path, line_number
            )
        )
    if not rows:
        raise InputError(f"{path} contains no PMID.", _FORMAT_HINT)
    return rows


def _iter_row_cells(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield (line number, cells by key of `_COLUMN_ALIASES`) for each row.

    In a file without a recognised header, every value is a row with only a "pmid" cell.
    """
    numbered_lines = _skip_preamble(list(iter_numbered_rows(path)))
    first_line = numbered_lines[0][1].strip() if numbered_lines else ""
    delimiter = next((candidate for candidate in "\t;,|" if candidate in first_line), "\t")
    reader = csv.reader(
        (line for _, line in numbered_lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        header = [name.strip().lower() for name in next(reader, [])]
        column_indices = {
            key: header.index(matching_aliases[0])
            for key, aliases in _COLUMN_ALIASES.items()
            if (matching_aliases := [alias for alias in aliases if alias in header])
        }
        if "pmid" not in column_indices:
            for line_number, line in numbered_lines:
                values = re.split(f"[{SEPARATORS}\"']+", re.sub(r"(?i)pmid:? *", "", line.strip()))
                if _THOUSANDS_SEPARATED_PATTERN.fullmatch(line):
                    raise InputError(
                        f"{path}, line {line_number}: {line[:80]!r} may be one PMID or several.",
                        "Specify one PMID per line, without thousands separators.",
                    )
                yield from ((line_number, {"pmid": value}) for value in values if value)
            return
        for cells in reader:
            line_number = numbered_lines[reader.line_num - 1][0]
            if len(cells) <= max(column_indices.values()) or any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line_number}: the row does not match the columns of the header.",
                    _FORMAT_HINT,
                )
            yield line_number, {key: cells[index].strip() for key, index in column_indices.items()}
    except csv.Error as error:
        raise InputError(
            f"{path}, line {numbered_lines[reader.line_num - 1][0]}: {error}.", _FORMAT_HINT
        ) from None


def _skip_preamble(numbered_lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Drop the lines above the header, such as a title, unless one of them could contain a PMID."""
    for index, (_, line) in enumerate(numbered_lines):
        cells = [cell.strip(" \"'").lower() for cell in re.split("[\t;,|]", line)]
        if any(cell in _COLUMN_ALIASES["pmid"] for cell in cells):
            return numbered_lines[index:]
        if re.search(r"\d{5}", line) or any(map(_PMID_CELL_PATTERN.fullmatch, cells)):
            break
    return numbered_lines


def _resolve_hashed_pmids(store: Store, rows: Sequence[PmidRow]) -> dict[str, str]:
    """Return a map from SHA-256 to PMID that covers `rows`, by exhaustive search. It is cached in `store`."""
    pmids_by_hash: dict[str, str] = store.get_metadata("pubmed", "hashes", dict[str, str]) or {}
    if unresolved_digests := {bytes.fromhex(row.pmid) for row in rows if row.pmid not in pmids_by_hash}:
        logger.info(
            f"pubmed: resolving {len(unresolved_digests):,} hashed identifiers to PMIDs. "
            "The result is cached in the store."
        )
        with track_progress("Hashing PMIDs", MAX_HASHED_PMID) as progress:
            for start in range(0, MAX_HASHED_PMID, _HASH_BATCH_SIZE):
                for pmid in range(start, start + _HASH_BATCH_SIZE):
                    if (digest := hashlib.sha256(b"%d" % pmid).digest()) in unresolved_digests:
                        unresolved_digests.remove(digest)
                        pmids_by_hash[digest.hex()] = str(pmid)
                progress.advance(_HASH_BATCH_SIZE)
                if not unresolved_digests:
                    break
        store.put_metadata("pubmed", "hashes", pmids_by_hash)
    for row in rows:
        if row.pmid not in pmids_by_hash:
            raise InputError(
                f"{row.file}, line {row.line_number}: {row.pmid} is not the SHA-256 of a PMID.", _FORMAT_HINT
            )
    return pmids_by_hash
