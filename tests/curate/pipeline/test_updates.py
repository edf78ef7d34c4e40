"""Batched writing of a step's `Update` actions."""

import curate
from tests.curate.helpers import make_records, read_jsonl, read_removal_reasons, write_jsonl

STEP_SOURCE = """
import curate

class Pad(curate.Step):
    def decide(self, corpus):
        fields = {}
        for row in [*range(len(corpus)), *reversed(range(0, len(corpus), 3))]:
            fields.clear()
            fields["again" if row in UPDATED_ROWS else "padding"] = corpus.ids[row] * 20_000
            yield curate.Update(row, fields, without=("code",))
            UPDATED_ROWS.add(row)
        yield curate.Update(4, {"huge": "x" * (64 << 20)})
        yield curate.Update(5, {"id": "other", "last": True})

UPDATED_ROWS = set()
"""


def test_updates_accumulate_in_any_order_and_drop_only_oversized_record(tmp_path):
    (tmp_path / "steps.py").write_text(STEP_SOURCE)
    (tmp_path / "pad.toml").write_text("[split]\ndev = 0\ntest = 0\n[[steps]]\nuse = 'steps.py:Pad'\n")
    rows = make_records(40, code="007")
    release_directory = curate.build(
        tmp_path / "pad.toml", write_jsonl(tmp_path / "in.jsonl", rows), tmp_path
    ).path
    assert read_removal_reasons(release_directory) == {"doc-4": "too_large"}
    for index, row in enumerate(rows):
        del row["code"]
        row |= dict.fromkeys(["padding"] if index % 3 else ["padding", "again"], row["id"] * 20_000)
    rows[5]["last"] = True
    assert read_jsonl(release_directory / "train.jsonl") == rows[:4] + rows[5:]
