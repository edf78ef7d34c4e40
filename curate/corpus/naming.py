"""Short, unique display names for input corpora."""

import os
from pathlib import Path

from curate.corpus import Inputs
from curate.readers import CorpusInput, parse_split_name
from harvest.common.sequences import ensure_list

_EXTENSIONS = {
    ".jsonl",
    ".json",
    ".ndjson",
    ".csv",
    ".tsv",
    ".xlsx",
    ".parquet",
    ".zip",
    ".tar",
    ".tgz",
    ".gz",
    ".zst",
    ".bz2",
    ".xz",
}


def assign_corpus_names(corpora: Inputs) -> dict[str, CorpusInput]:
    """Map a short unique name to each distinct input."""
    inputs = {get_corpus_identity(corpus): corpus for corpus in ensure_list(corpora)}
    return dict(zip(compute_short_names(list(inputs)), inputs.values(), strict=True)) if inputs else {}


def get_corpus_identity(corpus: CorpusInput) -> Path | int:
    """Return the normalised absolute path of `corpus`, or the `id` of a DataFrame."""
    if not isinstance(corpus, str | os.PathLike):
        return id(corpus)
    return Path(os.path.normpath(Path(corpus).expanduser().absolute()))


def compute_short_names(identities: list[Path | int]) -> list[str]:
    """Return the shortest path suffixes, without file extensions, that distinguish all `identities`.

    The name of a file that is named after a split, or "all", also includes its directory.
    """

    def split_components(identity: Path | int, position: int) -> list[str]:
        if isinstance(identity, int):
            return [f"DataFrame {position}"]
        name = Path(identity.name)
        while name.suffix.lower() in _EXTENSIONS:
            name = Path(name.stem)
        return [*identity.parts[1:-1], str(name)]

    def join_suffix(components: list[str], depth: int) -> str:
        needs_directory = components[-1] == "all" or bool(parse_split_name(components[-1]))
        return "/".join(components[-max(depth, 1 + needs_directory) :])

    paths = [split_components(identity, position) for position, identity in enumerate(identities, 1)]
    for depth in range(1, max(map(len, paths)) + 1):
        names = [join_suffix(components, depth) for components in paths]
        if len(set(names)) == len(names):
            return names
    return list(map(str, identities))
