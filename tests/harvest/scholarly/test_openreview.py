"""Tests of the `openreview` source against a fake service for both API versions."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pyotp
import pytest

import harvest
from harvest.common.redaction import redact_emails
from harvest.scholarly.openreview.source import OpenReview
from tests.fakes.openreview import ACCOUNT, JSON_HEADERS, PASSWORD, PRIVATE, serve_openreview
from tests.shared import require_shared_path

HARVEST_EXECUTABLE = str(Path(sysconfig.get_path("scripts")) / f"harvest{'.exe' * (sys.platform == 'win32')}")
VENUES = {1: "Old.cc/2019/Conference", 2: "New.cc/2025/Conference"}
V1_VENUE, V2_VENUE = VENUES.values()
for_both_api_versions = pytest.mark.parametrize("venue", VENUES.values())


def make_pdf(name):
    return f"%PDF-1.4 {name}".encode()


@pytest.fixture
def api(monkeypatch):
    with serve_openreview(monkeypatch) as api:
        for api_version, venue_id in VENUES.items():
            api.add_venue(venue_id, api_version)
        yield api


@pytest.fixture
def fetch_papers(tmp_path):
    """Return a function that fetches venues, and returns each submission's record or `FailedInput` by id."""

    def fetch_venues(*venues, refresh=False, limit=None, **settings):
        source = OpenReview(venues=venues, **settings)
        harvest.fetch(source, tmp_path, refresh=refresh, limit=limit)
        results = [
            getattr(outcome, "record", outcome) for outcome in harvest.outcomes(source, tmp_path, limit=limit)
        ]
        return {result["id"] if isinstance(result, dict) else result.id: result for result in results}

    return fetch_venues


def read_version_pdfs(record, data_directory):
    return [(data_directory / version["pdf"]).read_bytes() for version in record["versions"]]


def test_fetch_builds_records_from_recorded_forums(api, fetch_papers, tmp_path):
    recordings_directory = require_shared_path("apis/openreview")
    venues = [
        api.load_recording(
            recordings_directory / "v1-notes-iclr2020-replies.json",
            recordings_directory / "v1-references-iclr2020.json",
        ),
        api.load_recording(
            recordings_directory / "v1-forum-nips2018-workshop.json",
            recordings_directory / "v1-references-nips2018-workshop.json",
        ),
        api.load_recording(recordings_directory / "v2-notes-iclr2026-replies.json"),
    ]
    paths = [entry["content"].get("pdf") for history in api.histories.values() for entry in history]
    paths.append(api.notes["zzo3Sy3NSX"]["content"]["pdf"]["value"])
    api.files = {path: make_pdf(path[5:9]) for path in paths if path}
    records = fetch_papers(*venues)
    iclr_paper, workshop_paper, v2_paper = records["ryxz8CVYDH"], records["HkghWScuoQ"], records["zzo3Sy3NSX"]
    assert len(api.histories["ryxz8CVYDH"]) == 46
    assert read_version_pdfs(iclr_paper, tmp_path) == [make_pdf("3075"), make_pdf("07a4"), make_pdf("82af")]
    assert read_version_pdfs(workshop_paper, tmp_path) == [
        make_pdf("6bf9"),
        make_pdf("91fb"),
        make_pdf("1e9b"),
    ]
    assert len(api.downloaded_paths) == 7
    assert [reply["type"] for reply in iclr_paper["reviews"]] == ["review"] * 3 + ["rebuttal"] * 5 + [
        "decision"
    ]
    assert [reply["rating"] for reply in iclr_paper["reviews"][:3]] == [6, 8, 6]
    assert (iclr_paper["status"], workshop_paper["status"], v2_paper["status"]) == (
        "accepted",
        "accepted",
        "submitted",
    )
    assert (v2_paper["license"], len(v2_paper["review_ids"]), len(v2_paper["reviews"])) == (
        "CC BY 4.0",
        4,
        16,
    )
    assert all(reply["rating"] for reply in v2_paper["reviews"] if reply["type"] == "review")
    assert "@example.org" not in json.dumps(records)


