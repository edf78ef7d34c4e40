"""Mutation fuzzing of the parsers: malformed input must produce a result or a `harvest.Failure`."""

import gzip
import io
import json
import shutil
import tarfile
import zipfile
from collections import Counter
from datetime import date

import msgspec
import pytest

import harvest
from harvest.core.responses import Response
from harvest.core.store import lock_store
from harvest.core.warc import write_warc
from harvest.news import listings
from harvest.news.extract.article import extract, find_next_page_url, generate_article_id
from harvest.news.extract.blocking import detect_block_page
from harvest.news.extract.page import Page, Skip
from harvest.news.robots import RobotsRules
from harvest.news.saved_pages import infer_page_url
from harvest.news.url_lists import read_url_list
from harvest.news.urls import get_article_url, get_page_key, may_be_article
from harvest.scholarly.istex.corpus_file import build_queries, read_corpus_file
from harvest.scholarly.istex.record import build_istex_record
from harvest.scholarly.openreview.source import OpenReview
from harvest.scholarly.pubmed import lists
from tests.fakes import (
    CHALLENGE_PAGE,
    Site,
    any_site,
    istex,
    make_article,
    make_japantimes_url,
    make_nytimes_url,
)
from tests.fakes.mutations import iter_mutated_bytes, iter_mutated_json
from tests.fakes.openreview import serve_openreview
from tests.fakes.pubmed import EUtilities, make_article_set, make_citation

STORY_URL = "https://www.courrier.example/ville/pont-1"
ISTEX_ID = istex.make_identifier("a")
ISTEX_METADATA = istex.make_document(
    "a",
    author=[{"name": "A. Weaver", "affiliations": ["Quarry College, Lyon, France"]}],
    refBibs=[{"author": [{"name": "Baker P"}]}],
    categories={"scienceMetrix": ["2 - earth"]},
    enrichments={"type": ["teeft"]},
)


def assert_no_crash(read, inputs):
    """Assert that `read` accepts or cleanly rejects each of `inputs`, and accepts at least one."""
    outcome_counts = Counter()
    for value in inputs:
        try:
            result = read(value)
            # Every result must be serialisable.
            msgspec.json.encode(result)
            outcome_counts["rejected" if isinstance(result, Skip) else "accepted"] += 1
        except harvest.Failure as error:
            assert error.message and error.hint
            outcome_counts["rejected"] += 1
        except Exception as error:
            error.add_note(f"for {value!r:.5000}")
            raise
    assert outcome_counts["accepted"]


