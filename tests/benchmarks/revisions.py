"""Loaders for the aligner's training and evaluation data: ArgRewrite, arXivEdits and F1000RD."""

import gzip
import json
import re
from typing import NamedTuple

from curate.papers.alignment.text import Version
from curate.papers.alignment.tokens import TokenSequence
from curate.papers.alignment.word_diff import Change
from tests.shared import SHARED_DIRECTORY

REVISIONS_DIRECTORY = SHARED_DIRECTORY / "revisions"
# Maps the prefix of an arXivEdits label to the aligner's intention.
INTENTION_BY_LABEL = {"Content": "content", "Lang": "language", "Improve": "grammar_typo", "Format": "format"}


class DraftPair(NamedTuple):
    """Two drafts of an essay, with their (old, new) sentence index `links`. `group_id` is the writer."""

    old: Version
    new: Version
    links: set
    group_id: str


class SentencePair(NamedTuple):
    """Two versions of a sentence, with alternative `annotations` of the edits. `group_id` is the paper.

    The first annotation maps each edit to its intention, and the others map it to None. An edit is a pair of
    character spans, with None for an empty side.
    """

    old: str
    new: str
    annotations: list
    group_id: str


def read_dataset(name):
    if not REVISIONS_DIRECTORY.exists():
        raise SystemExit(f"The directory of labelled revisions, {REVISIONS_DIRECTORY}, does not exist.")
    with gzip.open(REVISIONS_DIRECTORY / f"{name}.gz", "rt", encoding="utf-8") as stream:
        return list(map(json.loads, stream)) if name.endswith(".jsonl") else json.load(stream)


def load_draft_pairs(split):
    return [
        DraftPair(
            Version(row["old"], row["old_paragraph"]),
            Version(row["new"], row["new_paragraph"]),
            set(map(tuple, row["links"])),
            row["id"].split("-")[0],
        )
        for row in read_dataset(f"argrewrite-align-{split}.jsonl")
    ]


def load_sentence_pairs(split):
    pairs = []
    for row in read_dataset(f"arxivedits-edits-{split}.json").values():
        annotations = [
            {
                (_to_character_span(row, edit, 1), _to_character_span(row, edit, 2)): INTENTION_BY_LABEL.get(
                    str(edit["intention"]).split("-")[0]
                )
                for edit in row[f"edits-combination-{number}"].values()
            }
            for number in range(3)
            if number == 0 or row[f"edits-combination-{number}"]
        ]
        pairs.append(SentencePair(row["sentence-1"], row["sentence-2"], annotations, row["arxiv-id"]))
    return pairs


def load_paper_pairs(split):
    """Return the old and the new paragraphs of each paper in `split`."""
    return [
        [[block["text"] for block in row[side]] for side in ("old", "new")]
        for row in read_dataset(f"f1000rd-versions-{split}.jsonl")
    ]


def to_span_key(edit):
    """Convert the aligner's `edit` to the key format of `SentencePair.annotations`."""
    return tuple(tuple(edit[side]) if edit[f"{side}_text"] else None for side in ("old", "new"))


def iter_labelled_changes(pair):
    """Yield (old tokens, new tokens, change, intention) for each edit in the first annotation of `pair`."""
    old, new = TokenSequence.from_sentences([pair.old]), TokenSequence.from_sentences([pair.new])
    for (old_span, new_span), intention in pair.annotations[0].items():
        yield old, new, Change(*_to_token_range(old, old_span), *_to_token_range(new, new_span)), intention


def _to_character_span(row, edit, side):
    """Convert the indexes of space-separated tokens on `side` (1 or 2) of `edit` to character offsets."""
    if not (token_range := edit[f"sentence-{side}-token-indices"]):
        return None
    token_spans = [match.span() for match in re.finditer(r"\S+", row[f"sentence-{side}"])]
    return token_spans[token_range[0]][0], token_spans[token_range[1] - 1][1]


def _to_token_range(tokens, span):
    """Return the (start, end) indexes of the `tokens` that overlap the character `span`."""
    if span is None:
        return 0, 0
    indexes = [index for index, (start, end) in enumerate(tokens.spans) if end > span[0] and start < span[1]]
    return indexes[0], indexes[-1] + 1