@for_both_api_versions
def test_distinct_files_are_downloaded_once_and_ordered_by_upload(api, fetch_papers, tmp_path, venue):
    api.add_submission(venue, "a", [make_pdf(1), make_pdf(1), make_pdf(2), make_pdf(3), make_pdf(1)])
    api.files[api.add_revision("a", "/pdf/again.pdf")] = make_pdf(2)
    api.histories["a"].insert(2, api.histories["a"].pop())
    api.add_submission(venue, "b", [make_pdf(3), make_pdf(4)])
    records = fetch_papers(venue)
    assert read_version_pdfs(records["a"], tmp_path) == [make_pdf(1), make_pdf(2), make_pdf(3)]
    assert [version["id"] for version in records["a"]["versions"]] == ["a-r1", "a-r3", "a-r4"]
    assert records["a"]["current_version"] == "a-r3"
    assert read_version_pdfs(records["b"], tmp_path) == [make_pdf(3), make_pdf(4)]
    assert sorted(api.downloaded_paths) == sorted(api.files)


def test_fetch_lists_all_venues_with_short_pages_and_assigns_each_status(api, fetch_papers):
    api.max_page_size = 2
    api.add_venue("Odd.cc", 2, submission_name="Paper", rejected_venue_id="Odd.cc/No")
    for number in range(5):
        api.add_submission(V1_VENUE, f"old{number}", [make_pdf(number)])
    api.add_reply("old0", "d", "Decision", decision="Reject")
    api.add_reply("old1", "m", "Meta_Review", recommendation="Accept (Poster)")
    api.add_submission(V1_VENUE, "left", [make_pdf("left")], "Withdrawn_Submission")
    api.add_submission(V1_VENUE, "migrated", [make_pdf("m")], "Migrated_Blind_Submission")["original"] = (
        "source"
    )
    api.add_submission(V1_VENUE, "source", [make_pdf("m")], "Submission")
    api.add_submission(V2_VENUE, "in", [make_pdf("in")], venueid=V2_VENUE)
    api.add_submission(V2_VENUE, "desk", [make_pdf("desk")], venueid=f"{V2_VENUE}/Desk_Rejected_Submission")
    api.add_submission("Odd.cc", "out", [make_pdf("out")], venueid="Odd.cc/No")
    assert {name: record["status"] for name, record in fetch_papers().items()} == {
        **dict.fromkeys(("old2", "old3", "old4", "migrated"), "submitted"),
        **{"old0": "rejected", "old1": "accepted", "left": "withdrawn"},
        **{"in": "accepted", "desk": "desk_rejected", "out": "rejected"},
    }
    assert len(fetch_papers(limit=3)) == 3


def test_history_is_paginated_when_longer_than_page(api, fetch_papers):
    api.add_submission(V1_VENUE, "a", [make_pdf(1)] + [make_pdf(2)] * 1000)
    assert len(fetch_papers(V1_VENUE)["a"]["versions"]) == 2


def test_replies_have_type_thread_and_rating(api, fetch_papers):
    api.add_venue(V2_VENUE, 2, review_name="Assessment")
    api.add_submission(V2_VENUE, "a", [make_pdf(1)])
    api.add_reply("a", "r", "Assessment", rating="7.5: Good", confidence=4)
    api.add_reply("a", "response", "Official_Comment", parent_id="r", signer="Authors")
    api.add_reply("a", "again", "Official_Comment", parent_id="response", rating=9)
    api.add_reply("a", "form", "Rebuttal", signer="Authors")
    api.add_reply("a", "words", "Review", recommendation="Accept with 2 changes")
    api.add_reply("a", "m", "Meta_Review")
    api.add_reply("a", "w", "Withdrawal", signer="Authors")
    api.add_reply("a", "loop", "Comment", parent_id="loop")
    assert [
        (reply["type"], reply["thread"], reply["rating"]) for reply in fetch_papers(V2_VENUE)["a"]["reviews"]
    ] == [
        ("review", "r", 7.5),
        ("rebuttal", "r", None),
        ("comment", "r", None),
        ("rebuttal", "form", None),
        ("review", "words", None),
        ("meta_review", "m", None),
        ("comment", "w", None),
        ("comment", "loop", None),
    ]


