"""The `resubmissions` step: connected components of papers, linked by equal titles or overlapping text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from curate.common.executor import start_job
from curate.common.files import write_json_lines
from curate.corpus import Corpus, load_corpus
from curate.corpus.actions import Finding, Update
from curate.overlap.clusters import cluster_documents, merge_clusters
from curate.overlap.thresholds import Overlap
from curate.readers import Fields, Part
from curate.steps.align import parse_versions
from curate.steps.base import Step


class Resubmissions(Step, frozen=True):
    """Group papers with equal titles or overlapping versions, and set `family` to the earliest paper's id.

    All versions are compared, because a resubmission can have a new title and abstract, and its last version
    can differ greatly from its first.
    """

    columns = ("title", "date")

    overlap: Overlap = Overlap()

    def decide(self, corpus: Corpus) -> Iterator[Update | Finding]:
        cluster_labels = np.arange(len(corpus))
        # For each version, the row of its paper.
        paper_rows: list[int] = []

        def iter_version_records() -> Iterator[dict[str, Any]]:
            for row, record in enumerate(corpus.records()):
                for _, paper in parse_versions(record):
                    paper_rows.append(row)
                    yield {"id": str(len(paper_rows)), "title": "", "abstract": "\n".join(paper.paragraphs())}

        with start_job() as temp_directory:
            versions_path = temp_directory / "versions.jsonl"
            write_json_lines(versions_path, iter_version_records())
            if paper_rows:
                part = Part("versions", versions_path, "jsonl", None, Fields("id", "title", "abstract"))
                version_labels = cluster_documents(load_corpus([part]), self.overlap).labels
                rows = np.array(paper_rows)
                merge_clusters(cluster_labels, rows, rows[version_labels])
        titled_rows = np.flatnonzero((corpus.titles.hashes != 0) & ~corpus.titles.is_generic)
        _, first_indices, title_indices = np.unique(
            corpus.titles.hashes[titled_rows], return_index=True, return_inverse=True
        )
        merge_clusters(cluster_labels, titled_rows, titled_rows[first_indices[title_indices]])
        family_ids: dict[int, str] = {}
        # "~" sorts the papers without a date last.
        for row in sorted(range(len(corpus)), key=lambda row: (corpus.dates[row] or "~", corpus.ids[row])):
            yield Update(row, {"family": family_ids.setdefault(cluster_labels[row], corpus.ids[row])})
        yield Finding({"resubmissions": len(corpus) - len(family_ids)})
