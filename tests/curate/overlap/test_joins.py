"""Tests of the self-join and the cross join against exact and independent reference implementations."""

import csv
import itertools

import pytest
from datasketch import MinHash
from hypothesis import given
from hypothesis import strategies as st

from curate.corpus import load_corpus, open_inputs
from curate.overlap.cross_join import find_cross_pairs
from curate.overlap.self_join import find_duplicates
from curate.overlap.thresholds import Overlap
from tests.curate.helpers import (
    compute_containment,
    compute_jaccard,
    compute_shingle_set,
    make_partial_copy,
    make_record,
    make_text,
    write_jsonl,
)
from tests.curate.overlap.exact_join import find_exact_pairs
from tests.curate.strategies import generate_corpora, quick_settings
from tests.shared import require_shared_path


def find_matching_pairs(directory, records, thresholds):
    corpus = load_corpus(open_inputs(write_jsonl(directory / "corpus.jsonl", records), directory))
    return join_with_itself(corpus, thresholds)


def join_with_itself(corpus, thresholds):
    """Return each matching pair of distinct rows once, with the lower row first."""
    pairs = find_cross_pairs(corpus, corpus, thresholds)
    return pairs.take(pairs.left_rows < pairs.right_rows)


@quick_settings
@given(records=generate_corpora())
def test_exact_join_equals_brute_force(records):
    sets = list(map(compute_shingle_set, records))
    expected = {
        (left, right): len(sets[left] & sets[right])
        for left, right in itertools.combinations(range(len(records)), 2)
        if compute_jaccard(sets[left], sets[right]) >= 0.5
        or (
            compute_containment(sets[left], sets[right]) >= 0.6
            and min(len(sets[left]), len(sets[right])) >= 20
        )
    }
    assert find_exact_pairs(sets, jaccard=0.5, containment=0.6, min_shingles=20) == expected


@quick_settings
@given(records=generate_corpora())
def test_cross_join_equals_exact_join(tmp_path_factory, records):
    sets = list(map(compute_shingle_set, records))
    exact_pairs = find_exact_pairs(sets, jaccard=0.5, containment=0.6, min_shingles=20)
    expected = {
        (left, right, count, len(sets[left]), len(sets[right]))
        for (left, right), count in exact_pairs.items()
    }
    pairs = find_matching_pairs(tmp_path_factory.mktemp("pairs"), records, Overlap())
    assert set(zip(*(column.tolist() for column in pairs), strict=True)) == expected


@quick_settings
@given(records=generate_corpora(), threshold=st.sampled_from([0.5, 0.8]))
def test_self_join_equals_greedy_selection_from_exact_join(tmp_path_factory, records, threshold):
    # No document reaches `min_shingles`, so containment never applies.
    exact_pairs = find_exact_pairs(
        list(map(compute_shingle_set, records)), threshold, containment=1, min_shingles=10**6
    )
    expected = {}
    for original, duplicate in sorted(exact_pairs):
        if original not in expected:
            expected.setdefault(duplicate, original)
    directory = tmp_path_factory.mktemp("pairs")
    pairs = find_duplicates(
        load_corpus(open_inputs(write_jsonl(directory / "corpus.jsonl", records), directory)), threshold
    )
    assert dict(zip(pairs.right_rows.tolist(), pairs.left_rows.tolist(), strict=True)) == expected


def test_cross_join_finds_short_abstracts_contained_in_long_text(tmp_path):
    abstracts = [make_record(number, make_text(number, 26), title="") for number in range(200)]
    book = make_record(
        "book",
        " ".join(f"{record['abstract']} {make_text(record['id'] * 2 + 'x', 500)}" for record in abstracts),
    )
    assert len(find_matching_pairs(tmp_path, [*abstracts, book], Overlap()).left_rows) == 200


def test_jaccard_scores_agree_with_datasketch_minhash(tmp_path):
    records = [
        make_record(copied_words, make_partial_copy("one", copied_words, 300), title="")
        for copied_words in (300, 280, 250, 220)
    ]
    sketches = [MinHash(num_perm=1024) for _ in records]
    for sketch, record in zip(sketches, records, strict=True):
        sketch.update_batch([" ".join(shingle).encode() for shingle in compute_shingle_set(record)])
    pairs = find_matching_pairs(tmp_path, records, Overlap())
    estimates = [
        sketches[left].jaccard(sketches[right])
        for left, right in zip(pairs.left_rows, pairs.right_rows, strict=True)
    ]
    assert len(estimates) == 6
    assert estimates == pytest.approx(pairs.jaccard, abs=0.05)


def test_cross_join_equals_reference_pairs_on_real_corpora(tmp_path):
    directory = require_shared_path("corpora")
    files = [path for path in sorted(directory.glob("*/*.jsonl.gz")) if path.parent.name != "dblp-acm"]
    corpus = load_corpus(open_inputs(files, tmp_path))
    pairs = join_with_itself(corpus, Overlap(jaccard=0.5, containment=0.8, min_shingles=1))

    def get_corpus_and_id(row):
        return "/".join(corpus.get_origin(row)[0].split("/")[-2:]).removesuffix(".jsonl.gz"), corpus.ids[row]

    # The reference omits texts under five words, which the engine treats as one shingle.
    scored_pairs = zip(pairs.left_rows, pairs.right_rows, pairs.jaccard, strict=True)
    actual = {
        frozenset((get_corpus_and_id(left), get_corpus_and_id(right))): score
        for left, right, score in scored_pairs
        if min(corpus.words[[left, right]]) >= 5
    }
    with (directory / "pairs/5gram-folded.tsv").open(encoding="utf-8") as table:
        expected = {
            frozenset(((row["set_a"], row["id_a"]), (row["set_b"], row["id_b"]))): float(row["jaccard"])
            for row in csv.DictReader(table, delimiter="\t")
        }
    assert actual.keys() == expected.keys()
    # Scores differ only because the engine also folds soft hyphens and letters such as ø.
    assert sum(abs(actual[pair] - score) > 0.002 for pair, score in expected.items()) < len(expected) / 500
