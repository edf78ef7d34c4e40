"""Title matches and their exclusion reasons."""

import pytest

from tests.curate.helpers import make_record, make_text
from tests.curate.leakage.support import audit_records, read_exclusion_reasons, read_leak_reasons


@pytest.mark.parametrize(
    ("exclusion_reason", "train_fields", "test_fields"),
    [
        ("generic_title", [{"title": "Session details: Query processing", "abstract": ""}], {"abstract": ""}),
        ("generic_title", [{"title": "Guest Editorial"}], {"abstract": ""}),
        ("recurring_title", [{"title": "Fed sets customer repurchases"}] * 3, {"abstract": ""}),
        (
            "dates_differ",
            [{"title": "Fed sets customer repurchases", "date": "1987-03-20"}],
            {"date": "1987/04/08"},
        ),
        ("bodies_differ", [{"title": "Evolutionary clustering of streams"}], {}),
        ("short_title", [{"title": "Clustering", "abstract": ""}], {}),
    ],
)
def test_title_match_is_suspect_when_exclusion_rule_applies(
    tmp_path, exclusion_reason, train_fields, test_fields
):
    train = [make_record(number) | fields for number, fields in enumerate(train_fields)]
    result = audit_records(tmp_path, train, [make_record("t", title=train_fields[0]["title"]) | test_fields])
    assert (result.leaked, read_exclusion_reasons(result)) == (0, {"t": exclusion_reason})


def test_untitled_text_matches_every_title_prefix_unless_title_may_be_partial(tmp_path):
    title_records = [make_record(length, "", title=make_text("opening", length)) for length in (5, 7)]
    result = audit_records(tmp_path, [make_record("text", make_text("opening"), title="")], title_records)
    assert read_leak_reasons(result).keys() == {("5", "text"), ("7", "text")}
    stub = make_record("stub", f"{make_text('opening', 9)} No contact information provided yet", title="")
    result = audit_records(tmp_path, title_records[:1], [stub])
    assert read_exclusion_reasons(result) == {"stub": "partial_title"}


def test_title_rule_ignores_only_case_punctuation_and_repeated_whitespace(tmp_path):
    test_titles_by_train_title = {
        "Session details": "SESSION  details.",
        "Low-cost x": "lowcost X",
        "On-line y": "on line y",
        "é": "e",
        "": "",
    }
    train, test = (
        [make_record(f"{prefix}{number}", title=title) for number, title in enumerate(titles)]
        for prefix, titles in (("a", test_titles_by_train_title), ("b", test_titles_by_train_title.values()))
    )
    assert read_leak_reasons(audit_records(tmp_path, train, test, rule="title")) == {
        ("b0", "a0"): ["title"],
        ("b1", "a1"): ["title"],
    }
