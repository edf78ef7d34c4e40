"""Tests of the raw store with killed processes, concurrent runs, corruption and other format versions."""

import gzip
import hashlib
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing
from resource import RLIMIT_FSIZE, setrlimit

import pytest

import harvest
from harvest.core.responses import Response
from harvest.core.store import lock_store, open_store
from harvest.news import reader
from tests.fakes import CHALLENGE_PAGE, make_article, make_nytimes_url
from tests.fakes.runs import HARVEST_COMMAND, MARCH, fetch_outcomes, make_list_source, wait_until
from tests.shared import REPOSITORY_ROOT

SAMPLE_STORE_PATH = REPOSITORY_ROOT / "tests/harvest/samples" / "store-1.sqlite.gz"


def start_crawl(data_directory, **options):
    arguments = ["nytimes", "--start", "2016-03-01", "--end", "2016-03-31", "--data", str(data_directory)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*HARVEST_COMMAND, *arguments], **pipes, **options)


def publish_articles(web, count):
    for number in range(count):
        web.archive.add(make_nytimes_url(number), make_article(make_nytimes_url(number)))


def write_sample_store(data_directory):
    """Write the sample store of format 1 into `data_directory`, and return its path."""
    path = data_directory / "raw" / "store.sqlite"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress(SAMPLE_STORE_PATH.read_bytes()))
    return path


def test_crawl_repeats_only_in_flight_requests_when_interrupted(web, tmp_path):
    publish_articles(web, 60)
    web.archive.rows_per_page = 20
    source = harvest.NYTimes(**MARCH)
    expected = fetch_outcomes(source, tmp_path / "uninterrupted")
    web.archive.requests.clear()
    data_directory = tmp_path / "interrupted"

    with (
        web.archive.stall("resumeKey") as request_arrived,
        start_crawl(data_directory, process_group=0) as process,
    ):
        assert request_arrived.wait(30)
        # Kill the process group, or the child could store the stalled response before it exits.
        os.killpg(process.pid, signal.SIGKILL)
    with (
        web.archive.stall("story-7.html") as request_arrived,
        start_crawl(data_directory, process_group=0) as process,
    ):
        assert request_arrived.wait(30)
        wait_until(lambda: harvest.status(data_directory).sources["nytimes"].pending == 1)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130

    assert fetch_outcomes(source, data_directory) == expected
    repeated_urls = [
        url for url, count in Counter(request.url for request in web.requests).items() if count > 1
    ]
    assert len(repeated_urls) == 2 and "resumeKey" in repeated_urls[0] and "story-7.html" in repeated_urls[1]


def test_crawl_loses_no_articles_when_killed_at_random_times(web, tmp_path):
    publish_articles(web, 600)
    for request_count in sorted(random.sample(range(3, 500), 3)):
        with start_crawl(tmp_path) as process:
            wait_until(lambda request_count=request_count: len(web.archive.requests) >= request_count)
            process.kill()

    results = fetch_outcomes(harvest.NYTimes(**MARCH), tmp_path)

    assert sum(isinstance(result, dict) for result in results.values()) == 600
    assert len(web.archive.find_requests("story")) <= 600 + 3 * 16


def test_crawl_child_exits_when_parent_is_killed(web, tmp_path):
    publish_articles(web, 20)
    with web.archive.stall("/cdx/") as request_arrived, start_crawl(tmp_path) as process:
        assert request_arrived.wait(30)
        process.kill()
        process.wait()
        time.sleep(0.5)
    time.sleep(0.5)

    assert not web.archive.find_requests("story")


def test_crawl_waits_when_store_is_locked(web, tmp_path):
    publish_articles(web, 20)
    with web.archive.stall("story-7.html") as request_arrived:
        first_process = start_crawl(tmp_path)
        assert request_arrived.wait(30)
        second_process = start_crawl(tmp_path)
        assert any("Waiting" in line for line in second_process.stderr)

    assert first_process.communicate()[0] == second_process.communicate()[0]
    assert first_process.returncode == second_process.returncode == 0
    assert len(web.archive.find_requests("story")) == 20


def test_crawl_stops_and_store_remains_usable_when_disk_is_full(web, tmp_path):
    publish_articles(web, 200)
    with start_crawl(tmp_path, preexec_fn=lambda: setrlimit(RLIMIT_FSIZE, (10**6, 10**6))) as process:
        assert "free space" in process.communicate()[1] and process.returncode == 2

    assert harvest.status(tmp_path).sources["nytimes"].pending
    assert harvest.fetch(harvest.NYTimes(**MARCH), tmp_path).fetched == 200


