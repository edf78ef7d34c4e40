"""Tests of the prefix filter, on hundreds of documents that share most of their text and of their sketch."""

import itertools
import random

import pytest

import curate
from curate.overlap import prefix_filter
from tests.curate.helpers import (
    compute_containment,
    compute_shingle_set,
    make_record,
    make_records,
    make_text,
    make_words,
    read_ids,
    read_jsonl,
    read_splits,
    write_jsonl,
)


def iter_edited_copies(copy_count, edit_count):
    """Yield copies of one 200-word text, each with `edit_count` random words replaced by unique words."""
    rng, original = random.Random(edit_count), make_words("original", 200)
    for copy_index in range(copy_count):
        edited_indices = rng.sample(range(200), edit_count)
        body = " ".join(
            f"own{copy_index}x{index}" if index in edited_indices else word
            for index, word in enumerate(original)
        )
        yield make_record(f"copy-{copy_index}", body)


def find_matching_ids(queries, references):
    """Return the ids of the `queries` that have a containment of at least 0.6 with any of `references`."""
    reference_sets = list(map(compute_shingle_set, references))
    return {
        record["id"]
        for record in queries
        if (query_set := compute_shingle_set(record))
        and any(compute_containment(query_set, reference_set) >= 0.6 for reference_set in reference_sets)
    }


@pytest.mark.parametrize("has_minimal_budget", [False, True])
def test_split_has_no_leak_when_cluster_pairs_are_near_threshold(tmp_path, monkeypatch, has_minimal_budget):
    if has_minimal_budget:
        monkeypatch.setattr(prefix_filter, "SCAN_BUDGET_STEPS", 0)
    records = [*iter_edited_copies(400, 11), *make_records(200)]
    assignments = []
    for seed in range(1 if has_minimal_budget else 2):
        random.Random(seed).shuffle(records)
        curate.split(write_jsonl(tmp_path / "corpus.jsonl", records), tmp_path / "out")
        assignments.append(read_splits(tmp_path / "out"))
    train, dev, test = (read_jsonl(tmp_path / f"out/{split}.jsonl") for split in ("train", "dev", "test"))
    assert len(test) == 60 and assignments[0] == assignments[-1]
    assert find_matching_ids(test, train + dev) | find_matching_ids(dev, train) == set()


def test_audit_reports_exactly_the_matching_documents_when_cluster_pairs_are_near_threshold(tmp_path):
    records = list(iter_edited_copies(400, 12))
    result = curate.audit(
        write_jsonl(tmp_path / "a.jsonl", records[:300]), write_jsonl(tmp_path / "b.jsonl", records[300:])
    )
    reported_ids = {pair["test_id"] for part in ("leaks", "suspects") for pair in result.records(part)}
    assert reported_ids == find_matching_ids(records[300:], records[:300]) and 10 < len(reported_ids) < 100


def test_joins_find_rare_combination_of_boilerplate_when_scan_budget_is_exhausted(tmp_path, monkeypatch):
    monkeypatch.setattr(prefix_filter, "SCAN_BUDGET_STEPS", 0)
    # Each document consists of two of four paragraphs. Two combinations are frequent, and four are rare.
    seed_pairs = [*[(0, 1), (2, 3)] * 100, *itertools.combinations(range(4), 2)]

    def write_corpus(name):
        bodies = (
            f"{make_text(first_seed, 200)} {make_text(second_seed, 200)} {name}{row}"
            for row, (first_seed, second_seed) in enumerate(seed_pairs)
        )
        return write_jsonl(
            tmp_path / f"{name}.jsonl",
            [make_record(f"{name}{row}", body, title="") for row, body in enumerate(bodies)],
        )

    paths = write_corpus("a"), write_corpus("b")
    assert curate.audit(*paths).leaked == len(seed_pairs)
    assert curate.dedup(paths).counts["kept"] == 6