@for_both_api_versions
def test_fetch_excludes_private_data_unless_private_is_set(api, fetch_papers, tmp_path, venue):
    private_fields = {"authors": {"value": ["CONFIDENTIAL"], "readers": PRIVATE}} if venue == V2_VENUE else {}
    api.add_submission(venue, "a", [make_pdf("CONFIDENTIAL")], revision_readers=PRIVATE, **private_fields)
    api.add_revision("a", make_pdf(2))
    api.add_submission(venue, "CONFIDENTIAL", [make_pdf(3)], readers=PRIVATE)
    api.add_reply("a", "CONFIDENTIAL-1", "Official_Review", readers=PRIVATE)
    api.add_reply("a", "CONFIDENTIAL-2", "Official_Review")["nonreaders"] = ["Authors"]
    api.add_reply("a", "open", "Comment", parent_id="CONFIDENTIAL-1", comment=f"Write to {ACCOUNT}.")
    public_records = fetch_papers(venue)
    assert read_version_pdfs(public_records["a"], tmp_path) == [make_pdf(2)]
    assert public_records["a"]["reviews"][0]["content"] == {"comment": "Write to [EMAIL]."}
    assert "CONFIDENTIAL" not in json.dumps(public_records)
    assert len(api.downloaded_paths) == 1

    all_records = fetch_papers(venue, private=True)
    assert (len(all_records), len(all_records["a"]["versions"]), len(all_records["a"]["reviews"])) == (
        2,
        2,
        3,
    )
    assert fetch_papers(venue) == public_records


@for_both_api_versions
def test_store_contains_no_email_address(api, fetch_papers, tmp_path, venue):
    api.add_submission(venue, "a", [make_pdf(1)], authorids=["ann@example.org"])
    api.add_reply("a", "r", "Comment", comment="Ask bo@example.org.")["signatures"] = ["cy@example.org"]
    fetch_papers(venue)
    harvest.export(tmp_path, tmp_path / "all.warc")
    warc_text = (tmp_path / "all.warc").read_text()
    assert "Ask [EMAIL]." in warc_text and "@example.org" not in warc_text


def test_record_replaces_lone_surrogate_and_out_of_range_date(api, fetch_papers):
    api.add_submission(V1_VENUE, "a", [make_pdf(1)], title="Cut \ud83d")["cdate"] = 16 * 10**14
    paper = fetch_papers(V1_VENUE)["a"]
    assert (paper["title"], paper["date"]) == ("Cut ?", "2020-09-13")


@for_both_api_versions
def test_non_pdf_upload_is_downloaded_once(api, fetch_papers, venue):
    api.add_submission(venue, "a", [make_pdf(1), b"PK a Word file" * 100])
    api.add_submission(venue, "b", [make_pdf(2)])
    fetch_papers(venue)
    fetch_papers(venue, refresh=True)
    assert sorted(api.downloaded_paths) == sorted(api.files)


def test_rejected_venue_listing_is_skipped_unless_venue_is_requested(api, fetch_papers, caplog):
    api.add_submission(V1_VENUE, "a", [make_pdf(1)])
    api.inject("invitation=New.cc", 400, headers=JSON_HEADERS, body=b"{}")
    assert list(fetch_papers()) == ["a"]
    assert f"{V2_VENUE}/-/Submission is skipped" in caplog.text
    with pytest.raises(harvest.CheckFailed, match="cannot be listed"):
        fetch_papers(V2_VENUE, refresh=True)


