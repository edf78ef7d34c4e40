"""The parameters of the three fitted models, stored in `models.json.gz`, and inference with NumPy."""

import gzip
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from curate.papers.alignment.tokens import TokenClass

MODELS_FILE = Path(__file__).with_name("models.json.gz")
_BATCH_ROWS = 256

# Shape (row count, feature count).
type FeatureRows = Sequence[Sequence[float]]


class LogisticModel(msgspec.Struct):
    """Binary logistic regression, with one weight per feature."""

    weights: list[float]
    bias: float

    def predict_probabilities(self, rows: FeatureRows | NDArray[np.float64]) -> list[float]:
        """Return the probability of the positive class for each of `rows`."""
        logits = np.reshape(rows, (-1, len(self.weights))) @ self.weights + self.bias
        # This form of the sigmoid cannot overflow.
        return [*(0.5 + np.tanh(logits / 2) / 2).tolist()]


class NeuralNetwork(msgspec.Struct, dict=True):
    """A binary classifier with one hidden ReLU layer, whose inputs come from `encode_network_inputs`."""

    categorical_columns: list[int] = msgspec.field(name="categories")
    # Shapes (input count, hidden unit count) and (hidden unit count,).
    weights: list[list[float]]
    biases: list[float]
    output: LogisticModel

    @cached_property
    def _weight_matrix(self) -> NDArray[np.float64]:
        return np.array(self.weights)

    def predict_probabilities(self, rows: FeatureRows) -> list[float]:
        """Return the probability of the positive class for each of `rows`."""
        probabilities = []
        for start in range(0, len(rows), _BATCH_ROWS):
            inputs = encode_network_inputs(rows[start : start + _BATCH_ROWS], self.categorical_columns)
            activations = np.maximum(inputs @ self._weight_matrix + self.biases, 0)
            probabilities += self.output.predict_probabilities(activations)
        return probabilities


def encode_network_inputs(rows: FeatureRows, categorical_columns: list[int]) -> NDArray[np.float64]:
    """Return the arcsinh of every feature, followed by a one-hot encoding of the `categorical_columns`.

    The shape is (len(rows), feature count + len(categorical_columns) * len(TokenClass)).
    """
    values = np.array(rows, np.float64)
    indicators = values[:, categorical_columns, None] == np.arange(len(TokenClass))
    return np.hstack([np.arcsinh(values), indicators.reshape(len(values), -1)])


class BoostedTrees(msgspec.Struct, dict=True):
    """Gradient-boosted classification trees. Tree `t` adds to the logit of class `t % class_count`.

    All trees are perfect binary trees of one depth, in heap order: node `n` has the children `2n + 1` and
    `2n + 2`. The second child is taken if the node's feature exceeds its threshold.
    """

    class_count: int = msgspec.field(name="classes")
    # Each internal node's feature index and threshold, both of shape (tree count, internal node count).
    features: list[list[int]]
    thresholds: list[list[float]]
    # Shape (tree count, internal node count + 1).
    leaves: list[list[float]]

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return np.array(self.features), np.array(self.thresholds), np.array(self.leaves)

    def predict_probabilities(self, rows: FeatureRows) -> NDArray[np.float64]:
        """Return the softmax probabilities, with shape (len(rows), class_count)."""
        features, thresholds, leaves = self._arrays
        tree_count, internal_node_count = features.shape
        tree_indexes = np.arange(tree_count)
        logits = np.zeros((len(rows), self.class_count))
        for start in range(0, len(rows), _BATCH_ROWS):
            values = np.array(rows[start : start + _BATCH_ROWS], np.float32)
            # `take` indexes the flattened arrays, so rows and trees are addressed by offset.
            row_offsets = np.arange(0, values.size, values.shape[1])[:, None]
            # The current node of each row in each tree. Every iteration descends one level.
            nodes = np.zeros((len(values), tree_count), np.intp)
            for _ in range(internal_node_count.bit_length()):
                node_offsets = tree_indexes * internal_node_count + nodes
                feature_values = values.take(row_offsets + features.take(node_offsets))
                nodes = 2 * nodes + 1 + (feature_values > thresholds.take(node_offsets))
            leaf_offsets = tree_indexes * (internal_node_count + 1) + nodes - internal_node_count
            leaf_values = leaves.take(leaf_offsets).reshape(len(values), -1, self.class_count)
            logits[start : start + len(values)] = leaf_values.sum(axis=1)
        probabilities: NDArray[np.float64] = np.exp(logits)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities


class Models(msgspec.Struct):
    """The content of `MODELS_FILE`: classifiers for sentence links, candidate edits and edit intentions."""

    format: Literal[1]
    links: LogisticModel
    segmentation: NeuralNetwork = msgspec.field(name="cuts")
    intentions: BoostedTrees


@cache
def load_bundled_models() -> Models:
    return msgspec.json.decode(gzip.decompress(MODELS_FILE.read_bytes()), type=Models)
