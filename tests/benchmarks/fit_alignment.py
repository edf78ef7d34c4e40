"""Training of the aligner's three models on the train splits, into curate/papers/alignment/models.json.gz.

Run `python -m tests.benchmarks.fit_alignment` after any change to their features. An example is a pair of a
feature vector and a label.
"""

import gzip
import warnings
from enum import IntEnum

import msgspec
import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from curate.papers.alignment.edits import SentenceDiff
from curate.papers.alignment.intentions import INTENTIONS, compute_intention_features
from curate.papers.alignment.linker import SentenceLinker
from curate.papers.alignment.models import (
    MODELS_FILE,
    BoostedTrees,
    LogisticModel,
    Models,
    NeuralNetwork,
    encode_network_inputs,
)
from curate.papers.alignment.tokens import TokenSequence
from tests.benchmarks import revisions


def round_parameters(parameters):
    return np.round(parameters, 4).tolist()


def iter_link_examples(draft_pairs):
    for pair in draft_pairs:
        linker = SentenceLinker(pair.old, pair.new)
        for (i, j), features in zip(*linker.generate_candidates(), strict=True):
            if linker.old_sentences[i] != linker.new_sentences[j]:
                yield features, (i, j) in pair.links


def iter_segmentation_examples(sentence_pairs):
    for pair in sentence_pairs:
        diff = SentenceDiff.from_tokens(
            TokenSequence.from_sentences([pair.old]),
            TokenSequence.from_sentences([pair.new]),
            is_converted=False,
        )
        changes = [change for candidate in diff.candidates for change in candidate.changes]
        for change, features in zip(changes, diff.compute_features(), strict=True):
            yield features, revisions.to_span_key(diff.get_spans(change)) in pair.annotations[0]


def iter_intention_examples(sentence_pairs):
    for pair in sentence_pairs:
        for old, new, change, intention in revisions.iter_labelled_changes(pair):
            yield compute_intention_features(old, new, change), INTENTIONS.index(intention)


def fit_logistic_model(examples):
    model = LogisticRegression(alpha=0.1, max_iter=1000).fit(*zip(*examples, strict=True))
    return LogisticModel(round_parameters(model.coef_[0]), round_parameters(model.intercept_[0]))


def fit_neural_network(examples):
    """Fit an ensemble of small networks, and return one wide network that computes their mean logit."""
    rows, labels = zip(*examples, strict=True)
    columns = enumerate(zip(*rows, strict=True))
    categorical_columns = [
        index for index, column in columns if any(isinstance(value, IntEnum) for value in column)
    ]
    inputs = encode_network_inputs(rows, categorical_columns)
    is_indicator = np.arange(inputs.shape[1]) >= len(rows[0])
    mean = np.where(is_indicator, 0, inputs.mean(axis=0))
    scale = np.where(is_indicator, 1, inputs.std(axis=0))
    # Stopping before convergence is part of the regularisation.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        members = [
            MLPClassifier((32,), alpha=0.2, max_iter=50, random_state=seed).fit(
                (inputs - mean) / scale, labels
            )
            for seed in range(4)
        ]
    # The standardisation of the inputs is folded into the hidden layer.
    weights = np.hstack([member.coefs_[0] for member in members]) / scale[:, None]
    biases = np.hstack([member.intercepts_[0] for member in members]) - mean @ weights
    output = LogisticModel(
        round_parameters(np.vstack([member.coefs_[1] for member in members])[:, 0] / len(members)),
        round_parameters(np.mean([member.intercepts_[1] for member in members])),
    )
    return NeuralNetwork(categorical_columns, round_parameters(weights), round_parameters(biases), output)


def fit_boosted_trees(examples):
    rows, labels = zip(*examples, strict=True)
    model = GradientBoostingClassifier(
        n_estimators=200,
        max_depth=2,
        learning_rate=0.05,
        max_features=0.2,
        min_samples_leaf=5,
        subsample=0.8,
        init="zero",
        random_state=0,
    ).fit(rows, labels)
    trees = [export_tree(tree.tree_, model.max_depth, model.learning_rate) for tree in model.estimators_.flat]
    exported_model = BoostedTrees(len(model.classes_), *map(list, zip(*trees, strict=True)))
    np.testing.assert_allclose(
        exported_model.predict_probabilities(rows), model.predict_proba(rows), atol=0.005
    )
    return exported_model


def export_tree(tree, depth, learning_rate):
    """Return the features, thresholds and leaves of `tree` in heap order, padded to `depth`.

    A leaf above that depth is repeated as both of its children.
    """
    features, thresholds, level_nodes = [], [], [0]
    for _ in range(depth):
        features += [max(int(tree.feature[node]), 0) for node in level_nodes]
        thresholds += [float(tree.threshold[node]) for node in level_nodes]
        level_nodes = [
            node if children[node] < 0 else children[node]
            for node in level_nodes
            for children in (tree.children_left, tree.children_right)
        ]
    return features, thresholds, round_parameters(tree.value[level_nodes, 0, 0] * learning_rate)


def fit_models(draft_pairs, sentence_pairs):
    return Models(
        1,
        fit_logistic_model(iter_link_examples(draft_pairs)),
        fit_neural_network(iter_segmentation_examples(sentence_pairs)),
        fit_boosted_trees(iter_intention_examples(sentence_pairs)),
    )


if __name__ == "__main__":
    models = fit_models(revisions.load_draft_pairs("train"), revisions.load_sentence_pairs("train"))
    MODELS_FILE.write_bytes(gzip.compress(msgspec.json.encode(models), mtime=0))
    print(f"{MODELS_FILE}: {MODELS_FILE.stat().st_size:,} bytes")