@for_both_api_versions
def test_record_lists_hidden_and_missing_versions(api, fetch_papers, tmp_path, venue):
    api.add_submission(
        venue,
        "a",
        [make_pdf(1), "/pdf/lost.pdf", b"<html>", "https://arxiv.example/abs/1", make_pdf(5), make_pdf(6)],
    )
    api.inject("id=a-r1", 403, headers=JSON_HEADERS, body=json.dumps({"message": ACCOUNT}).encode())
    api.add_submission(venue, "b", [make_pdf(7), make_pdf(8)])
    api.inject("referent=b" if venue == V1_VENUE else "note.id=b", 403, headers=JSON_HEADERS, body=b"{}")
    api.add_submission(venue, "c", [])
    records = fetch_papers(venue)
    assert read_version_pdfs(records["a"], tmp_path) == [make_pdf(5), make_pdf(6)]
    assert [missing_version["reason"] for missing_version in records["a"]["missing_versions"]] == [
        "hidden",
        "not_found",
        "not_pdf",
        "off_site",
    ]
    assert read_version_pdfs(records["b"], tmp_path) == [make_pdf(8)]
    assert records["b"]["missing_versions"] == [{"id": None, "reason": "history_hidden"}]
    assert records["c"]["versions"] == []


def test_fetch_downloads_no_pdf_when_below_min_versions(api, fetch_papers):
    api.add_submission(V1_VENUE, "a", [make_pdf(1), make_pdf(1)])
    assert fetch_papers(V1_VENUE, min_versions=2)["a"]["missing_versions"] == [
        {"id": "a-r1", "reason": "too_few_to_fetch"}
    ]
    assert not api.downloaded_paths


@pytest.mark.parametrize(
    ("member_template", "expected_request_count"),
    [("{number}_{title}.pdf", 2), ("all/{id}.pdf", 2), ("{letter}.pdf", 26)],
)
def test_current_files_are_batched_when_archive_members_are_identifiable(
    api, fetch_papers, tmp_path, member_template, expected_request_count
):
    api.zip_member_template = member_template
    for number in range(25):
        api.add_submission(V2_VENUE, f"paper{number:02}", [make_pdf(number)])
    assert [read_version_pdfs(record, tmp_path) for record in fetch_papers(V2_VENUE).values()] == [
        [make_pdf(number)] for number in range(25)
    ]
    assert len(api.find_requests("/attachment") + api.find_requests("/pdf")) == expected_request_count


def test_fetch_waits_for_quota_reset(api, fetch_papers, capsys, caplog):
    api.file_quota = 2, 0.4
    api.add_submission(V1_VENUE, "a", list(map(make_pdf, range(5))))
    assert len(fetch_papers(V1_VENUE)["a"]["versions"]) == 5
    assert (len(api.downloaded_paths), len(api.find_requests("/pdf"))) == (5, 7)
    stdout, log_text = capsys.readouterr().out, caplog.text
    assert not stdout
    assert "Requests: 5, or under an hour at 36 per hour" in log_text
    assert "Requests: 3, or 1.5 hours at 2 per hour" in log_text


def test_rate_limit_pause_persists_across_runs(api, fetch_papers):
    api.file_quota = 0, 3 * 86400
    api.add_submission(V1_VENUE, "a", [make_pdf(1)])
    for _ in range(2):
        with pytest.raises(harvest.CheckFailed, match="pause of 4320 minutes"):
            fetch_papers(V1_VENUE)
    assert len(api.find_requests("/pdf")) == 1


def test_killed_fetch_resumes_without_repeating_downloads(api, tmp_path):
    api.add_submission(V1_VENUE, "a", list(map(make_pdf, range(4))))
    command = [HARVEST_EXECUTABLE, "openreview", "--venue", V1_VENUE, "--data", tmp_path]
    with (
        api.stall("id=a-r3") as request_received,
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
    ):
        assert request_received.wait(60)
        process.kill()
        api.inject("id=a-r3", 500, times=1)
    assert harvest.status(tmp_path).sources["openreview"].pending == 1
    api.requests.clear()
    rerun = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert rerun.stdout.split()[-3:] == ["openreview", "fetched", "1"]
    assert api.find_requests() == [*api.find_requests("/login"), *api.find_requests("/references/pdf")]
    assert sorted(api.downloaded_paths) == sorted(api.files)


