"""Tests of the `Source` interface and of rounds, with a minimal API source."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import harvest
from harvest.core.source import open_round
from harvest.core.store import lock_store
from harvest.registry import SOURCE_ENTRIES
from tests.fakes import notes_source
from tests.fakes.notes import FakeNotesApi
from tests.fakes.notes_source import Notes
from tests.shared import REPOSITORY_ROOT

REGISTRY_ENTRY = ("tests.fakes.notes_source:Notes", "Harvest invented notes.")
MAIN_PROGRAM = (
    f"from harvest.registry import SOURCE_ENTRIES; SOURCE_ENTRIES['notes'] = {REGISTRY_ENTRY}; "
    "from harvest.cli.main import main; main()"
)


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setitem(SOURCE_ENTRIES, "notes", REGISTRY_ENTRY)
    with FakeNotesApi().serve() as service:
        monkeypatch.setenv("HARVEST_MIRRORS", f"notes.example={service.base_url}")
        for note_id in "abcdef":
            service.put_note(note_id, f"Note {note_id}.")
        yield service


def fetch_texts(data_directory, limit=None, **options):
    """Fetch the notes, and return the text or the failure reason of each id."""
    harvest.fetch(Notes(), data_directory, limit=limit, **options)
    return dict(
        (outcome.id, outcome.reason)
        if isinstance(outcome, harvest.FailedInput)
        else (outcome.record["id"], outcome.record["abstract"])
        for outcome in harvest.outcomes(Notes(), data_directory, limit=limit)
    )


def parse_note_ids(urls):
    """Return the note id of each URL, skipping the listing URL."""
    return [url.rpartition("/")[2] for url in urls if "?" not in url]


def start_harvest(*arguments):
    command = [sys.executable, "-c", MAIN_PROGRAM, *map(str, arguments)]
    return subprocess.Popen(command, cwd=REPOSITORY_ROOT, stdout=subprocess.PIPE, text=True)


def test_refresh_fetches_changes_and_deletes_only_on_deletion_notice(api, tmp_path):
    initial_texts = fetch_texts(tmp_path)
    api.put_note("a", "Corrected.")
    api.put_note("g", "New.")
    api.put_note("b", "Note b.")
    api.put_note("c", "Unavailable.")
    api.inject("/notes/c", 503)
    del api.texts["d"], api.texts["e"]
    api.inject("/notes/e", 410)
    api.clear_logs()
    assert fetch_texts(tmp_path) == initial_texts and not api.requests

    assert fetch_texts(tmp_path, refresh=True) == initial_texts | {
        "a": "Corrected.",
        "e": "deleted",
        "g": "New.",
    }
    assert parse_note_ids(api.sent_urls) == ["a", "g"] and not api.find_requests("/notes/f")

    api.clear_injected_errors()
    assert fetch_texts(tmp_path, refresh=True) == initial_texts | {
        "a": "Corrected.",
        "c": "Unavailable.",
        "e": "deleted",
        "g": "New.",
    }


def test_refresh_resumes_when_killed_and_results_reach_status_and_export(api, tmp_path):
    fetch_texts(tmp_path)
    for note_id in "abcdef":
        api.put_note(note_id, "Second.")
    api.clear_logs()
    with (
        api.stall("/notes/d") as request_arrived,
        start_harvest("notes", "--refresh", "--data", tmp_path) as process,
    ):
        assert request_arrived.wait(30)
        process.kill()

    assert (
        start_harvest("notes", "--topic", "all", "--refresh", "--data", tmp_path).communicate()[0].split()[-1]
        == "6"
    )
    assert parse_note_ids(request.url for request in api.requests) == list("abcddef")
    assert len(api.find_requests("topic")) == 1
    assert harvest.status(tmp_path).sources["notes"].fetched == 6
    harvest.export(tmp_path, tmp_path / "notes.jsonl", source="notes")
    lines = (tmp_path / "notes.jsonl").read_text().splitlines()
    assert [json.loads(line)["abstract"] for line in lines] == ["Second."] * 6
    assert harvest.export(tmp_path, tmp_path / "notes.warc").to_rows() == [("exported", 6)]


@pytest.mark.parametrize(("url_substring", "status"), [("topic", 404), ("/notes/", 503), ("/notes/", 403)])
def test_refresh_raises_and_retains_records_when_service_fails(api, tmp_path, url_substring, status):
    initial_texts = fetch_texts(tmp_path)
    for note_id in "abcdef":
        api.put_note(note_id, "Second.")
    api.inject(url_substring, status)

    with pytest.raises(harvest.CheckFailed):
        harvest.fetch(Notes(), tmp_path, refresh=True)
    assert [outcome.record["abstract"] for outcome in harvest.outcomes(Notes(), tmp_path)] == list(
        initial_texts.values()
    )
    api.clear_injected_errors()
    assert set(fetch_texts(tmp_path, refresh=True).values()) == {"Second."}


def test_refresh_retains_selection_when_limit_is_set(api, tmp_path):
    assert list(fetch_texts(tmp_path, limit=2)) == ["a", "b"]
    api.texts = dict(reversed(api.texts.items()))
    assert list(fetch_texts(tmp_path, limit=2, refresh=True)) == ["a", "b"]


def test_round_supports_incremental_listing_batches_and_deletion_notices(tmp_path):
    kept_target, deleted_target = (
        harvest.Target(f"https://api.notes.example/{number}", version="1") for number in (1, 2)
    )
    with lock_store(tmp_path) as store:
        with open_round(store, Notes(), None, refresh=False) as run:
            assert run.last_success_time is None
            run.put((target, b"text") for target in run.select(lambda: [kept_target, deleted_target]))
        with open_round(store, Notes(), None, refresh=True) as run:
            assert run.last_success_time
            assert not any(
                run.needs_fetch(target.url, target.version) for target in run.select(list, changes_only=True)
            )
            assert run.needs_fetch(kept_target.url, "2")
            run.delete([deleted_target.url])
            assert store.read_body(run.get_stored_response(kept_target.url)) == b"text"
            assert run.get_stored_response(deleted_target.url).failure.cause == "deleted"


def test_documentation_quotes_notes_source_verbatim():
    assert (
        Path(notes_source.__file__).read_text() in (REPOSITORY_ROOT / "docs/adding-a-source.md").read_text()
    )
