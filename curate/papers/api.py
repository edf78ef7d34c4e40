"""`curate.pdf`: conversion of PDFs into a directory of TEI files, with a result row for every PDF."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

lazy import pandas as pd

from curate.common.executor import get_job_cluster, start_job
from curate.common.files import check_outputs, write_json_lines
from curate.common.results import OutputDirectory, Result, to_dataframe
from curate.papers.conversion import convert_pdfs
from harvest.common.atomic import acquire_lock, create_hidden_directory, stage_files, write_atomically
from harvest.common.errors import InputError
from harvest.common.progress import track_progress

_PARTS = ("converted", "failures")
_TEI_SUFFIX = ".tei.xml"
_COPIES_PER_TASK = 64
_INPUT_HINT = "Specify PDF files, or directories that contain PDF files."


@dataclass(frozen=True)
class PdfResult(Result):
    def to_pandas(self, part: str | None = None) -> pd.DataFrame:
        """Return the rows of `part`, "converted" or "failures". By default, return a row for every PDF."""
        return to_dataframe([row for name in ([part] if part else _PARTS) for row in self.records(name)])


def pdf(
    pdfs: str | Path | Iterable[str | Path],
    out: str | Path | None = None,
    *,
    grobid: str | None = None,
    scheduler: str | None = None,
) -> PdfResult:
    """Convert PDFs to TEI, and write `STEM.tei.xml` for each, `converted.jsonl` and `failures.jsonl`.

    Args:
        pdfs: PDF files, or directories to search recursively.
        out: The output directory.
        grobid: The URL of a GROBID server. By default, the embedded converter is used.
        scheduler: The address of a Dask cluster whose workers can access `pdfs` and `out`.
    """
    pdf_paths = _find_pdfs([pdfs] if isinstance(pdfs, str | Path) else pdfs)
    output_directory = OutputDirectory(out)
    check_outputs([output_directory.path / f"{part}.jsonl" for part in _PARTS], pdf_paths)
    cache_directory = output_directory.path / ".cache"
    rows: dict[str, list[dict[str, Any]]] = {part: [] for part in _PARTS}

    def iter_copy_tasks() -> Iterator[tuple[Path, Path]]:
        """Convert the PDFs, fill `rows`, and yield (cached TEI path, output path) for each success."""
        registry = _OutputNameRegistry(output_directory.path, cache_directory / "owners-1.jsonl", pdf_paths)
        for conversion in convert_pdfs(pdf_paths, cache_directory, grobid):
            row = {"pdf": _replace_undecodable(str(conversion.pdf)), "converter": conversion.converter}
            if conversion.tei:
                name = registry.assign_name(conversion.pdf, conversion.tei)
                rows["converted"].append(row | {"tei": name})
                yield conversion.tei, registry.get_path(name).absolute()
            else:
                registry.remove_stale_output(conversion.pdf)
                rows["failures"].append(row | {"reason": conversion.reason, "detail": conversion.detail})
            progress.advance()

    with (
        start_job(scheduler, output_directory.path),
        acquire_lock(cache_directory / "lock"),
        create_hidden_directory(output_directory.path / "copies") as temp_directory,
        track_progress("Converting", len(pdf_paths)) as progress,
    ):
        copy_file, cluster = partial(_copy_atomically, temp_directory), get_job_cluster()
        tasks = iter_copy_tasks()
        list(cluster.map(copy_file, tasks, _COPIES_PER_TASK) if cluster else map(copy_file, tasks))
        with stage_files(output_directory.path) as staging_directory:
            for part in _PARTS:
                write_json_lines(staging_directory / f"{part}.jsonl", rows[part])
    return PdfResult(output_directory, {part: len(rows[part]) for part in _PARTS})


def _copy_atomically(temp_directory: Path, paths: tuple[Path, Path]) -> None:
    source_path, target_path = paths
    with write_atomically(target_path, temp_directory) as stream:
        stream.write(source_path.read_bytes())


def _find_pdfs(inputs: Iterable[str | Path]) -> list[Path]:
    """Return the files in `inputs` and the PDFs under its directories, in order and without duplicates."""
    pdfs_by_canonical_path: dict[Path, Path] = {}
    for path in (Path(input_path).expanduser() for input_path in inputs):
        if not path.exists():
            raise InputError(f"{path} does not exist.", _INPUT_HINT)
        pdf_paths = sorted(filter(_is_pdf, path.rglob("*"))) if path.is_dir() else [path]
        if not pdf_paths:
            raise InputError(
                f"The directory {path} contains no file with the extension .pdf.",
                "Specify files with another extension individually.",
            )
        for pdf_path in pdf_paths:
            pdfs_by_canonical_path.setdefault(_canonicalize_path(pdf_path), pdf_path)
    if not pdfs_by_canonical_path:
        raise InputError("`pdfs` is empty.", _INPUT_HINT)
    return list(pdfs_by_canonical_path.values())


def _is_pdf(path: Path) -> bool:
    # On foreign file systems, macOS writes a metadata file ._NAME.pdf next to each file.
    return path.suffix.lower() == ".pdf" and not path.name.startswith("._") and not path.is_dir()


def _canonicalize_path(pdf_path: Path) -> Path:
    """Resolve only the directory of `pdf_path`, so that differently named links to a file stay distinct."""
    return pdf_path.parent.resolve() / pdf_path.name


def _replace_undecodable(file_name: str) -> str:
    """Replace the bytes of `file_name` that are invalid UTF-8 with U+FFFD."""
    return os.fsencode(file_name).decode(errors="replace")


def _get_output_stem(pdf_path: Path) -> str:
    """Return the file name without `.pdf`, truncated to 200 bytes so that any file system accepts it.

    No other extension is removed, because an arXiv identifier such as 2505.07105v1 has none.
    """
    stem = _replace_undecodable(pdf_path.stem if pdf_path.suffix.lower() == ".pdf" else pdf_path.name)
    return stem.encode()[:200].decode(errors="ignore")


class _OutputNameRegistry:
    """Assigns each PDF a unique TEI file name, which later runs overwrite only for the same PDF.

    The owner of a name is the canonical path of its PDF. Assignments persist in an append-only log of
    `[name, owner]` JSON lines. Names are compared case-insensitively.
    """

    def __init__(self, output_directory: Path, log_path: Path, pdf_paths: list[Path]) -> None:
        self._output_directory, self._log_path = output_directory, log_path
        self._stem_counts = Counter(_get_output_stem(pdf_path).casefold() for pdf_path in pdf_paths)
        lines = log_path.read_bytes().split(b"\n") if log_path.exists() else []
        # A killed run can leave a truncated line.
        owners = dict(json.loads(line) for line in lines if line.endswith(b'"]'))
        self._name_by_owner: dict[str, str] = {owner: name for name, owner in owners.items()}
        self._owner_by_name: dict[str, str] = {name.casefold(): owner for name, owner in owners.items()}

    def assign_name(self, pdf_path: Path, tei_path: Path) -> str:
        """Return the existing or a new output name for `pdf_path`, whose cached TEI is at `tei_path`."""
        owner = str(_canonicalize_path(pdf_path))
        if owner not in self._name_by_owner:
            name = next(
                name for name in self._iter_candidates(pdf_path) if self._is_available(name, tei_path)
            )
            self._name_by_owner.pop(self._owner_by_name.get(name.casefold(), ""), None)
            self._name_by_owner[owner], self._owner_by_name[name.casefold()] = name, owner
            with self._log_path.open("a", encoding="ascii") as log:
                log.write(f"\n{json.dumps([name, owner])}")
        return self._name_by_owner[owner]

    def remove_stale_output(self, pdf_path: Path) -> None:
        """Delete an earlier run's TEI file for `pdf_path`, which would appear current. The cache keeps it."""
        if name := self._name_by_owner.get(str(_canonicalize_path(pdf_path))):
            self.get_path(name).unlink(missing_ok=True)

    def get_path(self, name: str) -> Path:
        return self._output_directory / os.fsdecode(name.encode())

    def _iter_candidates(self, pdf_path: Path) -> Iterator[str]:
        """Yield names in order of preference: STEM if it is unique, DIRECTORY-STEM, STEM-2, STEM-3, ..."""
        stem, canonical_path = _get_output_stem(pdf_path), _canonicalize_path(pdf_path)
        if self._stem_counts[stem.casefold()] == 1:
            yield f"{stem}{_TEI_SUFFIX}"
        yield f"{_get_output_stem(Path(f'{canonical_path.parent.name}-{pdf_path.name}'))}{_TEI_SUFFIX}"
        for number in count(2):
            yield f"{stem}-{number}{_TEI_SUFFIX}"

    def _is_available(self, name: str, tei_path: Path) -> bool:
        """Return whether `name` is unused, or its file equals `tei_path` and has no existing owner."""
        owner, path = self._owner_by_name.get(name.casefold()), self.get_path(name)
        if not os.path.lexists(path):
            return owner is None
        is_orphan = not (owner and Path(owner).exists())
        return is_orphan and path.is_file() and path.read_bytes() == tei_path.read_bytes()
