"""Tests of the `pubmed` source and the `morfitt` recipe, against fake NCBI services and real files."""

import csv
import gzip
import hashlib
import re
import subprocess
from collections import Counter
from datetime import timedelta

import pytest

import curate
import harvest
from harvest import CheckFailed, InputError, PubMed
from tests.curate import helpers
from tests.fakes.pubmed import (
    DEFAULT_ENTRY_DATE,
    RATE_LIMIT_BODY,
    BulkDirectory,
    EUtilities,
    make_article_set,
    make_citation,
)
from tests.fakes.runs import HARVEST_COMMAND, run_harvest
from tests.shared import require_shared_path

FRENCH_TEXT = (
    "Nous avons étudié chez le chien les suites de cette opération, qui sont le plus souvent bénignes."
)
SPANISH_TEXT = (
    "Hemos estudiado en el perro las consecuencias de esta operación, que son casi siempre benignas."
)
REAL_UPDATE_FILE = "apis/pubmed/update-2021-french-excerpt.xml.gz"


@pytest.fixture
def api(monkeypatch):
    monkeypatch.delenv("NCBI_API_KEY", raising=False)
    with EUtilities().serve() as service:
        monkeypatch.setenv("HARVEST_MIRRORS", f"{service.host}={service.base_url}")
        yield service


@pytest.fixture
def bulk_server(monkeypatch):
    with BulkDirectory().serve() as service:
        monkeypatch.setenv("HARVEST_MIRRORS", f"{service.host}={service.base_url}")
        yield service


def fetch_results(source, data_directory, **options):
    """Fetch `source`, and return each citation's record or failure reason by id."""
    harvest.fetch(source, data_directory, **options)
    outcomes = harvest.outcomes(source, data_directory, limit=options.get("limit"))
    return dict(
        (outcome.id, outcome.reason)
        if isinstance(outcome, harvest.FailedInput)
        else (outcome.record["id"], outcome.record)
        for outcome in outcomes
    )


def fetch_abstracts(source, data_directory, **options):
    """Fetch `source`, and return each citation's abstract or failure reason by id."""
    return {
        record_id: result if isinstance(result, str) else result["abstract"]
        for record_id, result in fetch_results(source, data_directory, **options).items()
    }


def write_input(path, body):
    """Write `body` to `path`, and return the path in a list, as `files` and `pmids` require."""
    path.write_bytes(body if isinstance(body, bytes) else body.encode())
    return [str(path)]


def make_french_text(pmid):
    """Return a French text that is specific to `pmid`, so that deduplication keeps it."""
    return " ".join(
        f"{word} {index}{pmid}" if index % 4 == 3 else word for index, word in enumerate(FRENCH_TEXT.split())
    )


def test_search_returns_all_results_beyond_result_limit(api, tmp_path):
    for pmid in range(1, 10_101):
        api.add(pmid, make_citation(pmid), DEFAULT_ENTRY_DATE + timedelta(days=pmid % 700))
    assert harvest.fetch(PubMed(query="dogs"), tmp_path).fetched == 10_100
    assert len(api.fetched_pmids) == 10_100


def test_search_fails_when_single_day_exceeds_result_limit_unless_limit_is_set(api, tmp_path):
    for pmid in range(1, 10_001):
        api.add(pmid, make_citation(pmid))
    with pytest.raises(CheckFailed, match="10,000 results have the PubMed entry date 2020-01-01"):
        harvest.fetch(PubMed(query="dogs"), tmp_path)
    assert len(fetch_results(PubMed(query="dogs"), tmp_path, limit=5)) == 5