def test_dedup_finds_duplicates_when_sketches_may_contain_only_template_text(tmp_path):
    bodies = [f"{make_text('template', 150)} {make_text(seed, 22)}" for seed in range(1000)]
    records = [
        make_record(f"{id_prefix}{row}", body + suffix, title="")
        for id_prefix, suffix in (("a", ""), ("b", " x"))
        for row, body in enumerate(bodies)
    ]
    curate.dedup(write_jsonl(tmp_path / "corpus.jsonl", records), tmp_path / "out")
    assert read_ids(tmp_path / "out/kept.jsonl") == [f"a{row}" for row in range(1000)]


def test_audit_finds_containing_document_when_footer_only_matches_are_more_similar(tmp_path):
    footer = make_text("footer", 150)
    test = [make_record(f"test{row}", f"{make_text(row, 25)} {footer}", title="") for row in range(300)]
    footer_matches = [
        make_record(f"other{row}", f"{make_text(f'other{row}', 22)} {footer}", title="") for row in range(500)
    ]
    containers = [
        make_record(f"container{row}", f"{make_text(f'more{row}', 300)} {record['abstract']}")
        for row, record in enumerate(test)
    ]
    result = curate.audit(
        write_jsonl(tmp_path / "a.jsonl", footer_matches + containers),
        write_jsonl(tmp_path / "b.jsonl", test),
    )
    leaks = {(pair["test_id"], pair["train_id"]) for pair in result.records("leaks")}
    assert leaks == {(f"test{row}", f"container{row}") for row in range(300)}


def test_audit_finds_full_passage_when_partial_matches_have_exhausted_scan_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(prefix_filter, "SCAN_BUDGET_STEPS", 0)
    passage = make_words("passage", 100)
    test = [make_record(f"test{row}", " ".join([*passage, f"own{row}"]), title="") for row in range(200)]
    excerpts = [" ".join(passage[45 * (row % 2) :][:55]) for row in range(400)]
    train = [
        make_record(f"train{row}", f"{make_text(row, 2000)} {excerpt}")
        for row, excerpt in enumerate([*excerpts, " ".join(passage)])
    ]
    result = curate.audit(write_jsonl(tmp_path / "a.jsonl", train), write_jsonl(tmp_path / "b.jsonl", test))
    pairs = [pair for part in ("leaks", "suspects") for pair in result.records(part)]
    assert {pair["test_id"] for pair in pairs if pair["train_id"] == "train400"} == {
        record["id"] for record in test
    }


@pytest.mark.parametrize("stub_position", [0, 200])
@pytest.mark.parametrize("unrelated_word_count", [20, 1000])
def test_audit_leaks_are_unaffected_by_footer_only_pages(tmp_path, unrelated_word_count, stub_position):
    def make_page(record_id, body):
        return make_record(record_id, f"{body} {make_text('footer', 300)}", title="")

    train = [make_page(f"other{row}", make_text(f"other{row}", unrelated_word_count)) for row in range(200)]
    train[stub_position:stub_position] = [make_page(f"stub{row}", f"stub {row}x") for row in range(40)]
    train += [make_page(f"copy{row}", f"{make_text(row, 19)} changed{row}") for row in range(50)]
    test = [make_page(f"test{row}", make_text(row, 20)) for row in range(100)]
    result = curate.audit(write_jsonl(tmp_path / "a.jsonl", train), write_jsonl(tmp_path / "b.jsonl", test))
    leaks = {(pair["test_id"], pair["train_id"]) for pair in result.records("leaks")}
    assert leaks == {(f"test{row}", f"copy{row}") for row in range(50)}


def test_audit_reports_short_pair_at_jaccard_threshold(tmp_path):
    # The texts share 15 of 50 distinct shingles, so their Jaccard similarity is exactly 0.3.
    short_path, long_path = (
        write_jsonl(
            tmp_path / f"{word_count}.jsonl", [make_record(word_count, make_text(1, word_count), title="")]
        )
        for word_count in (19, 54)
    )
    assert (
        curate.audit(short_path, long_path, jaccard=0.3).leaked
        == curate.audit(long_path, short_path, jaccard=0.3).leaked
        == 1
    )
