"""Sentence links, edits and noise filtering of `align_paragraphs`."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curate.papers.alignment import align_paragraphs
from tests.curate.helpers import make_text

MOTHS = "Moths gather around the harbour lamps on warm nights."
TRAPS = "We emptied forty traps at dawn and weighed the catch."
RAIN = "Heavy rain halved the number of visitors."
BATS = "Bats hunted only where the light was white."
COST = "The whole survey cost less than a bicycle."
THANKS = "Funding came from an anonymous lighthouse keeper."


def summarize_links(rows):
    return [(row["old"], row["new"], row["operation"] + " moved" * row["moved"]) for row in rows]


def find_edit_texts(old, new, **options):
    rows = align_paragraphs([old], [new], **options)
    return [(edit["old_text"], edit["new_text"]) for row in rows for edit in row["edits"]]


def assert_alignment_invariants(rows):
    """Assert that `rows` are valid JSON, contain every sentence once, and have correct, disjoint spans."""
    assert json.loads(json.dumps(rows)) == rows
    for side in ("old", "new"):
        indexes = sorted(index for row in rows for index in row[side])
        assert indexes == list(range(len(indexes)))
        for row in rows:
            changes = [*row["edits"], *row["reorderings"]]
            assert all(
                row[f"{side}_text"][slice(*change[side])] == change[f"{side}_text"] for change in changes
            )
            spans = sorted(change[side] for change in changes if change[f"{side}_text"])
            offsets = [offset for span in spans for offset in span]
            assert offsets == sorted(offsets)


def test_align_detects_insertions_deletions_and_revisions():
    rows = align_paragraphs(
        [f"{MOTHS} {TRAPS}", f"{RAIN} {BATS}"],
        [f"{MOTHS} {TRAPS.replace('forty', 'sixty')}", f"{BATS} {COST}"],
    )
    assert_alignment_invariants(rows)
    assert summarize_links(rows) == [
        ([0], [0], "unchanged"),
        ([1], [1], "revised"),
        ([2], [], "deleted"),
        ([3], [2], "unchanged"),
        ([], [3], "inserted"),
    ]
    assert [(row["old_paragraphs"], row["new_paragraphs"]) for row in rows[1:3]] == [([0], [0]), ([1], [])]
    assert [(edit["type"], edit["old"], edit["new"]) for row in rows for edit in row["edits"]] == [
        ("substitution", [11, 16], [11, 16]),
        ("deletion", [0, len(RAIN)], [0, 0]),
        ("insertion", [0, 0], [0, len(COST)]),
    ]


@pytest.mark.parametrize("moved_sentence", [MOTHS, MOTHS.replace("warm", "mild")])
def test_align_links_moved_sentence(moved_sentence):
    rows = align_paragraphs([MOTHS, TRAPS, RAIN, BATS], [TRAPS, RAIN, BATS, moved_sentence])
    assert [(row["old"], row["new"]) for row in rows if row["moved"]] == [([0], [3])]
    assert len(rows) == 4


def test_align_detects_splits_and_merges():
    merged = [f"{MOTHS} {TRAPS[:-1]}, but heavy rain halved the number of visitors. {COST}"]
    split = [f"{MOTHS} {TRAPS} {RAIN} {COST}"]
    assert summarize_links(align_paragraphs(merged, split))[1] == ([1], [1, 2], "split")
    assert summarize_links(align_paragraphs(split, merged))[1] == ([1, 2], [1], "merged")


def test_align_regroups_sentences_when_boundary_shifts():
    rows = align_paragraphs(
        ["We emptied forty traps at dawn. Near the old harbour wall bats hunted all night."],
        ["We emptied forty traps at dawn near the old harbour wall. Bats hunted all night."],
    )
    assert summarize_links(rows) == [([0, 1], [0, 1], "regrouped")]


def test_align_does_not_link_unrelated_sentences_at_same_position():
    rows = align_paragraphs([MOTHS, COST, BATS], [MOTHS, THANKS, BATS])
    assert [row["operation"] for row in rows] == ["unchanged", "deleted", "inserted", "unchanged"]


@pytest.mark.parametrize(
    ("old", "new", "expected_intention"),
    [
        ("The lamps attracts many moths.", "The lamps attract many moths.", "grammar_typo"),
        ("The lamps draw many moths.", "The lamps attract many moths.", "language"),
        ("At night the lamps attract moths.", "At night, the lamps attract moths.", "format"),
        (MOTHS, f"{MOTHS[:-1]} unless a strong wind blows from the open sea.", "content"),
    ],
)
def test_align_predicts_intention(old, new, expected_intention):
    ((edit,),) = (row["edits"] for row in align_paragraphs([old], [new]))
    assert (edit["intention"], edit["intention_source"]) == (expected_intention, "predicted")
    assert 0.25 < edit["confidence"] <= 1


def test_align_ignores_case_change_caused_by_another_edit():
    assert find_edit_texts(RAIN, f"However, h{RAIN[1:]}") == [("", "However,")]
    assert find_edit_texts(MOTHS, MOTHS.replace("harbour", "Harbour")) == [("harbour", "Harbour")]


def test_align_reports_moved_word_as_reordering():
    (row,) = align_paragraphs(["We also weighed the catch."], ["We weighed the catch also."])
    assert (row["operation"], row["edits"]) == ("revised", [])
    assert row["reorderings"] == [{"old": [3, 7], "new": [21, 25], "old_text": "also", "new_text": "also"}]


def test_align_separates_moved_verb_from_adjacent_insertion():
    (row,) = align_paragraphs(
        ["The catch is in most traps small."], ["The catch in most traps is very small."]
    )
    assert [(edit["old_text"], edit["new_text"]) for edit in row["edits"]] == [("", "very")]
    assert [move["old_text"] for move in row["reorderings"]] == ["is"]


CLEAN_TEXT = 'The first café had "well-known" lamps - and international staff.'


@pytest.mark.parametrize("converted", [True, False])
@pytest.mark.parametrize(
    ("clean", "noisy"),
    [
        ("first", "ﬁrst"),
        ("é", "e\u0301"),
        ('"well-known"', "“well‐known”"),
        ("well-known", "well-\nknown"),
        (" - ", " – "),
        ("international", "inter-\nnational"),
        ("international", "inter\u00adnational"),
        (" staff.", "\u00a0 staff ."),
    ],
)
def test_align_ignores_typographic_differences(clean, noisy, converted):
    noisy_text = CLEAN_TEXT.replace(clean, noisy)
    assert summarize_links(align_paragraphs([CLEAN_TEXT], [noisy_text], converted=converted)) == [
        ([0], [0], "unchanged")
    ]
    assert find_edit_texts(CLEAN_TEXT, noisy_text.replace("had", "has"), converted=converted) == [
        ("had", "has")
    ]


@pytest.mark.parametrize(
    "variant", ["wellknown", "well known", "well-known [FORMULA]", "well-known (Lee, 2019)"]
)
def test_align_ignores_conversion_artefacts_only_when_converted(variant):
    old = "The harbour has well-known lamps."
    assert find_edit_texts(old, old.replace("well-known", variant)) == []
    assert len(find_edit_texts(old, old.replace("well-known", variant), converted=False)) == 1


@pytest.mark.parametrize(("old", "new"), [("5", "−5"), ("x", "-x"), ("1-2", "12"), ("1.5", "15"), ("a", "à")])
def test_align_reports_changed_signs_numbers_and_accents(old, new):
    assert find_edit_texts(f"The slope was {old} in spring.", f"The slope was {new} in spring.") == [
        (old, new)
    ]


def test_align_ignores_paragraph_break_inside_sentence():
    rows = align_paragraphs([f"{MOTHS} {TRAPS} {RAIN}"], [f"{MOTHS} {TRAPS[:22]}", f"{TRAPS[23:]} {RAIN}"])
    assert summarize_links(rows)[1] == ([1], [1, 2], "unchanged")


def test_align_does_not_split_sentences_after_abbreviations():
    sentences = ["Lee et al. (2024) use Eq. (3) and Fig. 2 here.", "So do Kim et al. [12] in spring.", RAIN]
    assert [row["new_text"] for row in align_paragraphs([], [" ".join(sentences)])] == sentences


def test_align_finds_edits_in_script_without_spaces():
    assert find_edit_texts("我们在港口捕捉飞蛾。雨很大。", "我们在森林捕捉飞蛾。雨很大。", language="zh") == [
        ("港口", "森林")
    ]


FRAGMENTS = [
    "the",
    "The",
    "lamp",
    "lamps",
    "moth",
    "-",
    "in-",
    ",",
    ".",
    ". A",
    "(",
    "ﬁ",
    "\u200b",
    "飞",
    "3",
    MOTHS,
]
PARAGRAPH_LISTS = st.lists(
    st.lists(st.sampled_from(FRAGMENTS), max_size=25).map(" ".join) | st.text(), max_size=4
)


@settings(max_examples=200, deadline=None)
@given(PARAGRAPH_LISTS, PARAGRAPH_LISTS, st.booleans())
def test_align_satisfies_invariants_for_arbitrary_text(old, new, converted):
    rows = align_paragraphs(old, new, converted=converted)
    assert_alignment_invariants(rows)
    assert "".join("".join(row["new_text"] for row in rows).split()) == "".join("".join(new).split())
    assert {row["operation"] for row in align_paragraphs(old, old)} <= {"unchanged"}


def test_align_links_long_edited_text_with_moved_chapter():
    old = [f"{make_text(number, 12).capitalize()}." for number in range(3000)]
    order = [*range(300, 3000), *range(300)]
    rows = align_paragraphs(old, [f"{old[index][:-1]} too." for index in order])
    assert [row["old"] for row in rows] == [[index] for index in order]
    assert sum(row["moved"] for row in rows) == 300


def test_align_reports_no_moves_when_sentence_is_repeated():
    rows = align_paragraphs([MOTHS] * 3000, [COST, *[MOTHS] * 3000, RAIN])
    assert [row["operation"] for row in rows] == ["inserted", *["unchanged"] * 3000, "inserted"]
    assert not any(row["moved"] for row in rows)


def test_align_finds_edits_in_very_long_sentence():
    words = random.Random(0).choices(make_text("endless", 3000).split(), k=20_000)
    new_words = [*words[:5], "first", *words[5:-5], "last", *words[-5:]]
    assert find_edit_texts(" ".join(words), " ".join(new_words)) == [("", "first"), ("", "last")]