def test_refresh_fetches_only_new_revised_or_unlisted_citations(api, tmp_path):
    source = PubMed(query="dogs", language="fr")
    for pmid in (1, 2, 3):
        api.add(pmid, make_citation(pmid, "Avant."))
    fetch_results(source, tmp_path)
    api.add(2, make_citation(2, "Après."))
    api.add(4, make_citation(4))
    del api.entries["3"]
    api.clear_logs()
    assert set(fetch_abstracts(source, tmp_path).values()) == {"Avant."}
    assert not api.requests
    api.fetched_pmids.clear()
    # PMID 3 is only absent from the responses. Without a deletion notice, its record is kept.
    assert fetch_abstracts(source, tmp_path, refresh=True) == {
        "1": "Avant.",
        "2": "Après.",
        "3": "Avant.",
        "4": "no_abstract",
    }
    assert set(api.fetched_pmids) == {"2", "3", "4"}


@pytest.mark.parametrize(
    ("utility", "status", "body"),
    [
        ("esearch", 429, RATE_LIMIT_BODY),
        ("esearch", 200, b"<eSearchResult><ERROR>Search Backend failed</ERROR></eSearchResult>"),
        ("esearch", 200, b"<eSearchResult><Count>2</Count><IdList><Id>1</Id></IdList></eSearchResult>"),
        ("efetch", 200, make_article_set(make_citation(1), make_citation(2))[:-60]),
        ("efetch", 200, b"<eFetchResult><ERROR>Try again</ERROR></eFetchResult>"),
        ("efetch", 502, b""),
    ],
    ids=["rate", "search error", "short list", "truncated", "fetch error", "gateway"],
)
def test_failed_response_is_retried_and_never_truncates_corpus(api, tmp_path, utility, status, body):
    source, headers = PubMed(query="dogs"), {"Retry-After": "0"} if status == 429 else {}
    for pmid in (1, 2):
        api.add(pmid, make_citation(pmid))
    api.inject(utility, status, body=body, headers=headers)
    with pytest.raises(CheckFailed, match=utility):
        harvest.fetch(source, tmp_path)
    api.clear_injected_errors()
    api.inject(utility, status, body=body, headers=headers, times=1)
    assert harvest.fetch(source, tmp_path).fetched == 2


def test_citations_omitted_from_batch_are_requested_again(api, tmp_path):
    for pmid in range(1, 9):
        api.add(pmid, make_citation(pmid))
    api.omission_counts = {"1": 1, "2": 2}
    assert harvest.fetch(PubMed(query="dogs"), tmp_path).missing == {"not_found": 1}
    assert harvest.fetch(PubMed(query="dogs"), tmp_path).missing == {}


def test_killed_fetch_resumes_and_api_key_is_not_stored(api, tmp_path, monkeypatch):
    monkeypatch.setenv("NCBI_API_KEY", "secret-of-the-test")
    for pmid in range(1000, 1400):
        api.add(pmid, make_citation(pmid))
    arguments = ["pubmed", "dogs & cats", "--data", str(tmp_path)]
    with api.stall("1399") as request_received, subprocess.Popen([*HARVEST_COMMAND, *arguments]) as process:
        assert request_received.wait(60)
        process.kill()
    completed_process = run_harvest(*arguments)
    assert re.search(r"fetched +400", completed_process.stdout)
    assert api.fetched_pmids.count("1000") == 1
    assert len(api.find_requests("term=dogs+&+cats")) == 1
    assert all("api_key=secret-of-the-test" in request.url for request in api.requests)
    file_contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"secret-of" in content for content in [*file_contents, completed_process.stderr.encode()])


def test_long_query_is_sent_by_post(api, tmp_path):
    api.inject("esearch", 200, body=b"<eSearchResult><Count>0</Count></eSearchResult>")
    assert fetch_results(PubMed(query="dogs OR " * 999 + "cats"), tmp_path) == {}
    (request,) = api.requests
    assert "term" not in request.url and request.body.count(b"dogs") == 999


def test_search_fails_when_pubmed_ignores_qualifier(api, tmp_path):
    errors = "<ErrorList><PhraseNotFound>sugery</PhraseNotFound></ErrorList>"
    body = f"<eSearchResult><Count>1</Count><IdList><Id>1</Id></IdList>{errors}</eSearchResult>"
    api.inject("esearch", 200, body=body.encode())
    with pytest.raises(InputError, match="unknown search phrases: sugery"):
        harvest.fetch(PubMed(language="fr", qualifiers=["sugery"]), tmp_path)


