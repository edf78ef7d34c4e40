"""Import of saved pages and WARC files, and export to JSON Lines and WARC."""

import gzip
import json
from io import BytesIO

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

import harvest
from harvest.core.warc import read_warc
from tests.fakes import CHALLENGE_PAGE, make_article, make_japantimes_url, make_nytimes_url
from tests.fakes.runs import MARCH, fetch_outcomes, get_failure_reasons, make_list_source
from tests.shared import require_shared_path


def write_file(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(body)
    return path


def make_warc_record(url, body, *, status="200 OK", headers=(), compress=False, **warc_headers):
    stream = BytesIO()
    writer = WARCWriter(stream, gzip=compress)
    http_headers = StatusAndHeaders(
        status, list(({"Content-Type": "text/html"} | dict(headers)).items()), "HTTP/1.1"
    )
    writer.write_record(
        writer.create_warc_record(
            url,
            "response",
            BytesIO(body),
            len(body),
            http_headers=http_headers,
            warc_headers_dict=warc_headers,
        )
    )
    return stream.getvalue()


def make_saved_source(*paths, source_type=harvest.NYTimes):
    return source_type(saved=[str(path) for path in paths], routes=["saved"])


def test_import_infers_url_from_path_or_markup(tmp_path, caplog):
    pages_directory = tmp_path / "pages"
    wget, canonical, open_graph, multi_page, blocked = (make_nytimes_url(number) for number in range(5))
    page_without_url = make_article(wget).replace(b"canonical", b"alternate")
    write_file(pages_directory / wget.removeprefix("https://"), page_without_url)
    write_file(pages_directory / "A story.html.gz", gzip.compress(make_article(canonical)))
    write_file(
        pages_directory / "b.htm",
        make_article(open_graph).replace(b'link rel="canonical" href', b'meta property="og:url" content'),
    )
    write_file(pages_directory / "c.html", make_article(multi_page, next_url="?pagewanted=2"))
    previous_link = b'<div id="pageLinks"><a class="previous" href="?pagewanted=1">Previous</a>'
    second_page = make_article(f"{multi_page}?pagewanted=2", text="Page two.").replace(b"?pagewanted=2", b"")
    write_file(pages_directory / "c2.html", second_page.replace(b'<div id="pageLinks">', previous_link))
    write_file(pages_directory / blocked.removeprefix("https://"), CHALLENGE_PAGE)
    write_file(
        pages_directory / make_japantimes_url(1).removeprefix("https://") / "index.html",
        make_article(make_japantimes_url(1)),
    )
    write_file(pages_directory / "nameless.html", page_without_url)
    write_file(pages_directory / "A story_files" / "logo.png", b"\x89PNG")

    results = fetch_outcomes(make_saved_source(pages_directory), tmp_path)

    assert list(results) == [wget, canonical, open_graph, multi_page, blocked]
    assert get_failure_reasons(results) == {blocked: "challenge"}
    assert "Page two." in results[multi_page]["abstract"].splitlines()[5]
    assert "nameless.html is not imported" in caplog.text
    assert list(
        fetch_outcomes(make_saved_source(pages_directory, source_type=harvest.JapanTimes), tmp_path)
    ) == [make_japantimes_url(1)]
    summary = harvest.import_pages([pages_directory], tmp_path)
    assert summary.to_pandas().values.tolist() == [["already_stored", 6], ["challenge", 1], ["no_url", 1]]


def test_source_selects_current_content_of_its_saved_paths(tmp_path):
    harvest.import_pages([write_file(tmp_path / "other.html", make_article(make_nytimes_url(9)))], tmp_path)
    pages_directory, url = tmp_path / "pages", make_nytimes_url(1)
    for text in ("First.", "Corrected.", "First."):
        write_file(pages_directory / "a.html", make_article(url, text=text))
        results = fetch_outcomes(make_saved_source(pages_directory), tmp_path)
        assert list(results) == [url] and results[url]["abstract"].startswith(text)

    assert list(fetch_outcomes(harvest.NYTimes(routes=["saved"]), tmp_path)) == [url, make_nytimes_url(9)]


def test_saved_page_avoids_archive_request_unless_it_is_block_page(web, tmp_path):
    valid, blocked = urls = [make_nytimes_url(1), make_nytimes_url(2)]
    for url, body in ((valid, make_article(valid)), (blocked, CHALLENGE_PAGE)):
        web.publish(url, make_article(url))
        write_file(tmp_path / "pages" / url.removeprefix("https://"), body)

    results = fetch_outcomes(harvest.NYTimes(saved=[str(tmp_path / "pages")], **MARCH), tmp_path)

    assert list(results) == urls and not get_failure_reasons(results)
    assert web.archive.find_requests("story-2") and not web.archive.find_requests("story-1")


def test_warc_import_selects_oldest_complete_capture(tmp_path):
    url, compressed, wrapped, truncated = (make_nytimes_url(number) for number in range(4))
    records = [
        make_warc_record(url, make_article(url, text="New."), **{"WARC-Date": "2024-01-01T00:00:00Z"}),
        make_warc_record(url, make_article(url, text="Old."), **{"WARC-Date": "2016-03-05T00:00:00Z"}),
        make_warc_record(
            compressed, gzip.compress(make_article(compressed)), headers={"Content-Encoding": "gzip"}
        ),
        make_warc_record(f"https://web.archive.org/web/20160305000000id_/{wrapped}", make_article(wrapped)),
        make_warc_record(truncated, make_article(truncated)[:-300], **{"WARC-Truncated": "length"}),
        make_warc_record(make_nytimes_url("dead"), b"", status="404 Not Found"),
        make_warc_record(make_nytimes_url("photo"), b"\x89PNG", headers={"Content-Type": "image/png"}),
        make_warc_record("https://elsewhere.example/", make_article(url)),
    ]

    results = fetch_outcomes(make_saved_source(write_file(tmp_path / "a.warc", b"".join(records))), tmp_path)

    assert list(results) == [url, compressed, wrapped, truncated] and get_failure_reasons(results) == {
        truncated: "truncated"
    }
    assert results[url]["abstract"].startswith("Old.")


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
def test_read_warc_detects_truncation_at_any_byte(tmp_path, name):
    first_record, second_record = (
        make_warc_record(make_nytimes_url(number), b"<p>Text</p>", compress="gz" in name)
        for number in range(2)
    )
    # An uncompressed record is complete without its trailing line breaks.
    for length in range(1, len(second_record.rstrip() if name == "a.warc" else second_record)):
        with pytest.raises(harvest.InputError, match=r"a\.warc"):
            list(read_warc(write_file(tmp_path / name, first_record + second_record[:length])))
    assert len(list(read_warc(write_file(tmp_path / name, first_record + second_record)))) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "z.warc",
            make_warc_record(make_nytimes_url(2), b"Text").replace(b"Text", b"Test"),
            "record 1 does not match",
        ),
        ("z.warc", b"<html></html>", "record 1 is not a valid"),
        ("z.html.gz", gzip.compress(make_article(make_nytimes_url(2)))[:-9], "corrupt or truncated"),
    ],
    ids=["altered", "not-warc", "truncated-page"],
)
def test_import_stores_nothing_when_one_file_is_corrupt(tmp_path, name, content, message):
    write_file(tmp_path / "pages" / "a.html", make_article(make_nytimes_url(1)))
    write_file(tmp_path / "pages" / name, content)

    with pytest.raises(harvest.InputError, match=f"{name}.*{message}"):
        harvest.import_pages([tmp_path / "pages"], tmp_path)
    assert not harvest.status(tmp_path).sources


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_warc_export_and_import_preserve_records(web, tmp_path, suffix):
    multi_page, moved, _ = urls = [make_nytimes_url(number) for number in range(3)]
    web.archive.add(multi_page, make_article(multi_page, next_url="?pagewanted=2"))
    web.archive.add(f"{multi_page}?pagewanted=2", make_article(f"{multi_page}?pagewanted=2"))
    web.archive.add(moved, redirect=make_nytimes_url("new"))
    latin_1_page = (
        make_article(moved, text="Café.").decode().replace('<meta charset="utf-8">', "").encode("latin-1")
    )
    web.archive.add(
        make_nytimes_url("new"), latin_1_page, headers={"Content-Type": "text/html; charset=iso-8859-1"}
    )
    harvest.fetch(make_list_source(tmp_path, urls), tmp_path / "original")

    summary = harvest.export(tmp_path / "original", tmp_path / f"pages.warc{suffix}")
    harvest.import_pages([tmp_path / f"pages.warc{suffix}"], tmp_path / "imported")

    assert summary.to_rows() == [("exported", 2), ("not_archived", 1)]
    files = [tmp_path / f"{directory_name}.jsonl{suffix}" for directory_name in ("original", "imported")]
    for directory_name, file in zip(("original", "imported"), files, strict=True):
        harvest.export(tmp_path / directory_name, file)
    assert files[0].read_bytes() == files[1].read_bytes()
    assert "Café." in (gzip.decompress if suffix else bytes)(files[0].read_bytes()).decode()


