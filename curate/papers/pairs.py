"""Alignment of two versions of a paper in the published CASIMIR schema, where 1 is old and 2 is new."""

from typing import Any, Literal

from curate.papers.alignment.paragraphs import build_paragraph_rows
from curate.papers.alignment.rows import SentenceRow, SpanPair
from curate.papers.alignment.sentences import align_versions
from curate.papers.alignment.text import Version
from curate.papers.tei import Paper

_SIDE_NAMES: dict[int, Literal["old", "new"]] = {1: "old", 2: "new"}


def align_paper_pair(old: Paper, new: Paper, language: str) -> dict[str, list[dict[str, Any]]]:
    """Align `old` with `new`, and return the rows of the tables `pairs` (sentences) and `paragraph_pairs`."""
    versions = [Version.from_paragraphs(paper.paragraphs(), language) for paper in (old, new)]
    rows = align_versions(versions[0], versions[1], is_converted=True)
    section_numbers = {1: _list_section_numbers(old), 2: _list_section_numbers(new)}
    return {
        "pairs": [_format_sentence_pair(index, row, section_numbers) for index, row in enumerate(rows)],
        "paragraph_pairs": [
            {
                "paragraph-pair-index": index,
                "operation": row["operation"],
                "moved": row["moved"],
                "num_paragraphs-1": row["old"],
                "num_paragraphs-2": row["new"],
                "text-paragraph-1": row["old_text"],
                "text-paragraph-2": row["new_text"],
            }
            for index, row in enumerate(build_paragraph_rows(rows, *versions))
        ],
    }


def _list_section_numbers(paper: Paper) -> list[int]:
    """Return the section number of each paragraph of `paper`. The abstract is section 0."""
    sections = [paper.abstract, *(section.paragraphs for section in paper.sections)]
    return [number for number, paragraphs in enumerate(sections) for _ in paragraphs]


def _format_sentence_pair(
    index: int, row: SentenceRow, section_numbers: dict[int, list[int]]
) -> dict[str, Any]:
    """Return `row` in the CASIMIR schema. `section_numbers` is indexed by side (1 or 2) and paragraph."""
    pair: dict[str, Any] = {
        "sentence-pair-index": index,
        "operation": row["operation"],
        "moved": row["moved"],
    }
    for side, sentences, paragraphs, text in (
        (1, row["old"], row["old_paragraphs"], row["old_text"]),
        (2, row["new"], row["new_paragraphs"], row["new_text"]),
    ):
        pair |= {
            f"text-sentence-{side}": text,
            f"num_section-sentence-{side}": section_numbers[side][paragraphs[0]] if sentences else None,
            f"num_paragraph-sentence-{side}": paragraphs[0] if sentences else None,
            f"num_sentence-sentence-{side}": sentences[0] if sentences else None,
            f"count-sentence-{side}": len(sentences),
        }
    pair["edits-combination"] = [
        {key: edit[key] for key in ("type", "intention", "intention_source", "confidence")}
        | _format_offsets(edit)
        for edit in row["edits"]
    ]
    return pair | {"reorderings": list(map(_format_offsets, row["reorderings"]))}


def _format_offsets(spans: SpanPair) -> dict[str, Any]:
    """Return the `token-indices` fields. As in the published corpus, they contain character offsets."""
    return {f"sentence-{side}-token-indices": spans[key] for side, key in _SIDE_NAMES.items()}