@pytest.fixture
def write_file(tmp_path):
    """A function that writes a file in `tmp_path` and returns its path."""

    def write(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.fixture
def fetch_into_empty_store(tmp_path):
    """A function that fetches a source into an empty store and returns its outcomes."""

    def fetch_source(source):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        selected_count = harvest.fetch(source, tmp_path / "data").selected
        outcomes = list(harvest.outcomes(source, tmp_path / "data"))
        assert len(outcomes) == selected_count
        return outcomes

    return fetch_source


@pytest.mark.parametrize(
    ("url", "count"), [(make_nytimes_url(1), 300), (make_japantimes_url(1), 150), (STORY_URL, 60)]
)
def test_extract_handles_mutated_pages(url, count, tmp_path):
    def read(body):
        page = Page(body)
        auxiliary_results = (
            detect_block_page(page),
            find_next_page_url(url, page),
            infer_page_url(tmp_path / "a.html", lambda: body),
        )
        record = extract(url, [page, page])
        return record if isinstance(record, Skip) else (record, auxiliary_results)

    pages = [
        make_article(url, text="A <a href='/x'>link</a>."),
        make_article(url, next_url=f"{url}?pagewanted=2"),
        CHALLENGE_PAGE,
    ]
    assert_no_crash(
        read,
        iter_mutated_bytes([any_site.make_story(1), make_article(url)] if url == STORY_URL else pages, count),
    )


def test_extract_handles_mutated_json_ld():
    json_ld = {
        "@graph": [{"@id": "#a", "name": "A. Weaver"}],
        "@type": ["NewsArticle"],
        "author": [{"@id": "#a"}],
        "publisher": {"name": "Le Courrier"},
        **dict.fromkeys(("headline", "keywords", "datePublished", "wordCount", "inLanguage"), "2024"),
        **dict.fromkeys(("isAccessibleForFree", "articleSection", "description", "mainEntity"), "false"),
    }
    assert_no_crash(
        lambda data: extract(STORY_URL, [Page(any_site.make_story(1, **data))]),
        iter_mutated_json([json_ld], 40),
    )


def test_parsers_handle_mutated_listings_and_robots_txt():
    site = Site("www.nytimes.com")
    site.lastmod = True
    site.add(make_nytimes_url(1))
    published = "<published>Tue, 05 Mar 2024 10:00:00 +0100</published>"
    atom = f'<feed><entry><link href="{STORY_URL}"/>{published}</entry></feed>'
    row = ["com,nytimes)/a", "20160305000000", make_nytimes_url(1), "text/html", "200"]
    samples = {
        listings.parse_sitemap: ["/sitemap.xml", "/sitemap-2016-03.xml", "/sitemap-2016-03.xml.gz"],
        listings.parse_html_sitemap: ["/sitemap/2016/03/05/"],
        listings.parse_feed: ["/feed/topstories/", atom.encode()],
        lambda body, _: listings.Listing(listings.parse_cdx(body)[0], []): [
            f"{' '.join(row)}\n\nkey".encode(),
            json.dumps([["original"], row]).encode(),
        ],
    }
    for parse, paths_or_bodies in samples.items():

        def read(body, parse=parse):
            listing = parse(body, "https://www.nytimes.com/sitemap/2016/")
            in_range_flags = [
                listings.may_cover_range(url, date(2016, 1, 1), None) for url in listing.listing_urls
            ]
            return listing, in_range_flags, [compute_url_keys(article.url) for article in listing.articles]

        bodies = [
            site.respond(f"https://{site.host}{sample}")[2] if isinstance(sample, str) else sample
            for sample in paths_or_bodies
        ]
        assert_no_crash(read, iter_mutated_bytes(bodies, 300))
    robots = b"User-agent: *\nCrawl-delay: 1.5\nRequest-rate: 1/5s 0800-1200\nDisallow: /a*b$\nAllow: /%41\n"
    assert_no_crash(
        lambda text: RobotsRules(text.decode(errors="replace"), "a.example", False).can_fetch(STORY_URL),
        iter_mutated_bytes([robots], 200),
    )


def compute_url_keys(url):
    return generate_article_id(url), get_page_key(get_article_url(url)), may_be_article(url)


def test_list_readers_handle_mutated_files(write_file, tmp_path):
    urls = (
        f"ny0000001\t{make_nytimes_url(1)}\nhttp://web.archive.org/web/2019/{make_japantimes_url(1)}\n",
        f'id,url\n7,"{make_nytimes_url(2)}?a=b"\n',
    )
    assert_no_crash(
        lambda text: [compute_url_keys(row.url) for row in read_url_list(write_file("urls.txt", text))],
        iter_mutated_bytes([text.encode() for text in urls], 300),
    )
    corpus = f"title: A\n[ISTEX]\nid {ISTEX_ID} # a\nark ark:/67375/A-1\ndoi 10.1/a\nquery = tides\n".encode()
    assert_no_crash(
        lambda text: list(build_queries(read_corpus_file(write_file("a.corpus", text)))),
        iter_mutated_bytes([corpus], 200),
    )
    pmids = [b"12\nPMID: 13\n14,15\n", b'pmid\tsplit\tlabels\n12\ttest\t"a|b"\n13\tdev\t\n']
    with lock_store(tmp_path) as store:
        assert_no_crash(
            lambda text: list(lists.read_pmid_lists(store, [write_file("ids.tsv", text)])[0]),
            iter_mutated_bytes(pmids, 300),
        )


def test_import_handles_mutated_warc_files(write_file, tmp_path):
    def read(content):
        harvest.import_pages([write_file("a.warc", content)], tmp_path)
        return harvest.export(tmp_path, tmp_path / "out.warc").to_rows()

    write_warc(
        file := io.BytesIO(),
        [(make_nytimes_url(1), Response("", capture_time="2016"), b"<p>A page.</p>")],
        False,
    )
    warc_without_digests = b"".join(
        line for line in file.getvalue().splitlines(True) if b"Digest" not in line and b"-ID" not in line
    )
    assert_no_crash(
        read,
        iter_mutated_bytes(
            [warc_without_digests, warc_without_digests * 2, gzip.compress(warc_without_digests, mtime=0)],
            150,
        ),
    )


def test_pubmed_handles_mutated_xml(write_file, fetch_into_empty_store, monkeypatch):
    dated_citation = make_citation(2, "Un résumé.").replace(
        "<Article>", "<Article><Journal><PubDate><Year>2020</Year><Month>Jan</Month></PubDate></Journal>"
    )
    assert_no_crash(
        lambda xml: fetch_into_empty_store(harvest.PubMed(files=[str(write_file("a.xml", xml))])),
        iter_mutated_bytes([make_article_set(dated_citation, deleted=[3])], 60),
    )
    with EUtilities().serve() as api:
        monkeypatch.setenv("HARVEST_MIRRORS", f"{api.host}={api.base_url}")
        api.add(2, dated_citation)

        def read(xml):
            api.clear_injected_errors()
            api.inject("esearch", 200, body=xml)
            return fetch_into_empty_store(harvest.PubMed(query="tides"))

        assert_no_crash(read, iter_mutated_bytes([api.respond("esearch")[2]], 30))


def test_istex_record_handles_mutated_metadata_and_tei():
    def read(metadata, tei=b""):
        parts = {"metadata": json.dumps(metadata).encode(), "tei": tei, "teeft": tei}
        try:
            return build_istex_record(ISTEX_ID, parts, {})
        except ValueError:
            return Skip("damaged_metadata")

    assert_no_crash(read, iter_mutated_json([ISTEX_METADATA], 300))
    tei = istex.make_tei(
        "One <term>tide</term>.",
        "<listBibl><author><persName><surname>B</surname></persName></author></listBibl>",
    )
    assert_no_crash(lambda xml: read(ISTEX_METADATA, xml), iter_mutated_bytes([tei], 200))


def test_istex_handles_mutated_export_archives(write_file, fetch_into_empty_store):
    content, zip_buffer, tar_buffer = json.dumps(ISTEX_METADATA).encode(), io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zip_buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(f"é/{ISTEX_ID}/{ISTEX_ID}.json"), content[:60], zipfile.ZIP_DEFLATED)
    with tarfile.open(fileobj=tar_buffer, mode="w") as tar:
        (member := tarfile.TarInfo(f"é/{ISTEX_ID}/{ISTEX_ID}.json")).size = len(content)
        tar.addfile(member, io.BytesIO(content))
    tar_bytes = tar_buffer.getvalue()[:3584]
    assert_no_crash(
        lambda archive_bytes: fetch_into_empty_store(
            harvest.Istex(export=(str(write_file("a.zip", archive_bytes)),))
        ),
        iter_mutated_bytes([zip_buffer.getvalue(), tar_bytes, gzip.compress(tar_bytes, mtime=0)], 60),
    )