def test_all_routes_return_same_records_for_real_pages(web, tmp_path):
    pages_directory = require_shared_path("news/pages")
    rows = map(json.loads, (pages_directory / "expected.jsonl").read_text(encoding="utf-8").splitlines())
    files = {row["url"]: pages_directory / row["file"] for row in rows if row["file"].startswith("nyt-2014")}
    for url, file in files.items():
        web.publish(url, gzip.decompress(file.read_bytes()))
    expected = {url: harvest.extract_page(file, url) for url, file in files.items()}

    for route in ("saved", "wayback", "live"):
        saved = [str(file) for file in files.values() if route == "saved"]
        source = make_list_source(tmp_path, files, routes=[route], saved=saved, permission="Letter")
        assert fetch_outcomes(source, tmp_path / route) == expected


def test_unmatched_saved_files_are_reported_once(tmp_path):
    pages_directory, second_page_url = tmp_path / "pages", f"{make_nytimes_url(1)}?pagewanted=2"
    write_file(
        pages_directory / "nameless.html",
        make_article(make_nytimes_url(0)).replace(b"canonical", b"alternate"),
    )
    write_file(pages_directory / "foreign.html", make_article("https://elsewhere.example/a"))
    write_file(pages_directory / "other-paper.html", make_article(make_japantimes_url(1)))
    write_file(pages_directory / second_page_url.removeprefix("https://"), make_article(second_page_url))
    sources = [
        make_saved_source(pages_directory),
        make_saved_source(pages_directory, source_type=harvest.JapanTimes),
    ]

    assert [(failure.reason, failure.evidence["file"]) for failure in harvest.unclaimed(sources)] == [
        ("no_source", "pages/foreign.html"),
        ("no_url", "pages/nameless.html"),
    ]
    (failure,) = fetch_outcomes(sources[0], tmp_path).values()
    assert (failure.reason, failure.evidence) == (
        "incomplete",
        {"saved": "incomplete (page 2 is saved, but not page 1)"},
    )
