"""Accuracy and reproducibility of the bundled alignment models, on the labelled revisions."""

import numpy as np
import pytest

from curate.papers.alignment.models import load_bundled_models
from tests.benchmarks import alignment, fit_alignment, revisions
from tests.shared import require_shared_path


@pytest.fixture(autouse=True)
def require_labelled_revisions():
    require_shared_path("revisions")


def test_bundled_models_reach_documented_scores():
    link_f1, edit_f1, intention_accuracy = alignment.compute_scores("dev")
    assert link_f1 > 94
    assert edit_f1 > 78
    assert intention_accuracy > 86


def test_fit_models_reproduces_bundled_models():
    draft_pairs, sentence_pairs = revisions.load_draft_pairs("train"), revisions.load_sentence_pairs("train")
    fitted_models, bundled_models = (
        fit_alignment.fit_models(draft_pairs, sentence_pairs),
        load_bundled_models(),
    )
    examples_by_model = {
        "links": fit_alignment.iter_link_examples(draft_pairs),
        "segmentation": fit_alignment.iter_segmentation_examples(sentence_pairs),
        "intentions": fit_alignment.iter_intention_examples(sentence_pairs),
    }
    for name, examples in examples_by_model.items():
        rows = [features for features, _ in examples]
        differences = np.subtract(
            getattr(fitted_models, name).predict_probabilities(rows),
            getattr(bundled_models, name).predict_probabilities(rows),
        )
        # The tolerance allows for different random sampling in another scikit-learn release.
        assert np.abs(differences).mean() < 0.03, name