def test_store_records_validators_digests_and_times_but_no_block_page(web, tmp_path):
    url, blocked_url, body = make_nytimes_url(1), make_nytimes_url(2), make_article(make_nytimes_url(1))
    web.nytimes.add(url, body, headers={"ETag": '"v1"', "Last-Modified": "Sat, 05 Mar 2016 12:00:00 GMT"})
    web.nytimes.add(blocked_url, CHALLENGE_PAGE)
    harvest.fetch(
        make_list_source(tmp_path, [url, blocked_url], routes=["live"], permission="Letter"), tmp_path
    )

    with lock_store(tmp_path) as store:
        response = store.get_latest(url)
        assert (response.etag, response.last_modified) == ('"v1"', "Sat, 05 Mar 2016 12:00:00 GMT")
        assert response.digest == hashlib.sha256(body).hexdigest() and time.time() - response.fetch_time < 120
        assert not store.get_latest(blocked_url).digest

        store.add_responses([(Response(url, 200), b"A later version")])
        assert store.read_body(response) == body
        assert store.read_body(store.get_latest(url)) == b"A later version"


def test_store_reads_format_1(tmp_path):
    write_sample_store(tmp_path)

    outcomes = list(harvest.outcomes(harvest.NYTimes(**MARCH), tmp_path))

    assert outcomes[0].record["abstract"].startswith("An invented article.")
    assert [failure.reason for failure in harvest.status(tmp_path).missing] == ["challenge"]
    assert harvest.export(tmp_path, tmp_path / "out.jsonl").to_rows() == [("exported", 2), ("challenge", 1)]


def test_store_is_rejected_unmodified_when_format_is_newer(tmp_path):
    path = write_sample_store(tmp_path)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    original = path.read_bytes()

    for operation in (
        harvest.status,
        lambda data_directory: harvest.fetch(harvest.NYTimes(routes=["saved"]), data_directory),
    ):
        with pytest.raises(harvest.InputError, match=r"format 2.*Upgrade"):
            operation(tmp_path)
    assert path.read_bytes() == original


@pytest.mark.parametrize("corruption", ["header", "truncated", "body"])
def test_export_names_store_file_when_it_is_corrupt(tmp_path, corruption):
    path = write_sample_store(tmp_path)
    with closing(sqlite3.connect(path)) as connection:
        (body,) = connection.execute("SELECT zstd FROM bodies ORDER BY rowid DESC").fetchone()
    original = path.read_bytes()
    flipped = original.replace(body, body[:-20] + bytes([body[-20] ^ 1]) + body[-19:])
    contents = {"header": b"text" + original, "truncated": original[: len(original) // 2], "body": flipped}
    path.write_bytes(contents[corruption])

    with pytest.raises(harvest.InputError, match=r"store\.sqlite is corrupt"):
        harvest.export(tmp_path, tmp_path / "out.jsonl")
    assert {file.name for file in tmp_path.iterdir()} <= {"raw", "cache"}


def test_open_store_creates_no_files_when_store_is_absent(tmp_path):
    with pytest.raises(harvest.InputError, match="no raw store"), open_store(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def make_saved_source(directory, supported_count, unsupported_count):
    """Return a source of saved pages, of which the last `unsupported_count` have unsupported markup."""
    directory.mkdir()
    for number in range(supported_count + unsupported_count):
        page = make_article(make_nytimes_url(number))
        if number >= supported_count:
            page = page.replace(b"story-body-text story-content", b"redesigned")
        (directory / f"{number}.html").write_bytes(page)
    return harvest.NYTimes(saved=[str(directory)], routes=["saved"])


def test_outcomes_raises_only_when_most_of_many_pages_have_unsupported_markup(tmp_path):
    assert len(fetch_outcomes(make_saved_source(tmp_path / "few", 1, 4), tmp_path)) == 5
    assert len(fetch_outcomes(make_saved_source(tmp_path / "minority", 30, 12), tmp_path / "second")) == 42
    with pytest.raises(harvest.CheckFailed, match=r"12 of 15 .* no_body"):
        fetch_outcomes(make_saved_source(tmp_path / "most", 3, 12), tmp_path / "third")


def test_outcomes_are_identical_with_multiple_processes(tmp_path, monkeypatch):
    source = make_saved_source(tmp_path / "pages", 40, 3)
    single_process_results = fetch_outcomes(source, tmp_path)
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setattr(reader, "ARTICLES_PER_BATCH", 4)
    monkeypatch.setattr(reader, "_choose_worker_count", lambda _: 3)
    monkeypatch.setattr(reader, "extract", None)

    assert list(fetch_outcomes(source, tmp_path).items()) == list(single_process_results.items())
