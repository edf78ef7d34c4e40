"""Tests of the `istex` source against a fake API, with recorded responses and injected errors."""

import io
import json
import subprocess
import tarfile
import zipfile

import pytest

import harvest
from harvest import CheckFailed, InputError, Istex
from harvest.scholarly.istex.names import detect_country, normalize_author_name
from tests.fakes.istex import LOGIN_PAGE, TOKEN, make_document, make_identifier, make_tei, serve_istex
from tests.fakes.runs import HARVEST_COMMAND
from tests.fakes.service import HTML
from tests.shared import require_shared_path

TEI_SOURCE = Istex(query="tides", fulltext=("tei",))


@pytest.fixture
def api(monkeypatch):
    with serve_istex(monkeypatch) as service:
        yield service


def read_recording(name):
    return require_shared_path(f"apis/istex/{name}").read_bytes()


def add_documents(api, count):
    for number in range(count):
        api.add(make_document(number))
        api.files[make_identifier(number), "tei"] = make_tei(f"Text {number}.", "More.")


def fetch_results(source, data_directory, limit=None, **options):
    """Fetch `source`, and return each document's record or failure reason by id."""
    harvest.fetch(source, data_directory, limit=limit, **options)
    outcomes = list(harvest.outcomes(source, data_directory, limit=limit))
    results = {outcome.id: outcome.reason for outcome in outcomes if isinstance(outcome, harvest.FailedInput)}
    results |= {
        outcome.record["id"]: outcome.record for outcome in outcomes if isinstance(outcome, harvest.Harvested)
    }
    assert len(results) == len(outcomes)
    return results


