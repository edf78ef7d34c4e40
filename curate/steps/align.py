"""The `align` step: cached sentence and paragraph alignment of consecutive versions of a paper."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from curate.common.executor import parallel_map_python
from curate.corpus import Corpus
from curate.corpus.actions import Finding, Update
from curate.papers.tei import Paper
from curate.steps.base import Step
from curate.steps.pdf import get_object_list
from harvest.common.cache import CacheEntry, compute_code_version, open_cache
from harvest.common.errors import InputError
from harvest.common.progress import track_progress
from harvest.common.records import Record
lazy from curate.papers.pairs import align_paper_pair

_PAPERS_PACKAGE_DIRECTORY = Path(__file__).parents[1] / "papers"
_RECORDS_PER_TASK = 4

# A row, the (id, paper) of each of its versions, and the cache entry of each pair of consecutive versions.
type _AlignmentTask = tuple[int, list[tuple[Any, Paper]], list[CacheEntry]]


class Align(Step, frozen=True):
    """Align each version of a paper with the next, and set `pairs` (sentences) and `paragraph_pairs`."""

    # A published record that exceeds the size limit with its pairs must not be released without them.
    evicts_published = True

    # False by default, because most sentences are unchanged and `versions` already contains them.
    keep_unchanged: bool = False
    language: str = "en"

    def decide(self, corpus: Corpus) -> Iterator[Update | Finding]:
        code_paths = [
            _PAPERS_PACKAGE_DIRECTORY / "pairs.py",
            *(path for path in (_PAPERS_PACKAGE_DIRECTORY / "alignment").iterdir() if path.is_file()),
        ]
        code_version = compute_code_version(code_paths, ["sentencex", "rapidfuzz"])
        operation_counts = Counter[str]()

        def iter_tasks() -> Iterator[_AlignmentTask]:
            for row, record in enumerate(corpus.records()):
                versions = parse_versions(record)
                pairs = pairwise(paper for _, paper in versions)
                yield row, versions, [cache.find_entry((*pair, self.language)) for pair in pairs]

        # SQLite is not safe on shared storage, so only this process opens the cache.
        with (
            open_cache(corpus.workspace, "alignments", code_version) as cache,
            track_progress("Aligning", len(corpus)) as progress,
        ):
            for update, record_counts, new_entries in parallel_map_python(
                self._align_versions, iter_tasks(), items_per_task=_RECORDS_PER_TASK
            ):
                cache.add(new_entries)
                cache.save()
                operation_counts.update(record_counts)
                yield update
                progress.advance()
        yield Finding({"sentence_groups": dict(sorted(operation_counts.items()))})

    def _align_versions(self, task: _AlignmentTask) -> tuple[Update, Counter[str], list[CacheEntry]]:
        """Return one record's update, its sentence group count by operation, and the new cache entries."""
        row, versions, entries = task
        tables: dict[str, list[Any]] = {"pairs": [], "paragraph_pairs": []}
        operation_counts, new_entries = Counter[str](), []
        for ((old_id, old_paper), (new_id, new_paper)), entry in zip(
            pairwise(versions), entries, strict=True
        ):
            alignment, computed_entries = entry.get_or_compute(
                partial(align_paper_pair, old_paper, new_paper, self.language)
            )
            new_entries += computed_entries
            operation_counts.update(pair["operation"] for pair in alignment["pairs"])
            version_ids = {"id_version_1": old_id, "id_version_2": new_id}
            for table_name, pairs in tables.items():
                pairs += [version_ids | pair for pair in alignment[table_name] if self._should_keep(pair)]
        # Encoded in the worker, so that the parent process only copies bytes.
        fields = {table_name: msgspec.Raw(msgspec.json.encode(pairs)) for table_name, pairs in tables.items()}
        references = [version_id for version_id, _ in reversed(versions)]
        return Update(row, {"references": references, **fields}), operation_counts, new_entries

    def _should_keep(self, pair: dict[str, Any]) -> bool:
        return bool(self.keep_unchanged or pair["operation"] != "unchanged" or pair["moved"])


def parse_versions(record: Record) -> list[tuple[Any, Paper]]:
    """Return the (id, paper) of each object in the `versions` of `record`, as written by the `pdf` step."""
    try:
        return [
            (version.get("id"), msgspec.convert(version, Paper))
            for version in get_object_list(record, "versions")
        ]
    except msgspec.ValidationError as error:
        raise InputError(
            f"Record {record['id']}: an item of `versions` has no converted text: {error}.",
            'Add the step `pdf`, with within = "versions", before this step.',
        ) from None
