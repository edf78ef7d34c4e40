"""`curate stats`."""

import json
import re
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import curate
from curate.text.stems import TextStemmer
from tests.curate.helpers import make_record, make_records, make_words, run_curate, write_jsonl
from tests.curate.strategies import quick_settings
from tests.shared import require_shared_path


def compute_document_statistics(tmp_path, body, keyword, **fields):
    return curate.stats(
        write_jsonl(tmp_path / "one.jsonl", [make_record(1, body, title="", keyword=keyword, **fields)])
    ).total


@pytest.mark.parametrize(
    ("body", "keyword", "fields", "expected_counts"),
    [
        ("Markets were falling.", "market;were market;market rise;rise", {}, [1, 1, 1, 1]),
        ("The Supreme Court sat.", [["SCOTUS", "supreme courts"]], {}, [1, 0, 0, 0]),
        ("A low-cost plan, cheap flights", "cost plan;plan cheap", {}, [0, 1, 1, 0]),
        ("We used a new one.", "US;news;on;use", {}, [1, 0, 0, 3]),
        ("Technological deployment, possibly", "technology deploy;possible", {}, [2, 0, 0, 0]),
        ("Les chevaux nationaux", "cheval national", {"language": "fr-FR"}, [1, 0, 0, 0]),
        ("Les chevaux nationaux", "cheval national", {"language": ["French"]}, [1, 0, 0, 0]),
        ("Les chevaux nationaux", "cheval national", {}, [0, 0, 0, 1]),
        ("Bilene kom", "bil", {"language": "nb"}, [1, 0, 0, 0]),
        ("今天北京下雨了", "北京;上海", {"language": "zh"}, [1, 0, 0, 1]),
        ("Databases and overlays", "databas;overlai;overlay", {"keyword_stemmed": True}, [3, 0, 0, 0]),
        ("A cafe\u0301 for \ufb01sh", "café;fish", {}, [2, 0, 0, 0]),
        ("Databases", "databas", {}, [0, 0, 0, 1]),
        ("The RNC met", "Convention", {"keyword_variants": [["Convention", "RNC"]]}, [1, 0, 0, 0]),
        ("The RNC met", "Changed since", {"keyword_variants": [["Convention", "RNC"]]}, [0, 0, 0, 1]),
        ("Q&amp;A sites", "Q&amp;A;sites", {"keyword_list": ["Q&amp;A", "sites"]}, [2, 0, 0, 0]),
    ],
)
def test_stats_counts_prmn_classes(tmp_path, body, keyword, fields, expected_counts):
    assert (
        list(compute_document_statistics(tmp_path, body, keyword, **fields).prmn_counts.values())
        == expected_counts
    )


def generate_token_lists(max_size):
    return st.lists(st.sampled_from(["b", "c", "d", "f", "b-c", ","]), min_size=1, max_size=max_size)


@quick_settings
@given(
    st.lists(
        st.tuples(
            generate_token_lists(8),
            st.lists(st.lists(generate_token_lists(3), min_size=1, max_size=2), max_size=4),
        ),
        min_size=1,
    )
)
def test_prmn_counts_match_reference_implementation(documents):
    def classify_variant(variant, text):
        """Return the PRMN class index: 0 present, 1 reordered, 2 mixed, 3 unseen."""
        is_in_text = [word in text for word in variant]
        return (
            0
            if f" {' '.join(variant)} " in f" {' '.join(text)} "
            else 1
            if all(is_in_text)
            else 2
            if any(is_in_text)
            else 3
        )

    expected_classes = [
        min(classify_variant(variant, text) for variant in variants)
        for text, phrases in documents
        for variants in phrases
    ]
    rows = [
        make_record(
            index, " ".join(text), title="", keyword=[list(map(" ".join, variants)) for variants in phrases]
        )
        for index, (text, phrases) in enumerate(documents)
    ]
    with tempfile.TemporaryDirectory() as directory:
        statistics = curate.stats(write_jsonl(Path(directory, "corpus.jsonl"), rows)).total
    assert list(statistics.prmn_counts.values()) == [
        expected_classes.count(class_index) for class_index in range(4)
    ]


