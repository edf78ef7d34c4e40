"""The input of a build or refresh, and the function that fetches it from a recipe's sources."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import msgspec

import harvest
from curate.corpus import Corpus, load_corpus
from curate.corpus.corpus import SPLITS, UNPUBLISHED
from curate.corpus.record_formats import CANONICAL_FIELDS
from curate.pipeline.ledger import Removal
from curate.readers import Part


@dataclass
class BuildInput:
    corpus: Corpus
    # The inputs that produced no record, such as URLs that could not be fetched.
    failures: list[Removal] = field(default_factory=list)
    # (route, capture time) by record id.
    captures: dict[str, tuple[str, str]] = field(default_factory=dict)


def fetch_sources(
    sources: Sequence[harvest.Source],
    data_directory: Path,
    temp_directory: Path,
    columns: Sequence[str],
    *,
    limit: int | None,
    refresh: bool,
) -> BuildInput:
    """Fetch the documents of `sources` that the raw store lacks, and load all their records as a corpus.

    `limit` is divided evenly among the sources. `refresh` is passed to `harvest.fetch`.
    """
    source_limits: list[tuple[harvest.Source, int | None]] = []
    # Later sources are usually smaller. They are fetched first, so that earlier ones get the unused limit.
    for index, source in enumerate(sources if limit is None else reversed(sources)):
        source_limit = None if limit is None else -(-limit // (len(sources) - index))  # Ceiling division.
        if source_limit != 0:
            selected_count = harvest.fetch(
                source, data_directory, limit=source_limit, refresh=refresh
            ).selected
            source_limits.append((source, source_limit))
            limit = None if limit is None else limit - selected_count
    outcomes = chain(
        *(
            harvest.outcomes(source, data_directory, limit=source_limit)
            for source, source_limit in source_limits
        ),
        harvest.unclaimed(sources),
    )
    paths = {split: temp_directory / f"harvested-{split}.jsonl" for split in (None, *SPLITS)}
    failures, captures = [], {}
    with ExitStack() as stack:
        files = {split: stack.enter_context(path.open("wb")) for split, path in paths.items()}
        for outcome in outcomes:
            if isinstance(outcome, harvest.FailedInput):
                evidence = {"url": outcome.url} | outcome.evidence
                failures.append(Removal(outcome.id, outcome.step, outcome.reason, outcome.source, evidence))
                continue
            files[outcome.split].write(msgspec.json.encode(outcome.record) + b"\n")
            if outcome.captured:
                # Only an archive's timestamp is reproducible. For other routes, keep only YYYYMMDD.
                capture_time = outcome.captured if outcome.route == "wayback" else outcome.captured[:8]
                captures[outcome.record["id"]] = outcome.route or "", capture_time
    parts = [Part("the raw store", path, "harvest", split, CANONICAL_FIELDS) for split, path in paths.items()]
    corpus = load_corpus(parts, columns=columns, skip_invalid=True)
    split_indices = corpus.get_file_splits()
    corpus.set_published_splits(split_indices, has_fixed_split=split_indices != UNPUBLISHED)
    return BuildInput(corpus, failures, captures)
