"""Segmentation of the hunks of a word diff into edits.

A diff splits a rewritten phrase at every unchanged "the", and merges unrelated adjacent changes. This module
generates candidate segmentations and their features. A model scores each candidate edit, and dynamic
programming selects the candidates that cover all hunks with the highest total score.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import permutations
from typing import NamedTuple

from rapidfuzz.fuzz import ratio

from curate.papers.alignment.tokens import TokenClass, TokenSequence
from curate.papers.alignment.word_diff import Change

_MAX_MERGED_HUNKS = 5
# The number of unchanged tokens between two hunks that are merged.
_MAX_BRIDGED_TOKENS = 3
_MAX_PHRASE_TOKENS = 60
_STEM_LENGTH = 4
# A text with more hunks is not a sentence, so each of its hunks becomes one edit.
_MAX_HUNKS = 100
# An edit increases the expected F1 score if its probability exceeds about half of that score.
_BREAK_EVEN_PROBABILITY = 0.35


class Strategy(IntEnum):
    """How a candidate divides its hunks into edits. The values are inputs of the fitted model."""

    SINGLE_EDIT = 0
    # A deletion of all old tokens, then an insertion of all new tokens.
    DELETE_THEN_INSERT = 1
    # A substitution of the first (last) old token by the first (last) new token, and the remainder.
    SUBSTITUTE_FIRST = 2
    SUBSTITUTE_LAST = 3
    # An insertion or deletion of the first (last) token of one side, and the remainder.
    DETACH_FIRST = 4
    DETACH_LAST = 5
    # One substitution, formed from a deletion hunk and a neighbouring insertion hunk.
    DISPLACED = 6


class Candidate(NamedTuple):
    """A segmentation of the hunks with indexes `first_hunk` to `last_hunk`, inclusive, into `changes`."""

    first_hunk: int
    last_hunk: int
    strategy: Strategy
    changes: tuple[Change, ...]


def generate_candidates(hunks: list[Change]) -> Iterator[Candidate]:
    """Yield the candidate segmentations of consecutive `hunks`, in ascending order of `last_hunk`."""
    if len(hunks) > _MAX_HUNKS:
        yield from (
            Candidate(index, index, Strategy.SINGLE_EDIT, (hunk,)) for index, hunk in enumerate(hunks)
        )
        return
    for last, hunk in enumerate(hunks):
        for source, target in permutations(hunks[last - 1 : last + 1] if last else [], 2):
            if not (source.added_count or target.removed_count):
                substitution = Change(source.old_start, source.old_end, target.new_start, target.new_end)
                yield Candidate(last - 1, last, Strategy.DISPLACED, (substitution,))
        for first in range(last, max(last - _MAX_MERGED_HUNKS, -1), -1):
            merged = hunks[first].merge(hunk)
            old_start, old_end, new_start, new_end = merged
            is_too_long = max(merged.removed_count, merged.added_count) > _MAX_PHRASE_TOKENS
            if first < last and (
                is_too_long or hunks[first + 1].old_start - hunks[first].old_end > _MAX_BRIDGED_TOKENS
            ):
                break
            yield Candidate(first, last, Strategy.SINGLE_EDIT, (merged,))
            if is_too_long or not (merged.removed_count and merged.added_count):
                continue
            # Each split is (strategy, old token index, new token index).
            splits = (
                [(Strategy.DELETE_THEN_INSERT, old_end, new_start)]
                if merged.removed_count + merged.added_count > 2
                else []
            )
            if splits and first == last:
                splits += [
                    (Strategy.SUBSTITUTE_FIRST, old_start + 1, new_start + 1),
                    (Strategy.SUBSTITUTE_LAST, old_end - 1, new_end - 1),
                ]
            if first == last and merged.added_count > 1:
                splits += [
                    (Strategy.DETACH_FIRST, old_start, new_start + 1),
                    (Strategy.DETACH_LAST, old_end, new_end - 1),
                ]
            if first == last and merged.removed_count > 1:
                splits += [
                    (Strategy.DETACH_FIRST, old_start + 1, new_start),
                    (Strategy.DETACH_LAST, old_end - 1, new_end),
                ]
            for strategy, old_split, new_split in splits:
                changes = (
                    Change(old_start, old_split, new_start, new_split),
                    Change(old_split, old_end, new_split, new_end),
                )
                yield Candidate(first, last, strategy, changes)


def compute_segmentation_features(
    old: TokenSequence, new: TokenSequence, hunks: list[Change], candidates: list[Candidate]
) -> Iterator[list[float]]:
    """Yield a feature vector for each change of each of `candidates`. The fitted model fixes their order."""
    changed_count = sum(hunk.removed_count + hunk.added_count for hunk in hunks)
    unchanged_fraction = 1 - changed_count / max(len(old.keys) + len(new.keys), 1)
    # The sentinel is read both at index -1 and one past the last token.
    old_classes, new_classes = [*old.classes, TokenClass.BOUNDARY], [*new.classes, TokenClass.BOUNDARY]
    removed_stems = {key[:_STEM_LENGTH] for hunk in hunks for key in old.keys[hunk.old_slice]}
    added_stems = {key[:_STEM_LENGTH] for hunk in hunks for key in new.keys[hunk.new_slice]}
    for first, last, strategy, changes in candidates:
        merged = hunks[first].merge(hunks[last])
        bridged_classes = [
            token_class
            for index in range(first, last)
            for token_class in old.classes[hunks[index].old_end : hunks[index + 1].old_start]
        ]
        similarities = [_compute_similarity(old, new, change) for change in changes]
        old_keys, new_keys = old.keys[merged.old_slice], new.keys[merged.new_slice]
        candidate_features: list[float] = [
            strategy,
            unchanged_fraction,
            last - first,
            len(bridged_classes),
            max(bridged_classes, default=0),
            merged.removed_count,
            merged.added_count,
            min(merged.removed_count, merged.added_count),
            abs(merged.removed_count - merged.added_count),
            _compute_similarity(old, new, merged),
            max(similarities),
            *(
                (ratio(old_keys[0], new_keys[0]), ratio(old_keys[-1], new_keys[-1]))
                if old_keys and new_keys
                else (0, 0)
            ),
            # The distances in tokens to the previous and the next hunk.
            merged.old_start - hunks[first - 1].old_end if first else 99,
            hunks[last + 1].old_start - merged.old_end if last + 1 < len(hunks) else 99,
        ]
        for change, similarity in zip(changes, similarities, strict=True):
            side_classes = old.classes[change.old_slice], new.classes[change.new_slice]
            shorter, longer = sorted(side_classes, key=len)
            context_classes, longer_slice = (
                (old_classes, change.old_slice)
                if longer is side_classes[0]
                else (new_classes, change.new_slice)
            )
            yield [
                *candidate_features,
                similarity,
                _compute_max_token_similarity(old, new, change) if strategy == Strategy.DISPLACED else -1,
                len(shorter),
                len(longer),
                context_classes[longer_slice.start - 1],
                longer[0],
                longer[-1],
                context_classes[longer_slice.stop],
                *(
                    (shorter[0], shorter[-1], max(shorter), shorter[0] == longer[0])
                    if shorter
                    else (0, 0, 0, 0)
                ),
                abs(longer.count(TokenClass.OPENING_BRACKET) - longer.count(TokenClass.CLOSING_BRACKET)),
                *_compute_stem_features(
                    _list_content_stems(old, change.old_slice),
                    _list_content_stems(new, change.new_slice),
                    removed_stems,
                    added_stems,
                ),
            ]


def select_changes(candidates: Sequence[Candidate], probabilities: Iterator[float]) -> list[Change]:
    """Return the changes of the highest-scoring sequence of `candidates` that covers every hunk once.

    One value is consumed from `probabilities` per change, in the order of `compute_segmentation_features`.
    """
    # Maps a hunk index to the (score, last candidate) of the best sequence that ends with that hunk.
    best_by_hunk: dict[int, tuple[float, Candidate | None]] = {-1: (0.0, None)}
    for candidate in candidates:
        score = best_by_hunk[candidate.first_hunk - 1][0] + sum(
            next(probabilities) - _BREAK_EVEN_PROBABILITY for _ in candidate.changes
        )
        if candidate.last_hunk not in best_by_hunk or score > best_by_hunk[candidate.last_hunk][0]:
            best_by_hunk[candidate.last_hunk] = score, candidate
    changes: list[Change] = []
    selected = best_by_hunk[max(best_by_hunk)][1]
    while selected:
        changes += reversed(selected.changes)
        selected = best_by_hunk[selected.first_hunk - 1][1]
    return changes[::-1]


def _list_content_stems(tokens: TokenSequence, token_slice: slice) -> list[str]:
    pairs = zip(tokens.keys[token_slice], tokens.classes[token_slice], strict=True)
    return [key[:_STEM_LENGTH] for key, token_class in pairs if token_class >= TokenClass.ABBREVIATION]


def _compute_stem_features(
    old_stems: list[str], new_stems: list[str], removed_stems: set[str], added_stems: set[str]
) -> list[float]:
    """Return an edit's content word counts, and how many of its stems recur in it or in another hunk.

    `old_stems` and `new_stems` are those of the edit; `removed_stems` and `added_stems` those of all hunks.
    """
    old_set, new_set = set(old_stems), set(new_stems)
    shared_count, union_size = len(old_set & new_set), len(old_set | new_set) or 1
    moved_count = len((old_set - new_set) & added_stems) + len((new_set - old_set) & removed_stems)
    return [
        *sorted((len(old_stems), len(new_stems))),
        shared_count,
        shared_count / union_size,
        moved_count / union_size,
    ]


def _compute_similarity(old: TokenSequence, new: TokenSequence, change: Change) -> float:
    """Return the character similarity, 0 to 100, of the sides of `change`; 0 if one is empty or too long."""
    if (
        not (change.removed_count and change.added_count)
        or max(change.removed_count, change.added_count) > _MAX_PHRASE_TOKENS
    ):
        return 0
    return ratio(" ".join(old.keys[change.old_slice]), " ".join(new.keys[change.new_slice]))


def _compute_max_token_similarity(old: TokenSequence, new: TokenSequence, change: Change) -> float:
    """Return the highest similarity, 0 to 100, of an old and a new token of `change`; 0 if it is long."""
    if max(change.removed_count, change.added_count) > 8:
        return 0
    return max(
        ratio(old_key, new_key)
        for old_key in old.keys[change.old_slice]
        for new_key in new.keys[change.new_slice]
    )