@pytest.fixture
def corpus(tmp_path):
    train = [
        make_record(
            1, "Low-cost flights, again.", title="Air", keyword="flight", date="2019/03/01", categories=["a"]
        ),
        make_record(
            2,
            "Rail fares",
            title="",
            keyword="Flights;rail;bus fare;tram",
            date="2020-01-05",
            categories="a;b",
        ),
    ]
    write_jsonl(tmp_path / "news/train.jsonl", train)
    write_jsonl(tmp_path / "news/test.jsonl", [make_record(3, "No phrase here", title="", keyword="")])
    return tmp_path / "news"


def test_stats_reports_splits_and_total(corpus):
    statistics = json.loads(run_curate("stats", corpus, "--json").stdout)
    train, test = statistics["sets"]
    assert (statistics["documents"], statistics["words"], train["words"]) == (
        3,
        pytest.approx(11 / 3, abs=1e-4),
        4,
    )
    assert (train["split"], train["keyphrases"], train["unique_keyphrases"]) == ("train", 2.5, 4)
    assert (train["assignments_per_keyphrase"], train["assignments"]["1"], train["assignments"]["2"]) == (
        1.25,
        3,
        1,
    )
    # Means over documents: 0 of 1 and 3 of 4 are absent.
    assert statistics["absent_percent"] == 37.5
    assert statistics["prmn"] == {"present": 62.5, "reordered": 0, "mixed": 12.5, "unseen": 25}
    assert statistics["unseen_words_percent"] == 30
    assert statistics["categories"] == {"a": 2, "b": 1}
    assert statistics["dates"] == {
        "first": "2019-03-01",
        "last": "2020-01-05",
        "documents": 2,
        "years": {"2019": 1, "2020": 1},
    }
    assert (test["keyphrases"], test["absent_percent"], test["dates"]) == (0, None, None)


def test_stats_accepts_multiple_corpora_and_split_column(corpus):
    frame = pd.DataFrame(make_records(2, split="validation") + make_records(3, "t", split="test"))
    result = curate.stats([corpus, frame])
    assert result.to_pandas()[["corpus", "split", "documents"]].to_numpy().tolist() == [
        ["news", "train", 2],
        ["news", "test", 1],
        ["DataFrame 2", "dev", 2],
        ["DataFrame 2", "test", 3],
    ]
    assert re.search(r"news/train +2 +4\.0 +2\.5 +4 +1\.2 +37\.5\n", str(result))


def test_stats_escapes_corpus_text_in_every_format(tmp_path):
    path = write_jsonl(
        tmp_path / "a_b.jsonl", make_records(1, categories=["[R&D] 5% \\input{x}|<b>\n$\x1b[2J"])
    )
    latex, markdown, terminal_text = (
        run_curate("stats", path, *option).stdout for option in (["--latex"], ["--markdown"], [])
    )
    assert (
        r"{[}R\&D{]} 5\% \textbackslash{}input\{x\}\textbar{}\textless{}b\textgreater{} \$?{[}2J & 1 \\"
        in latex
    )
    assert r"a\_b & 1 &" in latex
    assert r"| \[R\&D\] 5% \\input{x}\|\<b\> \$" in markdown
    assert "[R&D]" in terminal_text and "\x1b" not in terminal_text + markdown


def test_stats_reports_unknown_language_and_invalid_line(corpus):
    assert "'frnch' is not known" in run_curate("stats", corpus, "--language", "frnch").stderr
    with (corpus / "test.jsonl").open("a") as file:
        file.write('{"id": "cut\n')
    result = run_curate("stats", corpus)
    assert (result.returncode, result.stdout) == (2, "") and "test.jsonl, line 2" in result.stderr
    assert curate.stats(corpus, skip_bad=True).to_dict()["damaged_lines"] == 1