@pytest.mark.parametrize("paper_count", [1, 3])
@pytest.mark.parametrize("revision_readers", [None, ["everyone"]])
def test_file_replaced_after_listing_is_not_stored_as_listed_version(
    api, fetch_papers, tmp_path, paper_count, revision_readers
):
    for number in range(paper_count):
        api.add_submission(V2_VENUE, f"p{number}", [make_pdf(number)], revision_readers=revision_readers)
    api.inject("pdf", 503)
    with pytest.raises(harvest.CheckFailed, match="could not be fetched"):
        fetch_papers(V2_VENUE)
    api.clear_injected_errors()
    api.add_revision("p0", make_pdf("later"), revision_readers)
    assert read_version_pdfs(fetch_papers(V2_VENUE)["p0"], tmp_path)[0] == (
        make_pdf(0) if revision_readers else make_pdf("later")
    )
    assert read_version_pdfs(fetch_papers(V2_VENUE, refresh=True)["p0"], tmp_path) == [make_pdf(0)] * bool(
        revision_readers
    ) + [make_pdf("later")]
    assert len(api.downloaded_paths) == len(set(api.downloaded_paths))


@for_both_api_versions
def test_refresh_fetches_only_changes_and_detects_deletions(api, fetch_papers, venue):
    for name in "abcd":
        api.add_submission(venue, name, [make_pdf(name), make_pdf(name * 2)])
    before = fetch_papers(venue)
    api.clear_logs()
    assert fetch_papers(venue) == before
    assert not api.requests

    added_path = api.add_revision("a", make_pdf("new"))
    api.add_reply("b", "r", "Official_Review", rating=3)
    api.notes["c"]["readers"] = PRIVATE
    del api.notes["d"]
    after = fetch_papers(venue, refresh=True)
    assert api.downloaded_paths == [added_path]
    assert len(api.find_requests("referent=") + api.find_requests("note.id=")) == 1
    assert (len(after["a"]["versions"]), after["b"]["review_ids"]) == (3, ["r"])
    assert (after["c"].reason, after["d"].reason) == ("deleted", "deleted")


def test_refresh_keeps_versions_when_history_request_fails(api, fetch_papers):
    for name in "abc":
        api.add_submission(V1_VENUE, name, [make_pdf(name), make_pdf(name * 2)])
    before = fetch_papers(V1_VENUE)
    api.notes["a"]["tmdate"] += 1
    api.notes["a"]["content"]["community_implementations"] = "A bot was here."
    api.inject("referent=a", 502)
    assert fetch_papers(V1_VENUE, refresh=True) == before


@pytest.mark.parametrize(
    ("status", "body"),
    [(503, b""), (200, b"<html>"), (200, b"[]"), (200, b'{"notes": [{"id": 3, "readers": ["everyone"]}]}')],
)
def test_fetch_fails_when_listing_response_is_invalid(api, fetch_papers, status, body):
    api.add_submission(V2_VENUE, "a", [make_pdf(1)])
    api.inject("after=", status, body=body)
    with pytest.raises(harvest.CheckFailed, match="cannot be listed"):
        fetch_papers(V2_VENUE)
    api.clear_injected_errors()
    assert list(fetch_papers(V2_VENUE)) == ["a"]


def test_fetch_raises_input_error_when_venue_is_unknown(api, fetch_papers):
    with pytest.raises(harvest.InputError, match="no accessible venue 'Nowhere'"):
        fetch_papers("Nowhere")


def test_guest_fetch_stops_at_browser_challenge(api, fetch_papers, monkeypatch):
    monkeypatch.delenv("OPENREVIEW_USERNAME")
    monkeypatch.delenv("OPENREVIEW_PASSWORD")
    api.add_submission(V2_VENUE, "a", [make_pdf(1)])
    with pytest.raises(harvest.CheckFailed, match=r"browser challenge.*OPENREVIEW_USERNAME"):
        fetch_papers(V2_VENUE)
    assert len(api.find_requests("/notes")) == 1
    api.is_guest_challenge_enabled = False
    api.inject("/pdf", 403, body=b"<html>")
    with pytest.raises(harvest.CheckFailed, match="browser challenge"):
        fetch_papers(V2_VENUE)


