"""Conversion with GROBID, against a fake server, or against a live server if GROBID_URL is set."""

import os
import threading

import pytest

import curate
from curate.papers import grobid
from curate.papers.conversion import convert_pdfs
from curate.papers.tei import read_tei
from tests.fakes.grobid import ERROR_CODES, FakeGrobid
from tests.fakes.papers import make_prose, make_tei, start_paper, write_blank_pdf, write_short_pdf
from tests.shared import require_shared_path

TEI = make_tei("<div><p>Tides rise at Saint-Benoît.</p></div>")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(grobid, "RETRY_DELAY_SECONDS", 0.01)
    monkeypatch.setattr("curate.papers.conversion.MAX_CONCURRENT_REQUESTS", 2)
    with FakeGrobid().serve() as fake_server:
        yield fake_server


@pytest.fixture
def pdf(tmp_path, server):
    path = write_short_pdf(tmp_path / "paper.pdf")
    server.replay(path, TEI)
    return path


def test_pdf_writes_server_tei_unchanged(tmp_path, server):
    pdfs = sorted(require_shared_path("papers/pairs").glob("*.pdf"))
    for path in pdfs:
        server.replay(path, path.with_suffix(".tei.xml").read_bytes())
    result = curate.pdf(pdfs, tmp_path, grobid=server.base_url)
    assert result.counts == {"converted": 24, "failures": 0}
    for path in pdfs:
        assert (tmp_path / f"{path.stem}.tei.xml").read_bytes() == path.with_suffix(".tei.xml").read_bytes()


def test_convert_pdfs_sends_pdf_once_per_server_version(tmp_path, server, pdf):
    for _ in range(2):
        results = list(convert_pdfs([pdf, pdf], tmp_path, f"{server.base_url}/api/"))
    assert [(result.converter, result.tei.read_bytes()) for result in results] == [("grobid-0.9.1", TEI)] * 2
    assert server.requests == [
        {"input": pdf.read_bytes(), "consolidateHeader": b"0", "accept": "application/xml"}
    ]
    server.version = b"0.7.2"
    assert [result.converter for result in convert_pdfs([pdf], tmp_path, server.base_url)] == ["grobid-0.7.2"]
    assert len(server.requests) == 2


def test_pdf_records_error_code_and_writes_no_tei_when_conversion_fails(tmp_path, server, pdf):
    # Each case is (status, response body, expected reason).
    cases = [(500, f"[{code}] Something failed", code) for code in ERROR_CODES] + [
        (500, "An exception occurred", "http_500"),
        (400, "", "http_400"),
        (409, "[NO_BLOCKS] Empty", "NO_BLOCKS"),
        (204, "", "no_text"),
        (200, make_tei("").decode(), "no_text"),
        (200, "", "not_tei"),
        (200, "<html/>", "not_tei"),
        (None, "", "connection_lost"),
    ]
    pdfs = [write_short_pdf(tmp_path / f"{seed}.pdf", seed) for seed in range(1, len(cases) + 1)]
    for path, (status, body, _) in zip(pdfs, cases, strict=True):
        server.inject_response(path, status, body)
    long_pdf = write_blank_pdf(tmp_path / "long.pdf", 2001)
    result = curate.pdf([*pdfs, long_pdf, pdf], tmp_path / "out", grobid=server.base_url)
    failures = result.to_pandas("failures")
    assert list(failures.reason) == [*(reason for _, _, reason in cases), "too_many_pages"]
    assert failures.detail[1] == "GROBID 500: [NO_BLOCKS] Something failed"
    assert [path.name for path in result.path.glob("*.xml")] == ["paper.tei.xml"]
    assert len(server.requests) == len(cases) + 1


def test_pdf_retries_busy_server_up_to_max_attempts(tmp_path, server, pdf):
    server.inject_response(pdf, 503)
    with pytest.raises(curate.CheckFailed, match="still busy"):
        curate.pdf(pdf, grobid=server.base_url)
    assert len(server.requests) == grobid.MAX_ATTEMPTS
    server.inject_response(pdf, 503, times=2)
    assert curate.pdf(pdf, grobid=server.base_url).counts["converted"] == 1


def test_convert_pdfs_sends_concurrent_requests_up_to_limit(tmp_path, server):
    barrier = threading.Barrier(2, timeout=60)
    server.on_request = lambda _: barrier.wait()
    pdfs = [write_short_pdf(tmp_path / f"{seed}.pdf", seed) for seed in range(6)]
    assert [result.pdf for result in convert_pdfs(pdfs, tmp_path, server.base_url)] == pdfs
    assert server.max_concurrent_requests == 2


def test_convert_pdfs_reports_timeout_when_server_does_not_respond(tmp_path, server, pdf, monkeypatch):
    monkeypatch.setattr(grobid, "RESPONSE_TIMEOUT_SECONDS", 0.2)
    may_respond = threading.Event()
    server.on_request = lambda _: may_respond.wait(60)
    [result] = convert_pdfs([pdf], tmp_path, server.base_url)
    may_respond.set()
    assert (result.tei, result.reason) == (None, "timeout")


def test_pdf_aborts_when_server_is_unavailable(tmp_path, server, pdf):
    server.alive = False
    with pytest.raises(curate.CheckFailed, match="docker run") as error_info:
        curate.pdf(pdf, tmp_path / "out", grobid=server.base_url.replace("//", "//user:hidden@"))
    assert "hidden" not in str(error_info.value)
    assert not server.requests
    assert not list((tmp_path / "out").rglob("*.xml"))


def test_convert_pdfs_aborts_when_server_fails_during_run(tmp_path, server, pdf):
    server.inject_response(pdf, None)
    server.on_request = lambda _: setattr(server, "alive", False)
    with pytest.raises(curate.CheckFailed, match="is unavailable"):
        list(convert_pdfs([pdf], tmp_path, server.base_url))


def test_align_converts_pdfs_on_server(tmp_path, server, pdf):
    new_pdf = write_short_pdf(tmp_path / "later.pdf", 1)
    with pytest.raises(curate.InputError, match="BAD_INPUT_DATA"):
        curate.align(pdf, new_pdf, grobid=server.base_url)
    server.replay(new_pdf, TEI.replace(b"rise", b"fall"))
    (row,) = curate.align(pdf, new_pdf, grobid=server.base_url).rows
    assert [(edit["old_text"], edit["new_text"]) for edit in row["edits"]] == [("rise", "fall")]


@pytest.mark.parametrize("url", ["", "grobid"])
def test_pdf_rejects_invalid_grobid_url(tmp_path, url):
    with pytest.raises(curate.InputError, match="not a valid HTTP URL"):
        curate.pdf(write_short_pdf(tmp_path / "a.pdf"), grobid=url)


@pytest.mark.skipif(not os.environ.get("GROBID_URL"), reason="GROBID_URL is not set")
def test_convert_pdfs_extracts_text_on_live_server(tmp_path):
    paper = start_paper()
    for seed in range(20):
        paper.add_paragraph(make_prose(seed))
    [result] = convert_pdfs([paper.save(tmp_path / "a.pdf")], tmp_path, os.environ["GROBID_URL"])
    assert result.tei, result.detail
    assert make_prose(10, 1) in " ".join(read_tei(result.tei.read_bytes(), "live").paragraphs())
