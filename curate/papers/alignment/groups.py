"""Groups of corresponding sentences, and their output order."""

from collections.abc import Iterator
from typing import NamedTuple


class SentenceGroup(NamedTuple):
    """Corresponding ranges of sentence indexes. One range is empty for an insertion or a deletion."""

    old: range
    new: range
    is_moved: bool = False


def add_unlinked_sentences(
    links: list[SentenceGroup], old_count: int, new_count: int
) -> Iterator[SentenceGroup]:
    """Yield `links`, and a deletion or an insertion for every other sentence.

    `old_count` and `new_count` are the sentence counts. `links` and the output are in the order of the new
    version, with each deletion at its position in the old version.
    """
    linked_old_indexes = {old_index for link in links for old_index in link.old}
    moves_by_new_start = {link.new.start: link for link in links if link.is_moved}
    sentinel = SentenceGroup(range(old_count, old_count), range(new_count, new_count))
    old_position = new_position = 0
    for link in [*(link for link in links if not link.is_moved), sentinel]:
        yield from (
            SentenceGroup(range(old_index, old_index + 1), range(0))
            for old_index in range(old_position, link.old.start)
            if old_index not in linked_old_indexes
        )
        while new_position < link.new.start:
            group = moves_by_new_start.get(new_position) or SentenceGroup(
                range(0), range(new_position, new_position + 1)
            )
            yield group
            new_position = group.new.stop
        if link is not sentinel:
            yield link
        old_position, new_position = link.old.stop, link.new.stop
