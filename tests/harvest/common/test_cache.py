"""Tests that each page is parsed once per extractor version, and that the cache never affects results."""

import shutil

import pytest

import harvest
from harvest.common.cache import compute_code_version
from harvest.news import reader
from tests.fakes import make_article, make_nytimes_url
from tests.fakes.runs import fetch_outcomes


@pytest.fixture
def parsed_urls(monkeypatch):
    """A list to which each call of the extractor appends its URL."""
    urls, extract = [], reader.extract
    monkeypatch.setattr(
        "harvest.news.settings.extract", lambda url, pages: urls.append(url) or extract(url, pages)
    )
    return urls


@pytest.fixture
def source(tmp_path):
    """A source of four saved pages, the last of which has unsupported markup."""
    (directory := tmp_path / "pages").mkdir()
    for number in range(3):
        (directory / f"{number}.html").write_bytes(make_article(make_nytimes_url(number)))
    (directory / "3.html").write_bytes(
        make_article(make_nytimes_url(3)).replace(b"story-content", b"redesigned")
    )
    return harvest.NYTimes(saved=[str(directory)], routes=["saved"])


def test_cache_reparses_page_only_when_it_or_extractor_changes(source, parsed_urls, tmp_path, monkeypatch):
    initial_results = fetch_outcomes(source, tmp_path)
    assert fetch_outcomes(source, tmp_path) == initial_results and len(parsed_urls) == 4

    (tmp_path / "pages" / "1.html").write_bytes(make_article(make_nytimes_url(1), text="Corrected."))
    assert fetch_outcomes(source, tmp_path)[make_nytimes_url(1)]["abstract"].startswith("Corrected.")
    assert parsed_urls[4:] == [make_nytimes_url(1)]

    monkeypatch.setattr(reader, "EXTRACTOR_VERSION", "newer")
    fetch_outcomes(source, tmp_path)
    assert len(parsed_urls) == 9
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["extracted-newer.sqlite"]


def test_code_version_changes_when_source_file_changes(tmp_path):
    (path := tmp_path / "extractor.py").write_text("rule = 1")
    original_version = compute_code_version([path], ["selectolax"])
    path.write_text("rule = 2")
    assert compute_code_version([path], ["selectolax"]) != original_version


@pytest.mark.parametrize("corruption", ["header", "truncated", "entry", "deleted", "not a directory"])
def test_cache_recomputes_same_results_when_corrupt(source, parsed_urls, tmp_path, corruption):
    expected = fetch_outcomes(source, tmp_path)
    (path,) = (tmp_path / "cache").iterdir()
    original = path.read_bytes()
    # Flip one bit inside the first Zstandard frame.
    offset = original.index(b"\x28\xb5\x2f\xfd") + 40
    flipped = original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :]
    path.write_bytes({"header": b"text" + original, "truncated": original[:20_000]}.get(corruption, flipped))
    if corruption in ("deleted", "not a directory"):
        shutil.rmtree(path.parent)
    if corruption == "not a directory":
        path.parent.touch()

    assert fetch_outcomes(source, tmp_path) == fetch_outcomes(source, tmp_path) == expected
    assert len(parsed_urls) > 4
    parsed_urls.clear()
    assert fetch_outcomes(source, tmp_path) == expected
    assert bool(parsed_urls) == (corruption == "not a directory")
