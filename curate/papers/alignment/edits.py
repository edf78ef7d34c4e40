"""Prediction of the word-level edits between linked sentences, and of each edit's intention."""

from collections.abc import Sequence
from typing import NamedTuple

from curate.papers.alignment.intentions import INTENTIONS, compute_intention_features
from curate.papers.alignment.models import Models
from curate.papers.alignment.rows import Edit, SpanPair
from curate.papers.alignment.segmentation import (
    Candidate,
    compute_segmentation_features,
    generate_candidates,
    select_changes,
)
from curate.papers.alignment.tokens import TokenSequence
from curate.papers.alignment.word_diff import Change, find_hunks, refine_hunks
from curate.papers.alignment.word_moves import extract_moves


class SentenceDiff(NamedTuple):
    """The word diff of one sentence group, with the candidate segmentations of its hunks."""

    old: TokenSequence
    new: TokenSequence
    hunks: list[Change]
    moves: list[Change]
    candidates: list[Candidate]

    @classmethod
    def from_tokens(cls, old: TokenSequence, new: TokenSequence, is_converted: bool) -> SentenceDiff:
        hunks = refine_hunks(old, new, find_hunks(old.keys, new.keys), is_converted)
        hunks, moves = extract_moves(old, new, hunks)
        # An edit that overlapped a move would report the moved words twice.
        candidates = [
            candidate
            for candidate in generate_candidates(hunks)
            if not any(change.overlaps(move) for move in moves for change in candidate.changes)
        ]
        return cls(old, new, hunks, moves, candidates)

    def compute_features(self) -> list[list[float]]:
        return list(compute_segmentation_features(self.old, self.new, self.hunks, self.candidates))

    def get_spans(self, change: Change) -> SpanPair:
        """Return the character offsets and the text of both sides of `change`."""
        return {
            "old": list(self.old.get_character_span(change.old_slice)),
            "new": list(self.new.get_character_span(change.new_slice)),
            "old_text": self.old.get_text(change.old_slice),
            "new_text": self.new.get_text(change.new_slice),
        }


def predict_edits(diffs: Sequence[SentenceDiff], models: Models) -> list[tuple[list[Edit], list[SpanPair]]]:
    """Return (edits, reorderings) for each of `diffs`. Inference is batched across them for speed."""
    segmentation_features = [features for diff in diffs for features in diff.compute_features()]
    edit_probabilities = iter(models.segmentation.predict_probabilities(segmentation_features))
    changes_by_diff = [select_changes(diff.candidates, edit_probabilities) for diff in diffs]
    intention_features = [
        compute_intention_features(diff.old, diff.new, change)
        for diff, changes in zip(diffs, changes_by_diff, strict=True)
        for change in changes
    ]
    intention_probabilities = iter(models.intentions.predict_probabilities(intention_features).tolist())
    return [
        (
            [_make_edit(diff.get_spans(change), next(intention_probabilities)) for change in changes],
            [diff.get_spans(move) for move in diff.moves],
        )
        for diff, changes in zip(diffs, changes_by_diff, strict=True)
    ]


def make_sentence_edit(old_text: str, new_text: str) -> Edit:
    """Return the edit for an inserted or deleted sentence. Its intention is "content" by rule."""
    spans: SpanPair = {
        "old": [0, len(old_text)],
        "new": [0, len(new_text)],
        "old_text": old_text,
        "new_text": new_text,
    }
    return _make_edit(spans, None)


def _make_edit(spans: SpanPair, probabilities: list[float] | None) -> Edit:
    """Return the edit at `spans`. `probabilities` has one value for each of `INTENTIONS`."""
    return {
        "type": "substitution"
        if spans["old_text"] and spans["new_text"]
        else "insertion"
        if spans["new_text"]
        else "deletion",
        **spans,
        "intention": INTENTIONS[probabilities.index(max(probabilities))] if probabilities else "content",
        "intention_source": "predicted",
        "confidence": round(max(probabilities), 2) if probabilities else None,
    }
