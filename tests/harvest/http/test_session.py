"""Tests of `Session` against loopback servers."""

import gzip
import json
import logging
import random
import time
from contextlib import suppress

import pytest

import harvest
from harvest.core.source import open_round
from harvest.core.store import lock_store
from harvest.http.session import Host, Quota, RequestError, Session
from harvest.news.example.server import QuietHandler, serve_on_loopback
from tests.fakes.notes import FakeNotesApi
from tests.fakes.notes_source import API_URL, Notes

API_HOST, FILE_HOST = "api.notes.example", "files.notes.example"
TOKEN, API_KEY = "token-0123456789", "key/0123456789"
AUTHENTICATED_HOST = Host(API_HOST, headers={"Authorization": f"Bearer {TOKEN}"}, params={"api_key": API_KEY})


@pytest.fixture
def api(monkeypatch):
    with FakeNotesApi().serve() as service:
        monkeypatch.setenv("HARVEST_MIRRORS", f"notes.example={service.base_url}")
        service.put_note("a", "A note.")
        yield service


@pytest.fixture
def run(tmp_path):
    with lock_store(tmp_path) as store, open_round(store, Notes(), None, refresh=False) as current_round:
        yield current_round


def test_session_sends_credentials_only_to_their_host_and_redacts_them(
    api, run, tmp_path, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    (netrc := tmp_path / ".netrc").write_text("default login someone password something")
    monkeypatch.setenv("NETRC", str(netrc))
    redirect_headers = {
        "Location": f"https://{FILE_HOST}/notes/a?api_key=key%2F0123456789",
        "Set-Cookie": "a=b",
    }
    api.inject("/moved", 302, headers=redirect_headers)
    api.inject("/echo", 200, body=f"next: {TOKEN} {API_KEY}".encode(), headers={"ETag": TOKEN})
    api.inject("/dropped", None)

    with Session(run, [AUTHENTICATED_HOST, Host(FILE_HOST)]) as session:
        redirected_response, echo_response = (
            session.fetch(f"{API_URL}/{path}") for path in ("moved", "echo")
        )
        http_response = session.get(f"http://{API_HOST}/notes/a")
        with pytest.raises(RequestError) as raised:
            session.get(f"{API_URL}/dropped")

    api_request, files_request, _, http_request, *_ = api.requests
    assert api_request.headers["Authorization"] == f"Bearer {TOKEN}"
    assert api_request.url.endswith("api_key=key%2F0123456789")
    assert b"A note." in run.store.read_body(redirected_response)
    assert http_response.url == f"http://{API_HOST}/notes/a"
    assert not any(
        {"Authorization", "Cookie"} & set(request.headers) for request in (files_request, http_request)
    )
    outputs = [
        files_request,
        http_request,
        caplog.text,
        raised.value,
        AUTHENTICATED_HOST,
        echo_response,
        run.store.read_body(echo_response),
    ]
    outputs += [file.read_bytes() for file in (tmp_path / "raw").iterdir()]
    assert "/moved" in caplog.text and "0123456789" not in repr(outputs)


def test_session_follows_redirects_only_to_allowed_hosts(api, run, tmp_path):
    (local_path := tmp_path / "local.txt").write_text("Not for the store.")
    locations = {
        "other-host": f"https://{FILE_HOST}/notes/a",
        "file": local_path.as_uri(),
        "loop": "/loop",
        "bad": "https://[/",
    }
    for path, location in (locations | {"same-host": f"{api.base_url}/notes/a"}).items():
        api.inject(f"{API_URL}/{path}", 307, headers={"Location": location})

    with Session(run, [Host(API_HOST)]) as session:
        causes = [session.fetch(f"{API_URL}/{path}").failure.cause for path in locations]
        assert not session.fetch(f"{API_URL}/same-host").failure
    assert causes == ["off_site", "off_site", "redirect_loop", "bad_url"] and not api.find_requests(FILE_HOST)
    with (
        Session(None, [Host(API_HOST), Host(FILE_HOST)]) as session,
        pytest.raises(RequestError, match="form"),
    ):
        session.get(f"{API_URL}/other-host", json={"password": "secret"})


def test_session_limits_retries_and_persists_pauses(api, run):
    api.inject("/notes/a", 429, times=2, headers={"Retry-After": "0"})
    api.inject("/down", 500)
    api.inject("/truncated", 200, body=b"half", headers={"Content-Length": "99"})
    api.inject("/later", 429, body=b'{"wait": 3600}')
    host = Host(API_HOST, parse_retry_delay=lambda body: json.loads(body)["wait"])

    with Session(run, [host]) as session:
        assert not session.fetch(f"{API_URL}/notes/a").failure
        assert [session.fetch(f"{API_URL}/{path}").failure.cause for path in ("down", "truncated")] == [
            "server_error",
            "network_error",
        ]
    for _ in range(2):
        with Session(run, [host]) as session, pytest.raises(harvest.CheckFailed, match="60 minutes"):
            session.fetch(f"{API_URL}/later")
    assert [len(api.find_requests(path)) for path in ("/notes/a", "/down", "/later")] == [3, 3, 1]


def test_quota_applies_across_sessions_and_only_to_its_paths(api, run):
    host = Host(API_HOST, quotas=[Quota(2, 3600, ("/pdf",))])
    for path in ("pdf/1", "notes/a", "pdf/2", "notes/b"):
        with Session(run, [host]) as session:
            session.fetch(f"{API_URL}/{path}")
    with Session(run, [host]) as session, pytest.raises(harvest.CheckFailed, match="60 minutes"):
        session.fetch(f"{API_URL}/pdf/3")
    assert len(api.requests) == 4


def test_fetch_raises_when_host_fails_consecutively(api, run):
    api.inject_outage()
    with (
        Session(run, [Host(API_HOST)]) as session,
        pytest.raises(harvest.CheckFailed, match="16 consecutive URLs"),
    ):
        for number in range(20):
            session.fetch(f"{API_URL}/notes/{number}")


def test_fetch_limits_decompressed_size_and_applies_validator(api, run):
    api.inject("/big", 200, body=b" " * 2001)
    api.inject("/compressed", 200, body=gzip.compress(b" " * 10**6), headers={"Content-Encoding": "gzip"})
    api.inject("/fits", 200, body=gzip.compress(b" " * 2000), headers={"Content-Encoding": "gzip"})
    with Session(run, [Host(API_HOST)], max_bytes=2000) as session:
        assert [session.fetch(f"{API_URL}/{path}").failure.cause for path in ("big", "compressed")] == [
            "too_large"
        ] * 2
        assert run.store.read_body(session.fetch(f"{API_URL}/fits")) == b" " * 2000
        assert not session.fetch(
            f"{API_URL}/notes/a", validate=lambda response, _: response.with_failure("login")
        ).digest


@pytest.mark.parametrize("prefix", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_fetch_times_out_when_server_sends_slowly(run, monkeypatch, prefix):
    class SlowHandler(QuietHandler):
        def do_GET(self):
            self.close_connection = True
            with suppress(OSError):
                self.wfile.write(prefix)
                for _ in range(100):
                    self.wfile.write(b"x")
                    time.sleep(0.02)

    with serve_on_loopback(SlowHandler) as origin:
        monkeypatch.setenv("HARVEST_MIRRORS", f"{API_HOST}={origin}")
        with Session(run, [Host(API_HOST)], timeout=0.15) as session:
            assert session.fetch(f"{API_URL}/slow").failure.cause == "network_error"


def test_large_body_is_stored_as_file_and_verified(api, tmp_path):
    pdf = random.Random(0).randbytes(2**20)
    api.inject("/paper.pdf", 200, body=pdf)
    with pytest.raises(harvest.InputError, match="corrupt"), lock_store(tmp_path) as store:
        with (
            open_round(store, Notes(), None, refresh=False) as run,
            Session(run, [Host(API_HOST)]) as session,
        ):
            response = session.fetch(f"{API_URL}/paper.pdf")
        (file,) = tmp_path.rglob(response.digest)
        assert file.read_bytes() == store.read_body(response) == pdf
        file.write_bytes(pdf[:-1])
        store.read_body(response)
