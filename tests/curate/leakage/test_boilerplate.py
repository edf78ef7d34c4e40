"""Discounting of placeholders, footers and templates."""

import pytest

from tests.curate.helpers import make_partial_copy, make_record, make_text
from tests.curate.leakage.support import audit_records, read_exclusion_reasons, read_leak_reasons


def test_audit_discounts_placeholders_and_footers_without_hiding_leaks(tmp_path):
    placeholder, footer = make_text("placeholder", 32), make_text("footer", 60)
    train = [make_record(f"p{number}", placeholder) for number in range(4)] + [
        make_record(number, f"{make_text(number, 700)} {footer}") for number in range(12)
    ]
    test = [
        make_record("placeholder", placeholder),
        make_record("footer", f"{make_text('short', 12)} {footer}"),
        make_record("real", f"{make_partial_copy(3, 650, 700)} {footer}"),
        make_record("titled", title=train[0]["title"]),
    ]
    result = audit_records(tmp_path, train, test)
    assert read_leak_reasons(result).keys() == {("real", "3"), ("titled", "p0")}
    assert read_exclusion_reasons(result) == {"placeholder": "boilerplate", "footer": "boilerplate"}


@pytest.mark.parametrize(("unique_word_count", "footer_word_count"), [(25, 150), (200, 600), (0, 50)])
def test_audit_discounts_footer_of_any_length_when_all_documents_have_it(
    tmp_path, unique_word_count, footer_word_count
):
    footer = make_text("footer", footer_word_count)
    train, test = (
        [
            make_record(f"{prefix}{number}", f"{make_text(f'{prefix}{number}', unique_word_count)} {footer}")
            for number in range(40)
        ]
        for prefix in "ab"
    )
    result = audit_records(tmp_path, train, [*test, train[3] | {"id": "copy"}])
    assert read_leak_reasons(result).keys() == {("copy", "a3")}


@pytest.mark.parametrize(("passage_word_count", "context_word_count"), [(70, 45), (200, 20), (100, 900)])
@pytest.mark.parametrize("containing_side", ["train", "test"])
def test_audit_reports_document_contained_in_many_documents(
    tmp_path, passage_word_count, context_word_count, containing_side
):
    passage = make_text("inner", passage_word_count)
    containing_records = [
        make_record(
            number,
            f"{make_text(number, context_word_count)} {passage} {make_text(-number - 1, context_word_count)}",
        )
        for number in range(8)
    ]
    corpora = [containing_records, [make_record("inner", passage)]]
    result = audit_records(tmp_path, *(corpora if containing_side == "train" else corpora[::-1]))
    assert result.counts["leaks"] == 8


def test_audit_reports_no_leak_for_identical_placeholders(tmp_path):
    records = [
        make_record(title, "No abstract available.", title=title)
        for title in ("", "Editorial", "Session details: XML")
    ]
    assert audit_records(tmp_path, records, records).leaked == 0