def run_istex_command(*arguments):
    return subprocess.run([*HARVEST_COMMAND, "istex", *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("scroll_errors", [[], [None, "dropped"], [None, "expired"]], ids=str)
def test_fetch_returns_every_document_of_recorded_scroll(api, tmp_path, scroll_errors):
    for page in 1, 2:
        api.add(*json.loads(read_recording(f"scroll-page{page}-of-2.json"))["hits"])
    api.page_size, api.scroll_errors = 2000, list(scroll_errors)
    records = fetch_results(Istex(query="ezs"), tmp_path)
    assert len(records) == 2691
    assert sum("doi" not in record for record in records.values()) == 20
    assert len(api.cursors) == 1 + bool(scroll_errors)


def test_scroll_exceeds_ten_thousand_hits_and_restarts_after_dropped_page(api, tmp_path):
    api.add(*({"id": make_identifier(number)} for number in range(10_050)))
    api.scroll_errors = [None, None, "dropped"]
    assert harvest.fetch(Istex(query="*"), tmp_path).fetched == 10_050
    assert len(api.cursors) == 2


def test_fetch_fails_when_listing_stays_incomplete_and_rerun_lists_again(api, tmp_path):
    add_documents(api, 6)
    api.page_size, api.scroll_errors = 2, [None, "expired"] * 9
    with pytest.raises(CheckFailed, match=r"reports 6 documents .* returned only 2"):
        harvest.fetch(TEI_SOURCE, tmp_path)
    assert not api.find_requests("fulltext")
    api.scroll_errors.clear()
    assert len(fetch_results(TEI_SOURCE, tmp_path)) == 6


def test_scroll_stops_at_limit_and_posts_long_query(api, tmp_path):
    add_documents(api, 9)
    api.page_size, query = 2, " OR ".join(f"word{number}" for number in range(400))
    assert len(fetch_results(Istex(query=query), tmp_path, limit=3)) == 3
    assert api.queries == [query]
    assert ["word" in request.url for request in api.requests] == [False, False]


def test_record_separates_keywords_from_machine_terms(api, tmp_path):
    add_documents(api, 1)
    [record] = fetch_results(Istex(query="tides"), tmp_path).values()
    assert (record["keyword"], record["machine_terms"]) == ([["own keyword"]], ["extracted term"])
    assert record["abstract"] == "This is the summary of paper 0."
    assert (record["language"], record["open_access"]) == ("en", "greenOpenAccess")


def test_record_includes_recorded_full_texts_and_enrichments(api, tmp_path, monkeypatch):
    monkeypatch.setenv("ISTEX_TOKEN", TOKEN)
    recorded_metadata = json.loads(read_recording("record-2020.json"))
    api.add(
        recorded_metadata,
        make_document("flat"),
        make_document("with_grobid", enrichments={"type": ["grobidFulltext", "refBibs"]}),
    )
    for document_id, part, file_stem in [
        (recorded_metadata["id"], "tei", "tei-structured-fr"),
        (recorded_metadata["id"], "unitex", "enrichment-unitex.trimmed"),
        (make_identifier("flat"), "tei", "tei-flat-no-namespace"),
        (make_identifier("with_grobid"), "tei", "tei-flat-no-namespace"),
        (make_identifier("with_grobid"), "grobidFulltext", "enrichment-grobidFulltext"),
        (make_identifier("with_grobid"), "refBibs", "enrichment-refBibs"),
    ]:
        api.files[document_id, part] = read_recording(f"{file_stem}.xml")
    source = Istex(query="*", fulltext=("tei",), enrichments=("unitex", "grobidFulltext", "refBibs"))
    records = fetch_results(source, tmp_path)
    recorded, flat, with_grobid = (records[document_id] for document_id in api.documents)
    assert recorded["full_text"].startswith("Sémantique et hémisphère droit\n\nLe cerveau est")
    assert recorded["enrichments"]["unitex"]["placeName"] == ["Nancy"]
    assert (recorded["countries"], recorded["missing_files"]) == (
        ["United Kingdom"],
        {"refBibs": "not_found"},
    )
    assert [record["full_text_layout"] for record in (flat, with_grobid)] == ["flat", "structured"]
    assert "Koivisto, M." in with_grobid["cited_authors"]
    assert not api.find_requests(f"{flat['id']}/enrichments")


@pytest.mark.parametrize(
    "login_response", [None, (200, HTML, LOGIN_PAGE), (401, {}, b"")], ids=["302", "200", "401"]
)
def test_fetch_stores_only_metadata_without_token_and_adds_texts_with_token(
    api, tmp_path, monkeypatch, login_response
):
    add_documents(api, 15)
    api.login_response = login_response or api.login_response
    records = fetch_results(TEI_SOURCE, tmp_path)
    assert [list(record["missing_files"]) for record in records.values()] == [["tei"]] * 15
    assert len(api.find_requests("fulltext")) == 10
    harvest.export(tmp_path, tmp_path / "all.warc")
    assert b"Choisissez" not in (tmp_path / "all.warc").read_bytes()

    monkeypatch.setenv("ISTEX_TOKEN", TOKEN)
    assert fetch_results(TEI_SOURCE, tmp_path)[make_identifier(12)]["full_text"] == "Text 12.\n\nMore."
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_fetch_does_not_follow_login_redirect(api, tmp_path, monkeypatch):
    add_documents(api, 1)
    monkeypatch.setenv("ISTEX_TOKEN", "an-expired-token")
    monkeypatch.setenv("HARVEST_MIRRORS", f"istex.fr={api.base_url},istex.example={api.base_url}")
    with pytest.raises(CheckFailed, match="rejected the token in ISTEX_TOKEN"):
        harvest.fetch(TEI_SOURCE, tmp_path)
    assert api.find_requests("fulltext") and not api.find_requests("wayf")


def test_fetch_fails_on_file_server_error_and_rerun_downloads_file(api, tmp_path, monkeypatch):
    add_documents(api, 1)
    monkeypatch.setenv("ISTEX_TOKEN", TOKEN)
    api.inject("fulltext", 500)
    with pytest.raises(CheckFailed, match="could not be fetched"):
        harvest.fetch(TEI_SOURCE, tmp_path)
    api.clear_injected_errors()
    assert "full_text" in fetch_results(TEI_SOURCE, tmp_path)[make_identifier(0)]
    assert len(api.cursors) == 1


def test_refresh_downloads_only_new_or_changed_documents(api, tmp_path, monkeypatch):
    monkeypatch.setenv("ISTEX_TOKEN", TOKEN)
    add_documents(api, 3)
    fetch_results(TEI_SOURCE, tmp_path)
    api.clear_logs()
    add_documents(api, 4)
    api.add(make_document(1, title="Corrected"))
    assert fetch_results(TEI_SOURCE, tmp_path, refresh=True)[make_identifier(1)]["title"] == "Corrected"
    assert {request.url.split("/")[4] for request in api.find_requests("fulltext")} == {
        make_identifier(1),
        make_identifier(3),
    }
    assert len(api.requests) == 3


def test_corpus_file_yields_outcome_for_every_identifier(api, tmp_path):
    add_documents(api, 5)
    api.add(make_document(2, doi=["10.1000/paper.2"]))
    lines = [
        "Thématique : marées",
        "[ISTEX]",
        f"# id {make_identifier(4)}",
        f"id  {make_identifier(0).lower()} # one",
        "",
    ]
    lines += ["ark ark:/67375/ABC-0", "ark\tark:/67375/ABC-1", "DOI 10.1000/PAPER.2", "doi 10.1000/absent"]
    path = tmp_path / "tides.corpus"
    path.write_bytes("\r\n".join(lines).encode("cp1252"))
    results = fetch_results(Istex(query=str(path)), tmp_path)
    assert results.pop("10.1000/absent") == "not_found"
    assert set(results) == set(map(make_identifier, range(3)))

    path.write_text("[ISTEX]\nid 12AB\n")
    with pytest.raises(InputError, match="line 2"):
        harvest.fetch(Istex(corpus=(str(path),)), tmp_path, refresh=True)


def test_fetch_reads_real_corpus_files(api, tmp_path):
    api.add(*json.loads(read_recording("scroll-single-page.json"))["hits"])
    for name, expected_count in {"ids-first-50": 50, "one-id": 1, "query": 2}.items():
        assert (
            len(
                fetch_results(
                    Istex(corpus=(str(require_shared_path(f"apis/istex/{name}.corpus")),)), tmp_path
                )
            )
            == expected_count
        )
    assert api.queries[-1] == "language.raw:rum"


def write_export(path):
    """Write a zip or tar export with a valid document, one with malformed metadata and one with none."""
    valid_id, malformed_id, text_only_id = map(make_identifier, range(3))
    members = {
        f"{valid_id}/{valid_id}.tei.xml": make_tei("First.", "Write to ann@example.org"),
        f"{valid_id}/{valid_id}.json": json.dumps(make_document(0)).encode(),
        f"{valid_id}/{valid_id}.pdf": LOGIN_PAGE,
        f"{malformed_id}/{malformed_id}.json": b'{"title": ',
        f"{text_only_id}/{text_only_id}.txt": b"Text alone.",
    }
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, body in members.items():
                archive.writestr(name, body)
    else:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, body in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(body)
                archive.addfile(member, io.BytesIO(body))
    return path


@pytest.mark.parametrize("name", ["export.zip", "export.tar.gz", "export.tar"])
def test_export_is_read_offline_and_rejected_when_truncated(api, tmp_path, name):
    path = write_export(tmp_path / name)
    results = fetch_results(Istex(query=str(path)), tmp_path)
    record, *failure_reasons = (results[make_identifier(number)] for number in range(3))
    assert record["full_text"] == "First.\n\nWrite to [EMAIL]"
    assert record["missing_files"] == {"pdf": "login_required"}
    assert (failure_reasons, api.requests) == (["damaged_metadata", "no_metadata"], [])

    path.write_bytes(path.read_bytes()[: 1024 if name.endswith("tar") else -5])
    with pytest.raises(InputError, match=r"corrupt or truncated|not a complete zip or tar"):
        harvest.fetch(Istex(query=str(path)), tmp_path / "truncated")


def test_preview_prints_counts_facets_and_titles_without_storing(api, tmp_path):
    add_documents(api, 12)
    api.add(make_document("closed", accessCondition={"contentType": "isNotOpenAccess"}))
    output = run_istex_command("a OR b", "--open-access", "--preview", "--data", tmp_path / "data").stdout
    assert output.startswith("12 documents") and api.queries[0].startswith("(a OR b) AND")
    assert all(text in output for text in ("2010", "eng", "invented-press", "Invented Letters", "Paper 3"))
    assert not (tmp_path / "data").exists()
    rejected_run = run_istex_command('"unclosed', "--preview")
    assert rejected_run.returncode == 2 and "Syntaxe de requête" in rejected_run.stderr


def test_preview_groups_recorded_years_by_decade(api, capsys):
    api.aggregations = json.loads(read_recording("facet-publicationDate.json"))["aggregations"]
    preview = Istex(query="ezs").preview()
    assert preview.to_pandas().iloc[0].tolist() == ["year", "1828", 1]
    preview.show()
    assert "1820s" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("affiliation", "expected_country"),
    [
        ("Institut de France, 38041 Grenoble Cedex 9, FRANCE. E-mail: ann@example.org", "France"),
        ("Universität des Saarlandes, Saarbrücken, F.R.G.", "Germany"),
        ("Jordan Hall, Las Cruces, New Mexico", "United States"),
        ("Pittsburgh, PA 15213", "United States"),
        ("Atlanta, Georgia", "United States"),
        ("Tbilisi, Georgia", "Georgia"),
        ("University of New South Wales", "Australia"),
        ("Beijing 100080, P.R. China", "China"),
        ("Genève (Suisse)", "Switzerland"),
        ("Write to us", ""),
        ("Japan Women's College", ""),
    ],
)
def test_detect_country_returns_english_name(affiliation, expected_country):
    assert detect_country(affiliation) == expected_country


def test_normalize_author_name_maps_variants_to_canonical_form():
    names = ["Franz Josef Och", "F.J. Och", "FJ Och", "F.J.Och", "Och F J", "OCH, Franz", "F. Och et al."]
    assert set(map(normalize_author_name, names)) == {"Och, F."}
    assert [normalize_author_name(name) for name in ("", " , ", "A Anon")] == [""] * 3


def test_query_is_treated_as_export_when_directory_contains_document_id(tmp_path):
    assert Istex(query=str(tmp_path)).query
    (tmp_path / make_identifier(1)).mkdir()
    assert Istex(query=str(tmp_path)).export == (str(tmp_path),)


@pytest.mark.parametrize("token", ["secret\npart", "secret…", '{"_accessToken": "secret"}'])
def test_invalid_token_error_names_variable_but_not_value(api, tmp_path, monkeypatch, token):
    monkeypatch.setenv("ISTEX_TOKEN", token)
    with pytest.raises(InputError, match="ISTEX_TOKEN") as error_info:
        harvest.fetch(Istex(query="tides"), tmp_path)
    assert "secret" not in str(error_info.value) and not api.requests


def test_rejected_query_is_sent_once_and_leaves_no_job(api, tmp_path):
    api.inject("nofield", 501, body=b'{"_error": "Champ inconnu"}')
    with pytest.raises(InputError, match="Champ inconnu"):
        harvest.fetch(Istex(query="nofield:a"), tmp_path)
    assert len(api.requests) == 1 and not harvest.status(tmp_path).sources


def test_record_replaces_lone_surrogate(api, tmp_path):
    api.add(make_document(1, title="Cut \ud835"))
    assert fetch_results(Istex(query="tides"), tmp_path)[make_identifier(1)]["title"] == "Cut ?"
