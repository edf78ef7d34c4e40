"""Tests of the size, time and nesting limits of each client and importer, under a memory limit."""

import bz2
import gzip
import io
import json
import sys
import tarfile
import zipfile
from compression import zstd

import brotli
import pytest

import harvest
from harvest.common import compression
from harvest.news.extract.article import extract
from harvest.news.extract.page import Page
from harvest.scholarly.openreview.source import OpenReview
from tests.fakes import istex, make_article, make_nytimes_url
from tests.fakes.any_site import AnySite, make_urlset
from tests.fakes.openreview import JSON_HEADERS, serve_openreview
from tests.fakes.pubmed import BulkDirectory, EUtilities, make_article_set, make_citation
from tests.fakes.resource_limits import (
    BILLION_LAUGHS,
    MB,
    make_bomb,
    make_deflate_stream,
    make_gzip_file,
    make_over_limit_responses,
    make_zip_file,
    run_harvest_with_limits,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")

VENUE = "New.cc/2025/Conference"
ID_A, ID_B = istex.make_identifier("a"), istex.make_identifier("b")


@pytest.fixture(scope="module")
def over_limit_responses():
    return make_over_limit_responses()


@pytest.fixture
def external_doctype(tmp_path):
    """An unclosed DOCTYPE with an external DTD and external entities, none of which may be loaded."""
    (secret_path := tmp_path / "secret.txt").write_text("NOT FOR THE CORPUS")
    with AnySite().serve() as server:
        yield (
            f'<!DOCTYPE a SYSTEM "{server.base_url}/a.dtd" [<!ENTITY file SYSTEM "{secret_path.as_uri()}">'
            f'<!ENTITY web SYSTEM "{server.base_url}/web">'
            f'<!ENTITY % more SYSTEM "{server.base_url}/more">%more;'
        )
    assert not server.requests


def export_records(data_directory):
    """Return the exported records by id, after asserting that no entity was expanded."""
    harvest.export(data_directory, data_directory / "out.jsonl")
    text = (data_directory / "out.jsonl").read_text(encoding="utf-8")
    assert "NOT FOR" not in text and "lollol" not in text
    return {record["id"]: record for record in map(json.loads, text.splitlines())}


def get_failure_reasons(data_directory):
    """Return the failure reason of each missing document, by URL for nytimes and otherwise by id."""
    return {
        failure.id if failure.source != "nytimes" else failure.url: failure.reason
        for failure in harvest.status(data_directory).missing
    }


def run_expecting_error(*arguments, exit_code=2):
    """Run `harvest`, assert that it exits with `exit_code`, and return its stderr."""
    result = run_harvest_with_limits(*arguments)
    assert result.returncode == exit_code, result.stderr
    return result.stderr


def test_crawl_fails_only_articles_that_exceed_limits(web, over_limit_responses, tmp_path):
    expected = {make_nytimes_url(name): cause for name, (_, cause) in over_limit_responses.items()}
    for name, (response, _) in over_limit_responses.items():
        web.nytimes.inject(make_nytimes_url(name), 200, **response)
    web.nytimes.add(make_nytimes_url("loop"), redirect=make_nytimes_url("loop"))
    web.nytimes.inject("growing-redirect", 302, headers={"Location": "growing-redirect/"})
    expected |= dict.fromkeys(
        [make_nytimes_url("loop"), make_nytimes_url("growing-redirect")], "redirect_loop"
    )
    web.nytimes.robots = ""
    web.nytimes.add(make_nytimes_url(1), make_article(make_nytimes_url(1)))
    (urls := tmp_path / "urls.txt").write_text("\n".join([*expected, make_nytimes_url(1)]))

    result = run_harvest_with_limits("nytimes", "--urls", urls, "--route", "live", "--data", tmp_path)
    assert result.returncode == 0
    assert get_failure_reasons(tmp_path) == expected and len(export_records(tmp_path)) == 1


def test_oversized_sitemap_is_reported_and_read_after_it_is_fixed(tmp_path, external_doctype):
    with AnySite().serve() as site:
        site.pages["/sitemap.xml"] = make_bomb("gzip")
        arguments = ("site", site.base_url, "--data", tmp_path)
        assert "sitemap.xml cannot be read: too_large (over 32 MB)" in run_expecting_error(
            *arguments, exit_code=1
        )
        listing = make_urlset(*site.publish(1, root=f"{site.base_url}/"), lastmod="&file;&web;")
        site.pages["/sitemap.xml"] = f"{external_doctype}]>".encode() + listing
        assert run_harvest_with_limits(*arguments).returncode == 0
    assert len(export_records(tmp_path)) == 1


def test_istex_fails_only_files_that_exceed_limits(
    monkeypatch, over_limit_responses, tmp_path, external_doctype
):
    texts = {
        "laughs": f"<!DOCTYPE a [{BILLION_LAUGHS}]>".encode() + istex.make_tei("&l9;"),
        "nested": istex.make_tei("<hi>" * 100_000),
        "entities": f"{external_doctype}]>".encode() + istex.make_tei("Own &file;&web;text."),
        "../../up": istex.make_tei("Own text."),
    }
    expected = {name: cause for name, (_, cause) in over_limit_responses.items()} | {"loop": "redirect_loop"}
    with istex.serve_istex(monkeypatch) as api:
        monkeypatch.setenv("ISTEX_TOKEN", istex.TOKEN)
        api.add(*(istex.make_document(0, id=name) for name in (*expected, *texts)))
        responses = {name: response for name, (response, _) in over_limit_responses.items()}
        responses |= {name: {"body": text} for name, text in texts.items()}
        for name, response in responses.items():
            api.inject(f"/document/{name}/fulltext", 200, **response)
        api.inject("/loop/fulltext", 302, headers={"Location": "tei"})
        result = run_harvest_with_limits("istex", "tides", "--fulltext", "tei", "--data", tmp_path)
        assert result.returncode == 0
    results = {
        id_: record.get("full_text") or record["missing_files"]["tei"]
        for id_, record in export_records(tmp_path).items()
    }
    assert results == expected | dict(
        zip(texts, ["damaged", "damaged", "Own text.", "Own text."], strict=True)
    )


def test_openreview_fails_only_items_that_exceed_limits(monkeypatch, over_limit_responses, tmp_path):
    """Histories use openreview-py and files bypass it. The Istex test covers all cases for the session."""
    names = ("zstd-bomb", "endless-headers", "slow-body")
    with serve_openreview(monkeypatch) as site:
        site.add_venue(VENUE, 2)
        for name in (*names, "loop", "deep-json", "deep", "../../up"):
            site.add_submission(VENUE, name, [f"%PDF-1.4 {name}".encode()])
        for name in names:
            site.inject(f"note.id={name}", 200, **over_limit_responses[name][0])
        site.inject("note.id=loop", 302, headers={"Location": "edits?note.id=loop"})
        site.inject("note.id=deep-json", 200, headers=JSON_HEADERS, body=b"[" * 100_000)
        site.add_reply("deep", "reply", "Comment", comment=json.loads("[" * 300 + "]" * 300))
        # The member's declared size of 100 bytes is false, so each paper's file is requested separately.
        site.inject(
            "/attachment",
            200,
            body=make_zip_file("../../1_a.pdf", make_deflate_stream(2048), zipfile.ZIP_DEFLATED, 100),
        )
        result = run_harvest_with_limits("openreview", "--venue", VENUE, "--data", tmp_path / "data")
        assert result.returncode == 0
    records = export_records(tmp_path / "data")
    assert {
        id_: [version["reason"] for version in record["missing_versions"]] for id_, record in records.items()
    } == {
        **{name: [f"history_{over_limit_responses[name][1]}"] for name in names},
        "loop": ["history_redirect_loop"],
        "deep-json": ["history_bad_answer"],
        "../../up": [],
    }
    assert get_failure_reasons(tmp_path / "data") == {"deep": "too_deep"}
    assert site.find_requests("/attachment")
    assert all(record["versions"][0]["pdf"].startswith("raw/bodies/") for record in records.values())
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_openreview_raises_when_pagination_repeats(monkeypatch, tmp_path):
    with serve_openreview(monkeypatch) as site:
        site.add_venue(VENUE, 2)
        first_note, _ = (site.add_submission(VENUE, name, []) for name in "ab")
        site.max_page_size = 1
        site.inject(
            "after=b", 200, times=50, headers=JSON_HEADERS, body=json.dumps({"notes": [first_note]}).encode()
        )
        with pytest.raises(harvest.CheckFailed, match="the same page again"):
            harvest.fetch(OpenReview(venues=(VENUE,)), tmp_path)


@pytest.mark.parametrize(
    ("service", "source"),
    [
        (istex.IstexApi, harvest.Istex(query="tides")),
        (EUtilities, harvest.PubMed(query="tides")),
        (BulkDirectory, harvest.PubMed(bulk=True)),
    ],
)
@pytest.mark.parametrize(("location", "cause"), [("?again", "redirect_loop"), ("https://[/", "bad_url")])
def test_fetch_raises_when_listing_redirect_loops_or_is_invalid(
    monkeypatch, tmp_path, service, source, location, cause
):
    with service().serve() as api, pytest.raises(harvest.CheckFailed, match=cause):
        monkeypatch.setenv("HARVEST_MIRRORS", f"{api.host}={api.base_url}")
        api.inject("", 302, headers={"Location": location})
        harvest.fetch(source, tmp_path)


def make_warc_record(name, headers, body, length=None):
    """Return a WARC response record. With `length`, declare that body size and omit the terminator."""
    block = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n%s\r\n" % headers
    size = len(block) + (len(body) if length is None else length)
    head = f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {make_nytimes_url(name)}\r\n"
    head += f"Content-Length: {size}"
    return f"{head}\r\n\r\n".encode() + block + body + b"\r\n\r\n" * (length is None)


def test_warc_import_decodes_all_encodings_and_fails_only_oversized_pages(tmp_path):
    records = []
    for encoding, compress in {
        "gzip": gzip.compress,
        "br": brotli.compress,
        "zstd": zstd.compress,
    }.items():
        headers = f"Content-Encoding: {encoding}\r\nTransfer-Encoding: chunked\r\n".encode()
        for name, body in (
            (encoding, compress(make_article(make_nytimes_url(encoding)))),
            (f"{encoding}-bomb", make_bomb(encoding)),
        ):
            records.append(make_warc_record(name, headers, b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)))
    records.append(
        make_warc_record("decoded", b"Content-Encoding: br\r\n", make_article(make_nytimes_url("decoded")))
    )
    large_record = make_gzip_file(make_warc_record("large", b"", b"", 40 * MB), b" ", 40, b"\r\n\r\n")
    (path := tmp_path / "pages.warc.gz").write_bytes(large_record + gzip.compress(b"".join(records), 1))

    assert run_harvest_with_limits("import", path, "--data", tmp_path).returncode == 0
    oversized_urls = map(make_nytimes_url, ("gzip-bomb", "br-bomb", "zstd-bomb", "large"))
    assert get_failure_reasons(tmp_path) == dict.fromkeys(oversized_urls, "too_large")
    assert len(export_records(tmp_path)) == 4