@pytest.mark.parametrize(
    ("name", "language", "words", "keyphrases", "absent_percent", "tolerance"),
    [
        ("inspec", "en", 135, 9.8, 22.4, 2),
        ("duc2001", "en", 847, 8.1, 3.7, 2),
        ("termith-fr", "fr", 165, 11.8, 59.8, 3),
    ],
)
def test_stats_matches_published_values(name, language, words, keyphrases, absent_percent, tolerance):
    statistics = curate.stats(require_shared_path(f"corpora/{name}/test.jsonl.gz"), language=language).total
    assert statistics.words == pytest.approx(words, rel=0.06)
    assert statistics.keyphrases == pytest.approx(keyphrases, abs=0.1)
    assert statistics.absent_percent == pytest.approx(absent_percent, abs=tolerance)


# SemEval's keyphrases were not stemmed with NLTK, which the reference script uses. That script therefore
# does not match "overlai" to "overlay", so SemEval has a larger tolerance (in percentage tolerance).
@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("inspec/test", 0.05),
        ("duc2001/test", 0.05),
        ("kp20k/test", 0.05),
        ("kptimes/train", 0.05),
        ("www/test", 0.05),
        ("termith-fr/test", 0.2),
        ("semeval2010/test", 1.3),
    ],
)
def test_stats_matches_independent_script(name, tolerance):
    reference = json.loads(require_shared_path("corpora/reference.json").read_text("utf-8"))["stats"][name]
    expected = reference["by_tokeniser"]["hyphen"]
    statistics = curate.stats(
        require_shared_path(f"corpora/{name}.jsonl.gz"), language=reference["stemmer"]
    ).total
    assert statistics.words == pytest.approx(expected["mean_words"], abs=0.01)
    assert statistics.keyphrases == pytest.approx(reference["mean_keyphrases"], abs=0.001)
    assert list(statistics.prmn.values()) == pytest.approx(expected["prmn_macro"], abs=tolerance)
    assert statistics.unseen_words_percent == pytest.approx(expected["unseen_words_macro"], abs=tolerance)
    assert statistics.unique_keyphrases == pytest.approx(expected["unique_keyphrases_stemmed"], abs=1)


def test_build_computes_release_statistics_in_single_stemming_pass(tmp_path, monkeypatch):
    rows = [
        make_record(
            index,
            keyword=[make_words(index)[0], f"topic {index % 7}"],
            date=f"{2010 + index % 5}-01-02",
            categories=["<b>|x"],
        )
        for index in range(60)
    ]
    recipe = tmp_path / "plain.toml"
    recipe.write_text('name = "plain"\n')
    batch_sizes, original_stem_texts = [], TextStemmer.stem_texts
    monkeypatch.setattr(
        TextStemmer,
        "stem_texts",
        lambda stemmer, texts: (
            batch_sizes.append(len(texts.offsets) - 1) or original_stem_texts(stemmer, texts)
        ),
    )
    release = curate.build(recipe, write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "data")
    assert sum(batch_sizes) == 60
    manifest = json.loads((release.path / "manifest.json").read_text("utf-8"))
    assert manifest["statistics"] == {
        entry.pop("split"): entry
        for entry in curate.stats(release.path).to_dict()["sets"]
        if entry.pop("corpus")
    }
    card, report = ((release.path / name).read_text("utf-8") for name in ("README.md", "report.html"))
    assert "| train | 48 | 156.0 | 2.0 | 55 | 1.7 | 50.0 |" in card and r"| \<b\>\|x | 48 | 6 | 6 |" in card
    assert 'title="unseen: 50.0%"' in report and "Documents by year" in report and "<b>|x" not in report


def test_year_chart_omits_empty_years_when_year_is_mistyped(tmp_path):
    rows = [
        make_record(index, date=f"{2016 if index else 1016}-01-02", categories=["a"]) for index in range(20)
    ]
    recipe = tmp_path / "plain.toml"
    recipe.write_text('name = "plain"\ncharts = [{ title = "Own", field = "categories", show = "years" }]')
    report = curate.build(recipe, write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "data").report
    # Two bars share the chart's width of 940, with a gap of 1.5 entry.
    assert 'width="468.5"' in report.read_text("utf-8").partition("<h2>Own</h2>")[2]
