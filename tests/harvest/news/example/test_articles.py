"""The example newspaper contains exactly its planted cases, as measured by independent set arithmetic."""

import re
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import combinations

import pytest

from harvest.news import listings
from harvest.news.example.articles import PLANTED_CASES, generate_site
from harvest.news.example.layouts import CAPTION, NOTICE, ORIGIN
from harvest.news.extract import Page, Skip, extract
from harvest.news.extract.article import find_next_page_url
from harvest.news.extract.blocking import detect_block_page

PAIRED_CASES = ("exact_duplicate", "near_duplicate", "same_title", "overlapping")


@pytest.fixture(scope="module")
def site():
    return {ORIGIN + path: Page(body, content_type) for path, (content_type, body) in generate_site().items()}


@pytest.fixture(scope="module")
def results(site):
    """The extraction result for each path in the sitemaps; None for a dead link."""
    result_by_path = {}
    for sitemap_url in listings.parse_sitemap(
        site[f"{ORIGIN}/sitemap.xml"].body, f"{ORIGIN}/sitemap.xml"
    ).listing_urls:
        for article in listings.parse_sitemap(site[sitemap_url].body, sitemap_url).articles:
            article_pages, url = [], article.url
            while url in site:
                article_pages.append(site[url])
                url = find_next_page_url(url, site[url])
            result_by_path[article.url.removeprefix(ORIGIN)] = (
                extract(article.url, article_pages) if article_pages else None
            )
    return result_by_path


@pytest.fixture(scope="module")
def records(results):
    return {path: result for path, result in results.items() if isinstance(result, dict)}


def compute_shingles(record):
    words = re.findall(r"\w+", record["abstract"].lower())
    return {tuple(words[index : index + 5]) for index in range(len(words) - 4)}


def get_planted_pairs(case):
    return list(zip(PLANTED_CASES[case][::2], PLANTED_CASES[case][1::2], strict=True))


def test_every_page_contains_notice(site):
    assert all(NOTICE.encode() in page.body for page in site.values())


def test_generate_site_is_deterministic_across_processes():
    code = "from harvest.news.example.articles import generate_site; print(ascii(generate_site()))"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.strip() == ascii(generate_site())


def test_extraction_fails_only_for_planted_pages(site, results, records):
    failures = {
        path: result and result.reason
        for path, result in results.items()
        if result is None or isinstance(result, Skip)
    }
    assert failures == {
        PLANTED_CASES["not_article"][0]: "not_article",
        PLANTED_CASES["paywalled"][0]: "paywall",
        PLANTED_CASES["dead_link"][0]: None,
    }
    assert [url for url, page in site.items() if detect_block_page(page)] == [
        ORIGIN + PLANTED_CASES["paywalled"][0]
    ]
    assert 290 <= len(records) <= 320
    for record in records.values():
        assert (record["source"], record["date"][:4], record["author"][-4:]) == ("example", "2016", "Desk")
        assert not re.search(f"{CAPTION}|{NOTICE}|Advertisement|Next Page", record["abstract"])


@pytest.mark.parametrize(
    ("case", "min_jaccard", "max_jaccard", "has_same_title"),
    [
        ("exact_duplicate", 1, 1, True),
        ("near_duplicate", 0.85, 0.99, False),
        ("same_title", 0.55, 0.75, True),
        ("overlapping", 0.55, 0.75, False),
    ],
)
def test_planted_pairs_have_expected_jaccard(records, case, min_jaccard, max_jaccard, has_same_title):
    for original_path, copy_path in get_planted_pairs(case):
        original_shingles, copy_shingles = (
            compute_shingles(records[original_path]),
            compute_shingles(records[copy_path]),
        )
        assert (
            min_jaccard
            <= len(original_shingles & copy_shingles) / len(original_shingles | copy_shingles)
            <= max_jaccard
        )
        assert (records[original_path]["title"] == records[copy_path]["title"]) == has_same_title
        assert (records[original_path]["date"] == records[copy_path]["date"]) == (case == "same_title")


def test_only_planted_pairs_overlap(records):
    shingles_by_path = {path: compute_shingles(record) for path, record in records.items()}
    paths_by_shingle = defaultdict(list)
    for path in sorted(shingles_by_path):
        for shingle in shingles_by_path[path]:
            paths_by_shingle[shingle].append(path)
    shared_counts = Counter(pair for paths in paths_by_shingle.values() for pair in combinations(paths, 2))
    overlapping_pairs = {
        pair
        for pair, count in shared_counts.items()
        if count / min(len(shingles_by_path[path]) for path in pair) > 0.2
    }
    assert overlapping_pairs == {
        tuple(sorted(pair)) for case in PAIRED_CASES for pair in get_planted_pairs(case)
    }


def test_only_planted_lengths_are_outliers(records):
    word_counts = {
        path: len(f"{record['title']} {record['abstract']}".split()) for path, record in records.items()
    }
    q1, _, q3 = statistics.quantiles(word_counts.values())
    assert q3 - q1 > 100
    assert {path for path, count in word_counts.items() if count < 100} == set(PLANTED_CASES["too_short"])
    assert {path for path, count in word_counts.items() if count > q3 + 10 * (q3 - q1)} == set(
        PLANTED_CASES["too_long"]
    )


def test_only_planted_slugs_recur(records):
    keyword_sets_by_slug = defaultdict(list)
    for record in records.values():
        keyword_sets_by_slug[record["file_name"]].append(str(sorted(record["keyword"])))
    distinct_fractions = {
        slug: len(set(keyword_sets)) / len(keyword_sets)
        for slug, keyword_sets in keyword_sets_by_slug.items()
        if len(keyword_sets) >= 3
    }
    assert distinct_fractions == {
        "market-diary": 1 / len(PLANTED_CASES["recurring_column"]),
        "field-notes": 1,
    }


def test_keywords_include_present_absent_and_empty_cases(records):
    assert {path for path, record in records.items() if not record["keyword"]} == set(
        PLANTED_CASES["no_keywords"]
    )
    presence_flags = [
        variants[0].lower() in record["abstract"].lower()
        for record in records.values()
        for variants in record["keyword"]
    ]
    assert 0.3 < statistics.mean(presence_flags) < 0.8
    assert any(len(variants) > 1 for record in records.values() for variants in record["keyword"])


def test_two_page_article_extends_first_page(site, records):
    (path,) = PLANTED_CASES["two_pages"]
    first_page = extract(ORIGIN + path, [site[ORIGIN + path]])["abstract"]
    assert records[path]["abstract"].startswith(first_page + "\n")