def test_fetch_parses_recorded_responses(api, tmp_path):
    api.inject("esearch", 200, body=require_shared_path("apis/pubmed/esearch-no-hit.xml").read_bytes())
    assert fetch_results(PubMed(query="abcXYZ"), tmp_path) == {}
    api.inject("efetch", 200, body=require_shared_path("apis/pubmed/efetch-two-articles.xml").read_bytes())
    record = fetch_results(PubMed(pmids=write_input(tmp_path / "list.txt", "11748933")), tmp_path)["11748933"]
    assert (record["date"], record["journal"]) == ("2001/06", "Cryobiology")
    assert record["doi"] == "10.1006/cryo.2001.2328"
    assert record["author"].startswith("A R Taddei, F Barbato")
    assert "ultrastructure" in record["categories"]


def test_bulk_files_apply_revisions_versions_and_deletions(bulk_server, tmp_path):
    source = PubMed(bulk=True, language="fr")
    baseline_citations = [make_citation(pmid, "Avant.") for pmid in (1, 2, 3, 4)]
    bulk_server.add(
        "baseline/pubmed26n0001.xml.gz",
        make_article_set(*baseline_citations, make_citation(5), make_citation(6)),
    )
    assert fetch_abstracts(source, tmp_path) == dict.fromkeys("1234", "Avant.")
    revised_citations = [
        make_citation(1, "Deux.", version=2),
        make_citation(1, "Un."),
        make_citation(2),
        make_citation(5, "Ajouté."),
    ]
    bulk_server.add(
        "updatefiles/pubmed26n0002.xml.gz", make_article_set(*revised_citations, deleted=[3, 4, 6])
    )
    bulk_server.add("updatefiles/pubmed26n0003.xml.gz", make_article_set(make_citation(4, "Rétabli.")))
    bulk_server.add("updatefiles/pubmed25n1500.xml.gz", make_article_set(make_citation(9, "Périmé.")))
    bulk_server.clear_logs()
    expected = {"1": "Deux.", "2": "no_abstract", "3": "deleted", "4": "Rétabli.", "5": "Ajouté."}
    assert fetch_abstracts(source, tmp_path, refresh=True) == expected
    assert not bulk_server.find_requests("n0001")
    assert harvest.status(tmp_path).sources["pubmed"].fetched == 3


def test_new_baseline_deletes_absent_citations_only_when_complete(bulk_server, tmp_path):
    source = PubMed(bulk=True, language="fr")
    bulk_server.add(
        "baseline/pubmed25n0001.xml.gz",
        make_article_set(*(make_citation(pmid, "Avant.") for pmid in (1, 2, 3))),
    )
    fetch_results(source, tmp_path)
    bulk_server.files.clear()
    bulk_server.add(
        "baseline/pubmed26n0001.xml.gz", make_article_set(make_citation(1, "Après."), make_citation(2))
    )
    expected = {"1": "Après.", "2": "no_abstract", "3": "Avant."}
    assert fetch_abstracts(source, tmp_path, refresh=True) == expected
    bulk_server.add("updatefiles/pubmed26n0002.xml.gz", make_article_set())
    assert fetch_abstracts(source, tmp_path, refresh=True) == expected | {"3": "deleted"}


def test_detected_language_overrides_language_tag(tmp_path):
    def make_other_abstract(attributes, text):
        return f"<OtherAbstract {attributes}><AbstractText>{text}</AbstractText></OtherAbstract>"

    other_abstracts = [
        make_other_abstract('Language="spa"', FRENCH_TEXT),
        make_other_abstract("", FRENCH_TEXT),
        make_other_abstract('Language="fre"', SPANISH_TEXT)
        + make_other_abstract('Language="spa"', FRENCH_TEXT),
        make_other_abstract('Language="fre"', SPANISH_TEXT),
        make_other_abstract('Language="spa"', SPANISH_TEXT),
    ]
    body = (
        make_citation(pmid).replace("</Medline", f"{xml}</Medline")
        for pmid, xml in enumerate(other_abstracts, 1)
    )
    records = fetch_results(
        PubMed(files=write_input(tmp_path / "a.xml", make_article_set(*body)), language="fr"), tmp_path
    )
    abstracts_and_languages = {
        record_id: (record["abstract"], record["language"]) for record_id, record in records.items()
    }
    assert abstracts_and_languages == dict.fromkeys("123", (FRENCH_TEXT, "fr")) | {"4": (SPANISH_TEXT, "es")}