def fuzz_json_responses(service, run, count):
    """Record the JSON responses of a successful `run`, then rerun it `count` times with one mutated."""
    original_respond, valid_responses = service.respond, {}

    def respond_and_record(url):
        status, headers, body = original_respond(url)
        if body.startswith(b"{"):
            valid_responses.setdefault(url, {url: json.loads(body)})
        return status, headers, body

    def read(mutated_responses):
        service.respond = lambda url: (
            (200, istex.JSON_HEADERS, json.dumps(mutated_responses[url]).encode())
            if url in mutated_responses
            else original_respond(url)
        )
        return run()

    service.respond = respond_and_record
    run()
    assert_no_crash(read, iter_mutated_json(list(valid_responses.values()), count))


def test_istex_handles_mutated_responses(monkeypatch, fetch_into_empty_store):
    with istex.serve_istex(monkeypatch) as api:
        api.add(ISTEX_METADATA)
        source = harvest.Istex(query="tides", enrichments=("teeft",))
        fuzz_json_responses(api, lambda: (source.preview(), fetch_into_empty_store(source)), 30)


@pytest.mark.parametrize("version", [1, 2])
def test_openreview_handles_mutated_responses(monkeypatch, fetch_into_empty_store, version):
    with serve_openreview(monkeypatch) as site:
        site.add_venue("A.cc", version, review_name="Review")
        site.add_submission("A.cc", "paper", [b"%PDF-1.4"], keywords=["tides"], authors=["A. Weaver"])
        site.add_reply("paper", "review", "Review", rating="6: Good")
        fuzz_json_responses(site, lambda: fetch_into_empty_store(OpenReview()), 25)
