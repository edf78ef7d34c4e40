"""Tests that no credential appears in logs, the store, exports or errors, for any service response."""

import json
import logging
import sqlite3
import traceback
from compression import zstd
from contextlib import ExitStack, closing
from urllib.parse import quote

import pytest

import harvest
from harvest.scholarly.openreview.source import OpenReview
from tests.fakes import istex, openreview
from tests.fakes.any_site import AnySite
from tests.fakes.pubmed import EUtilities, make_citation

# An alphanumeric part of the secret, which is the same in every encoding.
SECRET_MARKER = "7c3e9a1f"
SECRET = f"to/ken+{SECRET_MARKER}="
ENCODED_SECRETS = " ".join(
    [SECRET, quote(SECRET), quote(SECRET, safe=""), json.dumps(SECRET).replace("/", "\\/")]
)


# Each setup function returns (fake service, source, URL substrings of the requests that send the secret).
def setup_istex_token(stack, monkeypatch):
    api = stack.enter_context(istex.serve_istex(monkeypatch))
    monkeypatch.setenv("ISTEX_TOKEN", SECRET)
    monkeypatch.setattr(istex, "TOKEN", SECRET)
    api.add(istex.make_document("a", title=SECRET))
    api.files[istex.make_identifier("a"), "tei"] = istex.make_tei(ENCODED_SECRETS)
    return api, harvest.Istex(query="tides", fulltext=("tei",)), ["scroll", "fulltext"]


def setup_pubmed_key(stack, monkeypatch):
    api = stack.enter_context(EUtilities().serve())
    monkeypatch.setenv("HARVEST_MIRRORS", f"{api.host}={api.base_url}")
    monkeypatch.setenv("NCBI_API_KEY", SECRET)
    api.add(1, make_citation(1, qualifiers=[ENCODED_SECRETS]))
    return api, harvest.PubMed(query="tides"), ["esearch", "efetch"]


def setup_openreview_token(stack, monkeypatch):
    site = stack.enter_context(openreview.serve_openreview(monkeypatch))
    monkeypatch.setenv("OPENREVIEW_TOKEN", SECRET)
    site.tokens.append(SECRET)
    site.add_venue("A.cc", 2)
    site.add_submission("A.cc", "paper", [f"%PDF-1.4 {ENCODED_SECRETS}".encode()], title=SECRET)
    return site, OpenReview(venues=("A.cc",)), ["invitation=", "/pdf"]


def setup_openreview_password(stack, monkeypatch):
    site = stack.enter_context(openreview.serve_openreview(monkeypatch))
    monkeypatch.setenv("OPENREVIEW_PASSWORD", SECRET)
    monkeypatch.setenv("OPENREVIEW_MFA_CODE", f"code{SECRET_MARKER}")
    monkeypatch.setattr(openreview, "PASSWORD", SECRET)
    site.accepts_code = lambda code: code == f"code{SECRET_MARKER}"
    site.add_venue("A.cc", 2)
    site.add_submission("A.cc", "paper", [b"%PDF-1.4"])
    return site, OpenReview(venues=("A.cc",)), ["/login", "/mfa/verify"]


def iter_error_responses(external_url):
    """Yield arguments for `FakeService.inject`: responses that echo the secret, redirect or disconnect."""
    error = json.dumps(dict.fromkeys(("_error", "name", "message"), SECRET)).replace("/", "\\/").encode()
    yield from (
        {"status": status, "body": error, "headers": istex.JSON_HEADERS} for status in (200, 400, 401, 500)
    )
    yield {"status": 200, "body": f"<eSearchResult><ERROR>{ENCODED_SECRETS}</ERROR></eSearchResult>".encode()}
    yield {"status": 200, "body": lambda: [f"{ENCODED_SECRETS}\r\n\r\n".encode()]}
    yield {
        "status": 200,
        "body": lambda: [
            f"HTTP/1.1 404 {ENCODED_SECRETS}\r\n{ENCODED_SECRETS}\r\nETag: {ENCODED_SECRETS}\r\n\r\n".encode()
        ],
    }
    yield {"status": None}
    for target in (external_url, "https://[", ""):
        yield {"status": 307, "headers": {"Location": f"{target}?key={quote(SECRET)}"}}


def iter_stored_bytes(data_directory):
    """Yield the content of each file, and each decompressed body and metadata value in the store."""
    yield from (file.read_bytes() for file in data_directory.rglob("*") if file.is_file())
    with closing(sqlite3.connect(data_directory / "raw" / "store.sqlite")) as connection:
        rows = connection.execute("SELECT zstd FROM bodies UNION SELECT zstd FROM notes").fetchall()
    yield from (zstd.decompress(compressed) for (compressed,) in rows if compressed)


@pytest.mark.parametrize(
    "setup_service", [setup_istex_token, setup_pubmed_key, setup_openreview_token, setup_openreview_password]
)
def test_secret_appears_in_no_output(setup_service, monkeypatch, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    with ExitStack() as stack:
        service, source, url_substrings = setup_service(stack, monkeypatch)
        external_site = stack.enter_context(AnySite().serve())
        cases = [
            None,
            *(
                (url_substring, response)
                for url_substring in url_substrings
                for response in iter_error_responses(external_site.base_url)
            ),
        ]
        for case_index, case in enumerate(cases):
            data_directory, outputs = tmp_path / str(case_index), []
            service.clear_injected_errors()
            service.clear_logs()
            if case:
                service.inject(case[0], **case[1])
            try:
                outputs.append(harvest.fetch(source, data_directory))
                assert case or outputs[0].fetched == 1
            except harvest.Failure as error:
                assert case
                outputs += traceback.format_exception(error)
            for name in ("out.jsonl", "out.warc"):
                harvest.export(data_directory, data_directory / name)
            outputs += [
                harvest.status(data_directory),
                caplog.text,
                capfd.readouterr(),
                *iter_stored_bytes(data_directory),
            ]
            assert [output for output in outputs if SECRET_MARKER in repr(output)] == [], case
            assert SECRET_MARKER in repr(service.requests) and (not case or service.find_requests(case[0]))
    assert not external_site.requests