def test_login_error_omits_account_name(api, fetch_papers, monkeypatch):
    monkeypatch.setenv("OPENREVIEW_PASSWORD", "wrong")
    with pytest.raises(harvest.CheckFailed, match="rejected the login") as error_info:
        fetch_papers(V2_VENUE)
    assert ACCOUNT not in str(error_info.value)


@pytest.mark.parametrize("token", ["secret\nwrapped", "secret…"])
def test_invalid_token_error_names_variable_but_not_value(api, fetch_papers, monkeypatch, token):
    monkeypatch.setenv("OPENREVIEW_TOKEN", token)
    with pytest.raises(harvest.InputError, match="OPENREVIEW_TOKEN") as error_info:
        fetch_papers(V2_VENUE)
    assert "secret" not in str(error_info.value)


def test_login_uses_mfa_code_or_totp_secret(api, fetch_papers, monkeypatch):
    secret = pyotp.random_base32()
    api.accepts_code = lambda code: code == "123456" or pyotp.TOTP(secret).verify(code, valid_window=1)
    api.add_submission(V1_VENUE, "a", [make_pdf(1)])
    with pytest.raises(harvest.CheckFailed, match="OPENREVIEW_MFA_CODE"):
        fetch_papers(V1_VENUE)
    monkeypatch.setenv("OPENREVIEW_MFA_CODE", "123 456")
    assert list(fetch_papers(V1_VENUE)) == ["a"]
    monkeypatch.setenv("OPENREVIEW_MFA_CODE", "wrong")
    with pytest.raises(harvest.CheckFailed, match="rejected the login"):
        fetch_papers(V1_VENUE, refresh=True)
    monkeypatch.setenv("OPENREVIEW_TOTP_SECRET", secret)
    assert list(fetch_papers(V1_VENUE, refresh=True)) == ["a"]


def test_expired_login_is_renewed_and_secrets_are_not_stored(
    api, fetch_papers, tmp_path, monkeypatch, capsys, caplog
):
    api.add_submission(V1_VENUE, "a", [make_pdf(1)], abstract="An echo of secret-token-0")
    api.inject("/pdf", 401, times=1)
    assert len(fetch_papers(V1_VENUE)["a"]["versions"]) == 1
    assert len(api.tokens) == 2
    harvest.export(tmp_path, tmp_path / "all.warc")
    output_text = (tmp_path / "all.warc").read_text() + "".join(capsys.readouterr()) + caplog.text
    assert "An echo" in output_text
    assert not any(secret in output_text for secret in ("secret-token", PASSWORD))

    monkeypatch.delenv("OPENREVIEW_USERNAME")
    monkeypatch.delenv("OPENREVIEW_PASSWORD")
    monkeypatch.setenv("OPENREVIEW_TOKEN", api.tokens[0])
    fetch_papers(V1_VENUE, refresh=True)
    api.tokens.clear()
    with pytest.raises(harvest.CheckFailed, match="token has expired"):
        fetch_papers(V1_VENUE, refresh=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask a.b+c@cs.example.org.", "Ask [EMAIL]."),
        ("{ann, bo}@example.org or ****@example.org", "[EMAIL] or [EMAIL]"),
        ("[ann, bo]@example.org or (cy|di)@example.org", "[EMAIL] or [EMAIL]"),
        ("ann@cs. example.org, bo@ example.com or cy @example.edu", "[EMAIL], [EMAIL] or [EMAIL]"),
        ("We give P @1. Common sense and pass@k. net", "We give P @1. Common sense and pass@k. net"),
        ("pass@k and mAP@0.5 and Recall@10.The end", "pass@k and mAP@0.5 and Recall@10.The end"),
    ],
)
def test_redact_emails_replaces_only_email_addresses(text, expected):
    assert redact_emails({"texts": [text]}) == {"texts": [expected]}


def test_missing_library_error_names_extra_and_compiler(api, fetch_papers, monkeypatch):
    monkeypatch.setitem(sys.modules, "openreview", None)
    with pytest.raises(harvest.InputError, match=r"`openreview` extra.*C\+\+ compiler"):
        fetch_papers(V2_VENUE)
