"""Benchmark of the aligner: accuracy on labelled revisions, and CPU time on full papers.

Run `python -m tests.benchmarks.alignment` for the dev split. Append `train` for cross-validation on the
train split.
"""

import statistics
import sys
import time
from unittest.mock import patch

from sklearn.model_selection import GroupKFold

from curate.papers.alignment import align_paragraphs
from curate.papers.alignment.intentions import INTENTIONS, compute_intention_features
from curate.papers.alignment.models import load_bundled_models
from curate.papers.alignment.sentences import align_versions
from curate.papers.alignment.text import Version
from tests.benchmarks import revisions
from tests.benchmarks.fit_alignment import fit_models

FOLD_COUNT = 5


def compute_micro_f1(cases):
    """Return the micro-averaged F1 in percent of `cases`, which are (predicted set, expected set) pairs."""
    true_positive_count = sum(len(predicted & expected) for predicted, expected in cases)
    return 200 * true_positive_count / sum(len(predicted) + len(expected) for predicted, expected in cases)


def evaluate_links(draft_pair):
    """Return the predicted and the expected links, without those between identical sentences.

    Sentences are compared without regard to white space.
    """
    old, new, expected, _ = draft_pair
    predicted = {(i, j) for row in align_versions(old, new, False) for i in row["old"] for j in row["new"]}
    identical = {
        (i, j) for i, j in predicted | expected if old.sentences[i].split() == new.sentences[j].split()
    }
    return predicted - identical, expected - identical


def evaluate_edits(sentence_pair):
    """Return the predicted edits, and the edits of the annotation that matches them best."""
    rows = align_versions(Version([sentence_pair.old], [0]), Version([sentence_pair.new], [0]), False)
    predicted = {revisions.to_span_key(edit) for row in rows for edit in row["edits"]}
    return predicted, max(
        map(set, sentence_pair.annotations),
        key=lambda expected: len(predicted & expected) / (len(predicted) + len(expected) or 1),
    )


def evaluate_intentions(sentence_pairs, models):
    """Return whether each labelled edit gets the correct intention, independently of span prediction."""
    examples = [example for pair in sentence_pairs for example in revisions.iter_labelled_changes(pair)]
    probabilities = models.intentions.predict_probabilities(
        [compute_intention_features(old, new, change) for old, new, change, _ in examples]
    )
    return [
        INTENTIONS[class_index] == expected
        for class_index, (*_, expected) in zip(probabilities.argmax(axis=1), examples, strict=True)
    ]


def measure_cpu_seconds(old, new):
    start_time = time.process_time()
    align_paragraphs(old, new)
    return time.process_time() - start_time


def split_fold(items, fold_index):
    """Return the train and the test items of a fold. No writer or paper occurs in both."""
    folds = list(GroupKFold(FOLD_COUNT).split(items, groups=[item.group_id for item in items]))
    train_indexes, test_indexes = folds[fold_index]
    return [items[index] for index in train_indexes], [items[index] for index in test_indexes]


def iter_evaluation_sets(split):
    """Yield (models, draft pairs, sentence pairs): per fold for "train", else with the bundled models."""
    if split != "train":
        yield load_bundled_models(), revisions.load_draft_pairs(split), revisions.load_sentence_pairs(split)
        return
    draft_pairs, sentence_pairs = revisions.load_draft_pairs(split), revisions.load_sentence_pairs(split)
    for fold_index in range(FOLD_COUNT):
        train_sets, test_sets = zip(
            split_fold(draft_pairs, fold_index), split_fold(sentence_pairs, fold_index), strict=True
        )
        yield fit_models(*train_sets), *test_sets


def compute_scores(split):
    """Return the link F1, the edit F1 and the intention accuracy on `split`, in percent."""
    link_cases, edit_cases, intention_results = [], [], []
    for models, draft_pairs, sentence_pairs in iter_evaluation_sets(split):
        with patch("curate.papers.alignment.sentences.load_bundled_models", return_value=models):
            link_cases += map(evaluate_links, draft_pairs)
            edit_cases += map(evaluate_edits, sentence_pairs)
        intention_results += evaluate_intentions(sentence_pairs, models)
    return (
        compute_micro_f1(link_cases),
        compute_micro_f1(edit_cases),
        100 * statistics.mean(intention_results),
    )


def main(split="dev"):
    link_f1, edit_f1, intention_accuracy = compute_scores(split)
    print(f"sentence links, F1 without identical pairs  {link_f1:.1f}")
    print(f"edits, F1                                   {edit_f1:.1f}")
    print(f"intentions of labelled edits, accuracy      {intention_accuracy:.1f}")
    durations = [measure_cpu_seconds(old, new) for old, new in revisions.load_paper_pairs(split)]
    median = statistics.median(durations)
    print(f"{len(durations)} pairs of papers, CPU seconds: median {median:.3f}, slowest {max(durations):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
