"""The sentence alignment pipeline: link the sentences, then predict the edits within each group."""

from threadpoolctl import ThreadpoolController

from curate.papers.alignment.edits import SentenceDiff, make_sentence_edit, predict_edits
from curate.papers.alignment.groups import SentenceGroup
from curate.papers.alignment.linker import SentenceLinker
from curate.papers.alignment.models import load_bundled_models
from curate.papers.alignment.noise import is_noise
from curate.papers.alignment.rows import SentenceRow, classify_operation
from curate.papers.alignment.text import Version
from curate.papers.alignment.tokens import TokenSequence

_ROWS_PER_BATCH = 200
_THREAD_POOL_CONTROLLER = ThreadpoolController()


def align_paragraphs(
    old: list[str], new: list[str], language: str = "en", *, converted: bool = True
) -> list[SentenceRow]:
    """Align the paragraph lists `old` and `new`, and return a row for each group of sentences.

    `language` selects the sentence segmenter. Text that was `converted` from PDF has unreliable hyphens and
    spaces, so differences in those are not reported as edits.
    """
    return align_versions(
        Version.from_paragraphs(old, language), Version.from_paragraphs(new, language), converted
    )


def align_versions(old: Version, new: Version, is_converted: bool) -> list[SentenceRow]:
    """Return the rows of `align_paragraphs` for versions that are already split into sentences."""
    # The matrices are small, so additional BLAS threads would only busy-wait and double the CPU time.
    with _THREAD_POOL_CONTROLLER.limit(limits=1, user_api="blas"):
        return _compute_rows(old, new, is_converted)


def _compute_rows(old: Version, new: Version, is_converted: bool) -> list[SentenceRow]:
    models = load_bundled_models()
    rows = [_build_row(group, old, new) for group in SentenceLinker(old, new).find_groups(models.links)]
    differing_rows = [
        row
        for row in rows
        if row["old"] and row["new"] and row["old_text"] != row["new_text"]
        if not (is_converted and is_noise(row["old_text"], row["new_text"], is_converted))
    ]
    for start in range(0, len(differing_rows), _ROWS_PER_BATCH):
        batch = differing_rows[start : start + _ROWS_PER_BATCH]
        diffs = [
            SentenceDiff.from_tokens(
                _tokenize_sentences(old, row["old"]), _tokenize_sentences(new, row["new"]), is_converted
            )
            for row in batch
        ]
        for row, (edits, reorderings) in zip(batch, predict_edits(diffs, models), strict=True):
            row["edits"], row["reorderings"] = edits, reorderings
            row["operation"] = classify_operation(
                len(row["old"]), len(row["new"]), bool(edits or reorderings)
            )
    return rows


def _tokenize_sentences(version: Version, sentence_indexes: list[int]) -> TokenSequence:
    return TokenSequence.from_sentences([version.sentences[index] for index in sentence_indexes])


def _build_row(group: SentenceGroup, old: Version, new: Version) -> SentenceRow:
    """Return the row of `group`. A group with both sides is "unchanged" until its edits are predicted."""
    old_text = " ".join(old.sentences[index] for index in group.old)
    new_text = " ".join(new.sentences[index] for index in group.new)
    return {
        "old": list(group.old),
        "new": list(group.new),
        "operation": classify_operation(len(group.old), len(group.new), is_changed=False),
        "moved": group.is_moved,
        "old_text": old_text,
        "new_text": new_text,
        "old_paragraphs": [old.paragraph_indexes[index] for index in group.old],
        "new_paragraphs": [new.paragraph_indexes[index] for index in group.new],
        "edits": [] if group.old and group.new else [make_sentence_edit(old_text, new_text)],
        "reorderings": [],
    }
