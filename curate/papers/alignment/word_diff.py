"""A token-level diff from the longest common subsequence. A hunk is a run of tokens outside of it."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from curate.papers.alignment.chains import find_common_subsequence
from curate.papers.alignment.noise import is_noise
from curate.papers.alignment.tokens import TokenSequence


class Change(NamedTuple):
    """The old tokens `old_start:old_end` are replaced by the new tokens `new_start:new_end`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int

    @property
    def old_slice(self) -> slice:
        return slice(self.old_start, self.old_end)

    @property
    def new_slice(self) -> slice:
        return slice(self.new_start, self.new_end)

    @property
    def removed_count(self) -> int:
        return self.old_end - self.old_start

    @property
    def added_count(self) -> int:
        return self.new_end - self.new_start

    def merge(self, later_change: Change) -> Change:
        """Return the change from the start of this change to the end of `later_change`."""
        return Change(self.old_start, later_change.old_end, self.new_start, later_change.new_end)

    def overlaps(self, change: Change) -> bool:
        """Return whether this change and `change` share an old or a new token."""
        if max(self.old_start, change.old_start) < min(self.old_end, change.old_end):
            return True
        return max(self.new_start, change.new_start) < min(self.new_end, change.new_end)

    def shift(self, offset: int) -> Change:
        return Change(*(index + offset for index in self))


def find_hunks(old: list[str], new: list[str]) -> list[Change]:
    """Return the hunks in which the token lists `old` and `new` differ.

    An insertion or deletion is shifted to merge with a neighbouring hunk where that gives an equivalent diff.
    Finally, each is shifted as far right as possible.
    """
    hunks: list[Change] = []
    for hunk in _iter_unmatched_runs(old, new):
        while hunks:
            distance = hunk.old_start - hunks[-1].old_end
            if _compute_max_shift(hunk, old, new, -1, distance) == distance:
                hunk = hunks.pop().merge(hunk.shift(-distance))
            elif _compute_max_shift(hunks[-1], old, new, 1, distance) == distance:
                hunk = hunks.pop().shift(distance).merge(hunk)
            else:
                break
        hunks.append(hunk)
    next_starts = [*(hunk.old_start for hunk in hunks[1:]), len(old)]
    return [
        hunk.shift(_compute_max_shift(hunk, old, new, 1, next_start - hunk.old_end))
        for hunk, next_start in zip(hunks, next_starts, strict=False)
    ]


def _iter_unmatched_runs(old: list[str], new: list[str]) -> Iterator[Change]:
    old_start = new_start = 0
    for old_end, new_end in [*find_common_subsequence(old, new), (len(old), len(new))]:
        if (old_start, new_start) != (old_end, new_end):
            yield Change(old_start, old_end, new_start, new_end)
        old_start, new_start = old_end + 1, new_end + 1


def _compute_max_shift(hunk: Change, old: list[str], new: list[str], direction: int, limit: int) -> int:
    """Return by how many tokens, up to `limit`, `hunk` can be shifted with an equivalent diff.

    `direction` is 1 for right and -1 for left. A substitution cannot be shifted.
    """
    if hunk.removed_count and hunk.added_count:
        return 0
    tokens, token_slice = (old, hunk.old_slice) if hunk.removed_count else (new, hunk.new_slice)
    offsets = range(limit) if direction > 0 else range(-1, -1 - limit, -1)
    return next(
        (
            distance
            for distance, offset in enumerate(offsets)
            if tokens[token_slice.start + offset] != tokens[token_slice.stop + offset]
        ),
        limit,
    )


def refine_hunks(
    old: TokenSequence, new: TokenSequence, hunks: list[Change], is_converted: bool
) -> list[Change]:
    """Drop the `hunks` that are noise, and add hunks for matched tokens whose case or hyphenation changed."""
    refined_hunks: list[Change] = []
    old_start = new_start = 0
    for hunk in [*hunks, Change(len(old.keys), len(old.keys), len(new.keys), len(new.keys))]:
        form_changes = [
            Change(old_index, old_index + 1, new_index, new_index + 1)
            for old_index, new_index in zip(range(old_start, hunk.old_start), count(new_start))
            if old.forms[old_index] != new.forms[new_index]
            and not _is_sentence_case_change(old, new, old_index, new_index)
        ]
        for change in [*form_changes, hunk]:
            if is_noise(old.get_text(change.old_slice), new.get_text(change.new_slice), is_converted):
                continue
            is_adjacent = refined_hunks and refined_hunks[-1].old_end == change.old_start
            refined_hunks.append(refined_hunks.pop().merge(change) if is_adjacent else change)
        old_start, new_start = hunk.old_end, hunk.new_end
    return refined_hunks


def _is_sentence_case_change(old: TokenSequence, new: TokenSequence, old_index: int, new_index: int) -> bool:
    """Return whether only the first letter differs, in a token that starts a sentence on just one side.

    Such a change of case is a consequence of another edit.
    """
    old_form, new_form = old.forms[old_index], new.forms[new_index]
    has_changed_position = (old_index in old.sentence_starts) != (new_index in new.sentence_starts)
    return has_changed_position and old_form[1:] == new_form[1:]