@pytest.mark.parametrize("query", ["pubmed26n0001.xml.gz", "lists/Train.TSV", "baseline/"])
def test_query_is_rejected_when_it_is_path(query):
    with pytest.raises(ValueError, match="is a path"):
        PubMed(query=query)


def test_fetch_fails_when_bulk_file_is_corrupt_or_missing(bulk_server, tmp_path):
    bulk_server.add("baseline/pubmed26n0001.xml.gz", make_article_set(make_citation(1)))
    bulk_server.files["baseline/pubmed26n0001.xml.gz"] = gzip.compress(make_article_set())
    with pytest.raises(CheckFailed, match="checksum"):
        harvest.fetch(PubMed(bulk=True), tmp_path)
    bulk_server.add("baseline/pubmed26n0001.xml.gz", make_article_set(make_citation(2)))
    assert list(fetch_results(PubMed(bulk=True), tmp_path)) == ["2"]
    bulk_server.add("updatefiles/pubmed26n0003.xml.gz", make_article_set())
    with pytest.raises(CheckFailed, match="are missing"):
        harvest.fetch(PubMed(bulk=True), tmp_path, refresh=True)


def test_local_files_apply_in_sequence_order_and_independently_per_job(tmp_path):
    baseline_files = write_input(
        tmp_path / "pubmed26n0001.xml",
        make_article_set(make_citation(1, "Avant."), make_citation(2, "Avant.")),
    )
    update_files = write_input(
        tmp_path / "pubmed26n0002.xml", make_article_set(make_citation(1, "Après."), deleted=[2, 7])
    )
    for files, expected in (
        (update_files + baseline_files, {"1": "Après.", "2": "deleted"}),
        (baseline_files, {"1": "Avant.", "2": "Avant."}),
        (update_files, {"1": "Après.", "2": "deleted"}),
    ):
        assert fetch_abstracts(PubMed(files=files, language="fr"), tmp_path) == expected


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (gzip.compress(make_article_set(make_citation(1)), mtime=0)[:-20], "ended before"),
        (make_article_set(make_citation(1))[:-9], "malformed or truncated"),
        (b"", "malformed or truncated"),
        (b"<html></html>", "root element is <html>"),
        (make_article_set(make_citation("x")), "line 3 has no valid PMID"),
    ],
    ids=["gzip", "xml", "empty", "html", "pmid"],
)
def test_malformed_local_file_error_names_file_and_cause(tmp_path, body, expected_message):
    with pytest.raises(InputError, match=f"broken.xml .*{expected_message}"):
        harvest.fetch(PubMed(files=write_input(tmp_path / "broken.xml", body)), tmp_path)


