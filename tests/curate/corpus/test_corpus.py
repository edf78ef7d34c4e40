"""`Corpus` views and their setters."""

import numpy as np
import pytest

from curate.corpus import load_corpus, open_inputs
from curate.corpus.corpus import UNPUBLISHED
from tests.curate.helpers import make_records, write_jsonl


@pytest.fixture
def load_records(tmp_path):
    def load_records(count, prefix):
        return load_corpus(
            open_inputs(write_jsonl(tmp_path / f"{prefix}.jsonl", make_records(count, prefix)), tmp_path)
        )

    return load_records


def test_setters_change_only_the_rows_of_the_view(load_records):
    corpus = load_records(3, "doc")
    view = corpus.select(np.array([2, 0]))
    assert (view.ids.tolist(), view.published_splits.tolist()) == (["doc-2", "doc-0"], [UNPUBLISHED] * 2)
    view.set_ids(["last", "first"], is_generated=True)
    view.set_published_splits(np.array([2, 0]))
    assert (view.ids.tolist(), view.published_splits.tolist()) == (["last", "first"], [2, 0])
    assert [record["id"] for record in corpus.records()] == ["first", "doc-1", "last"]
    assert corpus.has_generated_id.tolist() == [True, False, True]
    assert corpus.published_splits.tolist() == [0, UNPUBLISHED, 2]


def test_append_records_extends_the_view_and_clears_cached_values(load_records):
    corpus = load_records(2, "old")
    assert corpus.get_cached("key", lambda: "first") == corpus.get_cached("key", lambda: "second") == "first"
    extended = corpus.append_records(load_records(2, "new").select(np.array([1])))
    assert [record["id"] for record in extended.records()] == ["old-0", "old-1", "new-1"]
    assert extended.get_cached("key", lambda: "third") == "third"
