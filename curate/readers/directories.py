"""Directory traversal, and the conversion of directory or archive members to sorted `InputFile` objects."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from curate.readers.archives import Member
from curate.readers.input_files import InputFile
from curate.readers.splits import infer_split


def iter_directory_members(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Member]:
    """Yield the members of `directory` recursively, without descending into hidden directories.

    Symbolic links are followed, because download caches consist of them. `ancestors` are the resolved
    directories that are being traversed, and are used to detect cycles.
    """
    ancestors = (*ancestors, directory.resolve())
    with os.scandir(directory) as entry_iterator:
        entries = list(entry_iterator)
    for entry in entries:
        path = directory / entry.name
        if entry.is_file(follow_symlinks=False):
            yield entry.name, path
        elif not path.is_dir():
            # A broken link is kept, so that reading it raises an error.
            yield path.name, path if path.is_file() or not path.exists() else None
        elif _is_hidden(path.name) or path.resolve() in ancestors:
            yield path.name, None
        else:
            yield from (
                (f"{path.name}/{member_name}", member_path)
                for member_name, member_path in iter_directory_members(path, ancestors)
            )


def list_input_files(root: InputFile, members: Iterable[Member]) -> tuple[list[InputFile], list[str]]:
    """Return the `members` of `root` that may contain documents, and the names of the remaining members.

    Both lists are in natural sort order. A file has the split of its nearest directory that denotes one.
    """
    files, ignored_names = [], []
    for member_name, path in sorted(members, key=lambda member: _to_natural_sort_key(member[0])):
        segments = [
            segment for segment in member_name.replace("\\", "/").split("/") if segment not in ("", ".")
        ]
        name = "/".join(segments if root.name == "." else [root.name, *segments])
        if path is None or any(map(_is_hidden, segments)):
            ignored_names.append(name)
        else:
            split = next(filter(None, map(infer_split, reversed(segments[:-1]))), root.directory_split)
            files.append(InputFile(name, path, split, root.shared_expansion_counter))
    return files, ignored_names


def _is_hidden(name: str) -> bool:
    """Return whether `name` is a dotfile, "..", an Excel lock file ("~$") or a system directory."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__")


def _to_natural_sort_key(name: str) -> tuple[str, str]:
    """Return a key that compares numbers by value, so that "train-2" precedes "train-10"."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), name), name