def test_external_entities_are_not_loaded(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    entity = f'<!DOCTYPE PubmedArticleSet [<!ENTITY e SYSTEM "{(tmp_path / "private.txt").as_uri()}">]>'
    body = f"{entity}<PubmedArticleSet>{make_citation(1, 'a X b').replace(' X ', ' &e; ')}</PubmedArticleSet>"
    assert fetch_abstracts(PubMed(files=write_input(tmp_path / "a.xml", body), language="fr"), tmp_path) == {
        "1": "a b"
    }


def test_categories_contain_only_requested_qualifiers(tmp_path):
    body = make_article_set(
        make_citation(1, None, ["surgery", "blood"]), make_citation(2, None, ["surgery"], major="Y")
    )
    files = write_input(tmp_path / "a.xml", body)
    for major_only, expected in ((False, [["surgery"], ["surgery"]]), (True, [[], ["surgery"]])):
        records = fetch_results(PubMed(files=files, qualifiers=["Surgery"], major_only=major_only), tmp_path)
        assert [record["categories"] for record in records.values()] == expected


@pytest.mark.parametrize(
    "text",
    [
        "1\n2",
        "\ufeffPMID\r\n1\r\n\r\n2\r\n",
        "PMID: 1, PMID: 2",
        'Title;PMID\n"a;b";1.0\nc;2\n;\n',
        'sep=;\nMy export of 2024\nPMID;Title\n1;"a\nb"\n2;c',
    ],
)
def test_pmid_list_is_parsed_in_common_formats(api, tmp_path, text):
    api.add(1, make_citation(1))
    source = PubMed(pmids=write_input(tmp_path / "list.csv", text))
    assert fetch_abstracts(source, tmp_path) == {"1": "Findings of study 1.", "2": "not_found"}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("1\n3.4E+07", "line 2: '3.4E"),
        ("pmid,split\n1,later", "line 2: 'later' is not a valid split"),
        ("pmid,split\n\n1", "line 3: the row"),
        ("pmid,split\n#N/A,test", "line 2: '#N/A' is not a valid PMID"),
        ("12,603,680", "one PMID or several"),
        ("pmid\n", "contains no PMID"),
    ],
)
def test_invalid_pmid_list_error_names_line_and_cause(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        harvest.fetch(PubMed(pmids=write_input(tmp_path / "list.csv", text)), tmp_path)


def test_cli_rejects_query_combined_with_files(tmp_path):
    completed_process = run_harvest("pubmed", "dogs", "--files", tmp_path, "--data", tmp_path)
    assert completed_process.returncode == 2
    assert "QUERY cannot be combined with --pmids" in completed_process.stderr


def test_morfitt_builds_and_refreshes_from_search(api, tmp_path):
    for pmid in range(1, 51):
        api.add(pmid, make_citation(pmid, make_french_text(pmid), ["surgery" if pmid % 2 else "virology"]))
    for pmid, xml in enumerate(
        [make_citation(51, SPANISH_TEXT), make_citation(52, FRENCH_TEXT, ["blood"]), make_citation(53)], 51
    ):
        api.add(pmid, xml)
    release = curate.build("morfitt", data=tmp_path)
    assert helpers.read_removal_reasons(release.path) == {
        "51": "other_language",
        "52": "no_categories",
        "53": "no_abstract",
    }
    assert Counter(helpers.read_splits(release.path).values()) == {"train": 21, "dev": 14, "test": 15}
    assert api.find_requests('hasnonenglishabstract+AND+("chemistry"[sh:noexp]+OR')

    initial_splits = helpers.read_splits(release.path)
    assert not curate.refresh("morfitt", data=tmp_path).is_new
    api.add(52, make_citation(52, make_french_text(52)))
    refreshed = curate.refresh("morfitt", data=tmp_path)
    assert helpers.read_splits(refreshed.path) == initial_splits | {"52": "train"}
    relabelled_id = next(record_id for record_id, split in initial_splits.items() if split == "test")
    api.add(relabelled_id, make_citation(relabelled_id, make_french_text(relabelled_id), ["genetics"]))
    refreshed = curate.refresh("morfitt", data=tmp_path)
    assert refreshed.version == "2.0.0"
    curate.export(refreshed.path, tmp_path / "links", links_only=True)
    assert curate.rehydrate(tmp_path / "links", data=tmp_path / "elsewhere").statuses["identical"] == 51


def test_refresh_removes_published_record_deleted_by_update_file(bulk_server, tmp_path):
    citations = [make_citation(pmid, make_french_text(pmid)) for pmid in range(1, 51)]
    bulk_server.add("baseline/pubmed26n0001.xml.gz", make_article_set(*citations))
    initial_splits = helpers.read_splits(
        curate.build("morfitt", data=tmp_path, source_settings={"bulk": True}).path
    )
    bulk_server.add("updatefiles/pubmed26n0002.xml.gz", make_article_set(deleted=[7]))
    refreshed = curate.refresh("morfitt", data=tmp_path)
    assert helpers.read_removal_reasons(refreshed.path) == {"7": "deleted"}
    assert helpers.read_splits(refreshed.path) == {
        record_id: split for record_id, split in initial_splits.items() if record_id != "7"
    }


def test_morfitt_builds_from_lists_with_hashed_ids(api, tmp_path):
    expected, list_directory = {}, tmp_path / "published"
    list_directory.mkdir()
    for pmid, split in enumerate(("test", "train", "dev"), 1):
        api.add(pmid, make_citation(pmid, make_french_text(pmid)))
        expected[record_id := hashlib.sha256(str(pmid).encode()).hexdigest()] = split
        write_input(
            list_directory / f"{split}.tsv",
            f'identifier\tabstract\tspecialities\n{record_id}\t"a\n""b"\tgenetics|virology\n',
        )
    release = curate.build("morfitt", data=tmp_path, source_settings={"pmids": [list_directory]})
    assert helpers.read_splits(release.path) == expected
    (record,) = helpers.read_jsonl(release.path / "test.jsonl")
    assert (record["pmid"], record["abstract"]) == ("1", make_french_text(1))
    assert (record["categories"], record["qualifiers"]) == (["genetics", "virology"], ["surgery"])


def test_morfitt_keeps_real_french_abstract_and_removes_spanish_abstract(tmp_path):
    pmids = write_input(
        tmp_path / "train.tsv", "pmid\tlabels\n33964042\tchemistry\n33529388\tpsychology\n7\tsurgery\n"
    )
    release = curate.build(
        "morfitt",
        data=tmp_path,
        source_settings={"files": [require_shared_path(REAL_UPDATE_FILE)], "pmids": pmids},
    )
    removed = {row["id"]: row for row in helpers.read_jsonl(release.path / "removed.jsonl")}
    assert (removed["33529388"]["reason"], removed["33529388"]["language"]) == ("other_language", "es")
    assert removed["7"]["reason"] == "not_found"
    (record,) = helpers.read_jsonl(release.path / "train.jsonl")
    with require_shared_path("apis/pubmed/morfitt-dev-sample.tsv").open(encoding="utf-8") as file:
        *_, published_row = csv.DictReader(file, delimiter="\t")
    assert "".join(record["abstract"].split()) == "".join(published_row["abstract"].split())


def test_fetch_parses_real_bulk_files(tmp_path):
    assert set(
        fetch_results(PubMed(files=[str(require_shared_path(REAL_UPDATE_FILE))], language="fr"), tmp_path)
    ) == {
        "33964042",
        "33529388",
    }
    directories = [str(require_shared_path(f"apis/pubmed/{name}")) for name in ("updatefiles", "baseline")]
    records = fetch_results(PubMed(files=directories), tmp_path).values()
    assert len(records) > 40
    assert all(record["title"] and record["date"] for record in records)


def test_split_of_real_morfitt_preserves_label_proportions(tmp_path):
    split_sizes = {"train": 1514, "dev": 1022, "test": 1088}
    options = ("--dev", 1022, "--test", 1088, "--stratify", "categories")
    assert (
        helpers.run_curate(
            "split", require_shared_path("corpora/morfitt"), "--out", tmp_path, *options
        ).returncode
        == 0
    )
    rows = {split: helpers.read_jsonl(tmp_path / f"{split}.jsonl") for split in split_sizes}
    assert {split: len(split_rows) for split, split_rows in rows.items()} == split_sizes
    counts = Counter(
        (split, label) for split in split_sizes for row in rows[split] for label in row["categories"]
    )
    assert len(counts) == 36
    for (split, label), count in counts.items():
        assert count / sum(counts[split_name, label] for split_name in split_sizes) == pytest.approx(
            split_sizes[split] / 3624, abs=0.01
        )
