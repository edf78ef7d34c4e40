"""`open_corpus`, which selects the files that contain documents and dispatches each to its reader."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from curate.readers import archives, dataframe, formats, json_files, published
from curate.readers.collector import PartCollector
from curate.readers.compression import decompress_file
from curate.readers.directories import iter_directory_members, list_input_files
from curate.readers.input_files import InputFile, Table
from curate.readers.parts import CorpusInput, Fields, OpenedCorpus
from curate.readers.published import bibtex, corenlp, text_files
from curate.readers.published.file_set import FileSet
from curate.readers.splits import is_bare_split_name, parse_split_name
from curate.readers.temp_files import iter_blocks, write_temp_file
from harvest.common.errors import InputError
from harvest.common.progress import track_progress

_NO_OVERRIDES = Fields()
_MAX_ARCHIVE_DEPTH = 3
_RELEASE_SPLIT_PATTERN = re.compile(r"(train|dev|test)(-\d+)?")
# The fallback readers need this many .txt files per data file. Otherwise a few notes would be read as the
# corpus, and hide the error for a data file whose text field was not detected.
_MIN_TEXT_FILES_PER_DATA_FILE = 5
# Files such as train_17.txt are documents, not shards, only if they are numerous and small.
_MIN_NUMBERED_DOCUMENT_COUNT = 20
_MAX_NUMBERED_DOCUMENT_BYTES = 1 << 18
# Files that this toolkit and dataset hubs write next to a corpus. Some of them quote its texts.
_IGNORED_STEMS = {
    "removed",
    "leaks",
    "manifest",
    "croissant",
    "summary",
    "suspects",
    "novelty",
    "damaged",
    "status",
    "dataset_info",
    "dataset_infos",
}
# Files that are read only if no other file contains documents.
_FALLBACK_STEMS = {
    "expected",
    "truth",
    "gold",
    "predictions",
    "metadata",
    "meta",
    "info",
    "config",
    "package",
}


def open_corpus(corpus: CorpusInput, temp_directory: Path, fields: Fields = _NO_OVERRIDES) -> OpenedCorpus:
    """Open a file, directory, archive or DataFrame as JSON Lines parts.

    Converted copies are written to `temp_directory`, which the caller deletes. `fields` overrides the
    detection of field names.
    """
    collector = PartCollector(temp_directory, fields)
    if isinstance(corpus, str | os.PathLike):
        # Path.expanduser fails on a name such as Excel's ~$train.xlsx.
        path = Path(os.path.expanduser(corpus))  # noqa: PTH111
        if not os.fspath(corpus) or not path.exists():
            raise InputError(f"{os.fspath(corpus)}: no such file or directory.", hint="Check the path.")
        with track_progress(f"Opening {path.name}"):
            _CorpusReader(collector).read_path(path)
            return collector.build_corpus(path.as_posix())
    if hasattr(corpus, "iloc") and hasattr(corpus, "columns"):
        collector.add_table(dataframe.read_table(corpus, fields))
        return collector.build_corpus("DataFrame")
    raise InputError(
        f"Unsupported corpus type: {type(corpus).__name__}.", hint="Specify a path or a DataFrame."
    )


class _CorpusReader:
    """Reads files into `collector`. `archive_depth` is the number of enclosing archives.

    The methods that return a bool return whether they added a nonempty part.
    """

    def __init__(self, collector: PartCollector, archive_depth: int = 0) -> None:
        self._collector = collector
        self._temp_directory = collector.temp_directory
        self._archive_depth = archive_depth

    def read_path(self, path: Path) -> None:
        """Read the directory, file or pipe that the user specified."""
        name = path.as_posix()
        if path.is_dir():
            # Here the entire name must be a split name: "test_run" contains a corpus, not its test split.
            root = InputFile(name, path, parse_split_name(path.resolve().name))
            self.read_members(root, iter_directory_members(path))
            return
        if not path.is_file():
            # A pipe can be read only once.
            with path.open("rb") as pipe:
                path = write_temp_file(iter_blocks(pipe), self._temp_directory)
        file = InputFile(name, path)
        file_set = FileSet([file], self._temp_directory)
        readers = (*published.READERS, bibtex.read_tables)
        self._add_tables(table for read_tables in readers for table in read_tables(file_set))
        if file_set.list_unclaimed_names():
            self._read_file(file)

    def read_members(self, root: InputFile, members: Iterable[archives.Member]) -> None:
        """Read the `members` of the directory or archive `root`.

        Published layouts and data files are read first. If they have no documents, the fallbacks are tried
        until one has: BibTeX, text files named after a split, one document per text file, `_FALLBACK_STEMS`.
        """
        files, ignored_names = list_input_files(root, members)
        file_set = FileSet(files, self._temp_directory)
        data_files = _select_data_files(files)
        # In a release only the split files are the corpus, whatever fields its other tables and reports have.
        release_directories = {file.directory for file in files if file.base_name == "SHA256SUMS"}
        release_directories &= {file.directory for file in files if file.stem == "manifest"}
        data_files = [
            file
            for file in data_files
            if file.directory not in release_directories or _RELEASE_SPLIT_PATTERN.fullmatch(file.stem)
        ]
        fallback_files = [file for file in data_files if file.stem.lower() in _FALLBACK_STEMS]
        primary_files = [file for file in data_files if file.stem.lower() not in _FALLBACK_STEMS]

        # Avoid reading documents twice. A published layout next to a file such as train.jsonl is assumed to
        # be the input from which it was prepared, and so is an archive next to a published layout.
        has_documents = False
        if not any(is_bare_split_name(file.stem) and not formats.is_archive(file) for file in primary_files):
            has_documents = self._add_tables(
                table for read_tables in published.READERS for table in read_tables(file_set)
            )
        redundant_archive_names = {
            file.name
            for file in primary_files
            if has_documents and formats.is_archive(file) and not is_bare_split_name(file.stem)
        }
        unread_names = set(file_set.list_unclaimed_names()) - redundant_archive_names
        has_documents |= self._read_files(
            file_set, [file for file in primary_files if file.name in unread_names]
        )

        min_text_file_count = _MIN_TEXT_FILES_PER_DATA_FILE * len(primary_files)
        if not has_documents and len(file_set.list_unclaimed(".txt")) >= min_text_file_count:
            self._read_fallbacks(file_set, fallback_files)
        release_file_names = {file.name for file in files if file.directory in release_directories}
        self._collector.ignored_names += [
            name for name in ignored_names + file_set.list_unclaimed_names() if name not in release_file_names
        ]

    def _read_fallbacks(self, file_set: FileSet, fallback_files: list[InputFile]) -> None:
        split_files = [file for file in file_set.list_unclaimed(".txt", "") if is_bare_split_name(file.stem)]
        if len(split_files) >= _MIN_NUMBERED_DOCUMENT_COUNT and all(
            map(self._is_numbered_document, split_files)
        ):
            split_files = []
        has_documents = self._add_tables(bibtex.read_tables(file_set)) or self._read_files(
            file_set, split_files
        )
        if not (has_documents or self._add_tables(text_files.read_tables_without_keys(file_set))):
            self._read_files(file_set, fallback_files)

    def _is_numbered_document(self, file: InputFile) -> bool:
        """Return whether a file such as train_17.txt is one prose document, not a split or a shard."""
        return not (
            parse_split_name(file.stem)
            or file.path.stat().st_size > _MAX_NUMBERED_DOCUMENT_BYTES
            or formats.contains_records(
                decompress_file(file, self._temp_directory), self._collector.overrides
            )
        )

    def _read_files(self, file_set: FileSet, files: list[InputFile]) -> bool:
        """Read `files`, but only one variant of each.

        Variants, such as train.jsonl, train.jsonl.gz and train.csv, are assumed to contain the same records.
        They are tried in order of preference until one has documents.
        """
        variants_by_stem = defaultdict(list)
        for file in files:
            variants_by_stem[file.directory, file.stem].append(file)
        initial_part_count = len(self._collector.nonempty_parts)
        unique_files = [variants[0] for variants in variants_by_stem.values() if len(variants) == 1]
        for group in json_files.group_single_record_files(unique_files, self._collector.overrides):
            self._add_tables([json_files.read_table(group)])
            for file in group:
                del variants_by_stem[file_set.claim_file(file).directory, file.stem]
        variant_lists = [sorted(variants, key=_rank_variant) for variants in variants_by_stem.values()]
        with file_set.claim_files([preferred for preferred, *_ in variant_lists]) as preferred_files:
            for preferred, (_, *alternatives) in zip(preferred_files, variant_lists, strict=True):
                for file in chain([preferred], map(file_set.claim_file, alternatives)):
                    if self._read_file(file):
                        break
        return len(self._collector.nonempty_parts) > initial_part_count

    def _read_file(self, file: InputFile) -> bool:
        """Read a data file, or recursively the members of an archive."""
        initial_part_count = len(self._collector.nonempty_parts)
        file = decompress_file(file, self._temp_directory)
        expansion_counter = file.get_expansion_counter()
        if formats.is_zip(file) or formats.is_archive(file):
            if self._archive_depth == _MAX_ARCHIVE_DEPTH:
                raise InputError(
                    f"{file.name}: archives are nested too deeply (over {_MAX_ARCHIVE_DEPTH} levels).",
                    hint="Extract the outer archives.",
                )
            extract_members = archives.extract_zip if formats.is_zip(file) else archives.extract_tar
            root = InputFile(file.name, file.path, file.inferred_split, expansion_counter.next_level)
            _CorpusReader(self._collector, self._archive_depth + 1).read_members(
                root, extract_members(file, self._temp_directory, expansion_counter)
            )
        else:
            tables = formats.read_tables(file, self._temp_directory, self._collector.overrides)
            self._add_tables(replace(table, expansion_counter=expansion_counter) for table in tables)
        return len(self._collector.nonempty_parts) > initial_part_count

    def _add_tables(self, tables: Iterable[Table]) -> bool:
        initial_part_count = len(self._collector.nonempty_parts)
        for table in tables:
            self._collector.add_table(table)
        return len(self._collector.nonempty_parts) > initial_part_count


def _select_data_files(files: list[InputFile]) -> list[InputFile]:
    """Return the record files and archives in `files`, except an archive such as test.zip next to test/."""
    # The placeholder "_" makes `parents` include the directory itself.
    directories = {
        ancestor.as_posix()
        for directory in {file.directory for file in files}
        for ancestor in Path(directory, "_").parents
    }
    return [
        file
        for file in files
        if file.suffix in formats.SUFFIXES
        and file.stem.lower() not in _IGNORED_STEMS
        and not corenlp.is_reference_file(file)
        and not (formats.is_archive(file) and Path(file.directory, file.stem).as_posix() in directories)
    ]


def _rank_variant(file: InputFile) -> tuple[int, int]:
    """Return a sort key that prefers the fastest format, then the uncompressed file (the shorter name)."""
    return (*formats.SUFFIXES, file.suffix).index(file.suffix), len(file.name)
