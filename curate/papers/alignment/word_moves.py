"""Detection of words that moved within a sentence, which a diff reports as a deletion and an insertion."""

from itertools import permutations

from curate.papers.alignment.tokens import TokenClass, TokenSequence
from curate.papers.alignment.word_diff import Change

# A sentence with more hunks was rewritten, so equal words in different hunks are coincidental.
_MAX_HUNKS = 12
_MAX_HUNK_TOKENS = 200


def extract_moves(
    old: TokenSequence, new: TokenSequence, hunks: list[Change]
) -> tuple[list[Change], list[Change]]:
    """Return `hunks` without the moved tokens, and the moves.

    A move is a run of tokens that is removed at the start or end of one hunk and added at that of another.
    """
    hunks, moves = list(hunks), []
    for source_index, target_index in permutations(range(len(hunks) if len(hunks) <= _MAX_HUNKS else 0), 2):
        source, target = hunks[source_index], hunks[target_index]
        if move := _find_move(old, new, source, target):
            moves.append(move)
            is_prefix = move.old_start == source.old_start
            hunks[source_index] = (
                source._replace(old_start=move.old_end)
                if is_prefix
                else source._replace(old_end=move.old_start)
            )
            is_prefix = move.new_start == target.new_start
            hunks[target_index] = (
                target._replace(new_start=move.new_end)
                if is_prefix
                else target._replace(new_end=move.new_start)
            )
    return [hunk for hunk in hunks if hunk.removed_count or hunk.added_count], sorted(moves)


def _find_move(old: TokenSequence, new: TokenSequence, source: Change, target: Change) -> Change | None:
    """Return the longest move from the hunk `source` to the hunk `target`, or None."""
    if max(source.removed_count, target.added_count) > _MAX_HUNK_TOKENS:
        return None
    for length in range(min(source.removed_count, target.added_count), 0, -1):
        for old_start in (source.old_start, source.old_end - length):
            for new_start in (target.new_start, target.new_end - length):
                move = Change(old_start, old_start + length, new_start, new_start + length)
                if (
                    old.keys[old_start] != new.keys[new_start]
                    or old.keys[move.old_slice] != new.keys[move.new_slice]
                ):
                    continue
                covers_both_hunks = length == source.removed_count == target.added_count and not (
                    source.added_count or target.removed_count
                )
                is_phrase = length > 1 and max(old.classes[move.old_slice]) >= TokenClass.ABBREVIATION
                # Articles, prepositions and punctuation are excluded, because they recur coincidentally.
                covers_either_side = (
                    length in (source.removed_count, target.added_count)
                    and old.classes[old_start] >= TokenClass.AUXILIARY
                )
                if covers_both_hunks or is_phrase or covers_either_side:
                    return move
    return None