def make_tar_header(name, size, member_type=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, member_type
    return member.tobuf(tarfile.GNU_FORMAT)


# File name: (command, function that returns the content, expected part of the error message).
INVALID_FILES = {
    "line.warc.gz": (
        "import",
        lambda: make_gzip_file(b"WARC/1.0\r\nA: ", b"x"),
        "a header of over 1 MB",
    ),
    "gap.warc.gz": (
        "import",
        lambda: make_gzip_file(make_warc_record(1, b"", b"a"), b" "),
        "a header of over 1 MB",
    ),
    "twice.warc.gz": ("import", lambda: gzip.compress(make_bomb("gzip")), "a header of over 1 MB"),
    "list.txt.gz": ("nytimes --urls", lambda: make_bomb("gzip"), "a line of over 64 MB"),
    "citation.xml.gz": (
        "pubmed --files",
        lambda: make_gzip_file(b"<PubmedArticleSet><PubmedArticle>", b"<p>" + b"x" * 1017 + b"</p>"),
        "a citation of over 64 MB",
    ),
    "laughs.xml": (
        "pubmed --files",
        lambda: f"<!DOCTYPE a [{BILLION_LAUGHS}]>{make_citation(1, version='&l9;')}".encode(),
        "the XML is malformed or truncated",
    ),
    "nested.xml": (
        "pubmed --files",
        lambda: b"<PubmedArticleSet>" + b"<i>" * 100_000,
        "the XML is malformed or truncated",
    ),
    "false-size.zip": (
        "istex",
        lambda: make_zip_file(f"{ID_A}/{ID_A}.json", make_deflate_stream(2048), zipfile.ZIP_DEFLATED, 9),
        "corrupt",
    ),
    "bzip2.zip": (
        "istex",
        lambda: make_zip_file(f"{ID_A}/{ID_A}.json", bz2.compress(b"{}"), zipfile.ZIP_BZIP2, 2),
        "deflate",
    ),
    "name.tar.gz": (
        "istex",
        lambda: make_gzip_file(make_tar_header("a", 2**31, b"L"), b"x"),
        "a header of over 1 MB",
    ),
    "short.tar": ("istex", lambda: make_tar_header("a", 2**60), "not a complete zip or tar archive"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_error_names_file_when_it_exceeds_limit(tmp_path, name):
    command, make_content, cause = INVALID_FILES[name]
    (path := tmp_path / name).write_bytes(make_content())
    stderr = run_expecting_error(*command.split(), path, "--data", tmp_path)
    assert name in stderr and cause in stderr


@pytest.mark.parametrize(
    ("prefix", "filler", "read"),
    [
        (
            make_warc_record(1, b"", b"", 2**40),
            b" ",
            lambda path, data_directory: harvest.import_pages([path], data_directory),
        ),
        (
            make_tar_header("a", 2**40),
            b" ",
            lambda path, data_directory: harvest.fetch(harvest.Istex(export=(path,)), data_directory),
        ),
        (
            b"<PubmedArticleSet>",
            make_citation(1).encode().ljust(MB),
            lambda path, data_directory: harvest.fetch(harvest.PubMed(files=[path]), data_directory),
        ),
    ],
    ids=["warc", "istex", "pubmed"],
)
def test_streamed_file_is_rejected_when_compression_ratio_exceeds_limit(
    monkeypatch, tmp_path, prefix, filler, read
):
    # Lower the limit, because decompressing 1 GB takes seconds.
    monkeypatch.setattr(compression, "MAX_DECOMPRESSED_BYTES", 8 * MB)
    (path := tmp_path / "file.warc.gz").write_bytes(make_gzip_file(prefix, filler))
    with pytest.raises(harvest.InputError, match="over 200 times its compressed size"):
        read(str(path), tmp_path)


def test_istex_export_never_writes_member_paths_and_fails_only_oversized_member(tmp_path):
    (secret_path := tmp_path / "secret.txt").write_text("NOT FOR THE CORPUS")
    metadata, directory = json.dumps(istex.make_document("a")).encode(), tmp_path / "a" / "b"
    directory.mkdir(parents=True)
    with tarfile.open(directory / "traversal.tar", "w") as tar:
        for name, member_type in (
            (f"../../{ID_A}/{ID_A}.json", b"0"),
            (f"{tmp_path}/{ID_A}/{ID_A}.json", b"0"),
            (f"{ID_A}/{ID_A}.txt", b"2"),
        ):
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = (
                member_type,
                str(secret_path),
                len(metadata) * (member_type == b"0"),
            )
            tar.addfile(member, io.BytesIO(metadata))
    (directory / "large.zip").write_bytes(
        make_zip_file(f"../{ID_B}/{ID_B}.json", make_deflate_stream(2048), zipfile.ZIP_DEFLATED, 2**31)
    )

    result = run_harvest_with_limits(
        "istex", directory / "traversal.tar", "--export", directory / "large.zip", "--data", directory
    )
    assert result.returncode == 0
    assert get_failure_reasons(directory) == {ID_B: "too_large"}
    assert list(export_records(directory)) == [ID_A]
    assert not any(tmp_path.rglob(f"{ID_A}*")) and not any(tmp_path.rglob(f"{ID_B}*"))


def test_pubmed_does_not_expand_entities(tmp_path, external_doctype):
    xml = make_article_set(make_citation(1, qualifiers=["&file;&web;&own;"], major="&own;")).partition(
        b'.dtd">'
    )[2]
    (path := tmp_path / "one.xml").write_bytes(f'{external_doctype}<!ENTITY own "Y">]>'.encode() + xml)
    assert run_harvest_with_limits("pubmed", "--files", path, "--data", tmp_path).returncode == 0
    assert export_records(tmp_path)["1"]["abstract"] == "Findings of study 1."


@pytest.mark.parametrize("url", [make_nytimes_url(1), "https://www.courrier.example/ville/pont"])
def test_extract_rejects_page_when_nested_too_deeply(url):
    """Without the depth limit, parsing one of the large pages would take hours."""
    nested_texts = [tags * 500_000 for tags in ("<div/>", "<div></span>", "<h2><i>", "<dl><dd>")]
    nested_texts.append("<b>" * 201)
    flat_text = (
        "<svg>" + "<path/>" * 500 + "</svg><ul>" + "<li><a href=/a>A<br>" * 500 + "</ul>" + "<!---->" * 20_000
    )
    for nested_text in nested_texts:
        assert extract(url, [Page(make_article(url, text=nested_text))]).reason == "too_deep"
    assert extract(url, [Page(make_article(url, text=flat_text))])["abstract"]
