"""Tests for `curate score` and `curate baseline`."""

import gzip
import json
import random

import pandas as pd
import pytest
import pytrec_eval
from scipy import stats

import curate
from tests.curate.helpers import make_record, make_text, make_words, read_jsonl, run_curate, write_jsonl
from tests.shared import require_shared_path

GOLD_RECORDS = [
    make_record(
        "007", "Neural networks on graphs.", keyword=[["neural network"], ["graph"], ["deep learning", "DL"]]
    ),
    make_record("1.10", "Rail fares rose.", keyword="rail fares;inflation", categories=["travel"]),
    make_record("c", "Nothing to say.", keyword="silence"),
]
PREDICTIONS = {"007": ["Neural Networks", "trees", "DL"], "1.10": [], "c": ["noise, loud", "silence"]}


@pytest.fixture
def gold_path(tmp_path):
    return write_jsonl(tmp_path / "gold.jsonl", GOLD_RECORDS)


def get_means(result, subset="all"):
    """Return the mean scores of the first system in `result`."""
    return result.summary.systems[0].scores[subset]


@pytest.fixture(scope="module")
def random_evaluation(tmp_path_factory):
    """Return (gold path, references by id, predictions by system) for 40 documents and 3 random systems."""
    rng, vocabulary = random.Random(1), [f"{word}k" for word in make_words("vocabulary", 25)]
    references = {f"d{index}": rng.sample(vocabulary, rng.randint(1, 12)) for index in range(40)}
    systems = {
        name: {document_id: rng.sample(vocabulary, rng.randint(1, 20)) for document_id in references}
        for name in "abc"
    }
    records = [make_record(document_id, keyword=phrases) for document_id, phrases in references.items()]
    return write_jsonl(tmp_path_factory.mktemp("random") / "gold.jsonl", records), references, systems


def test_measures_agree_with_trec_eval(random_evaluation):
    gold_path, references, systems = random_evaluation
    trec_names = {"P@5": "P_5", "P@10": "P_10", "R@5": "recall_5", "R@10": "recall_10", "P@O": "Rprec"}
    trec_names |= {"P@M": "set_P", "R@M": "set_recall", "F@M": "set_F"}
    trec_names |= {"MAP": "map", "MRR": "recip_rank", "NDCG": "ndcg", "Bpref": "bpref"}
    for predictions in systems.values():
        qrels = {
            document_id: dict.fromkeys(predictions[document_id], 0) | dict.fromkeys(phrases, 1)
            for document_id, phrases in references.items()
        }
        run = {
            document_id: {phrase: -rank for rank, phrase in enumerate(phrases)}
            for document_id, phrases in predictions.items()
        }
        expected = pytrec_eval.RelevanceEvaluator(qrels, set(trec_names.values())).evaluate(run)
        actual = curate.score(gold_path, predictions).to_pandas("documents").query("subset == 'all'")
        for measure, trec_name in trec_names.items():
            assert list(actual[measure]) == pytest.approx(
                [100 * expected[document_id][trec_name] for document_id in references]
            ), measure
        for cutoff in ("5", "10", "O"):
            precision, recall = actual[f"P@{cutoff}"], actual[f"R@{cutoff}"]
            assert list(actual[f"F@{cutoff}"]) == pytest.approx(
                list((2 * precision * recall / (precision + recall)).fillna(0))
            )


def test_t_tests_correlations_and_intervals_agree_with_scipy(random_evaluation, tmp_path):
    gold_path, references, systems = random_evaluation
    leaked_ids = list(references)[:12]
    result = curate.score(
        gold_path,
        systems=systems,
        leaks=write_jsonl(tmp_path / "leaks.jsonl", [{"test_id": document_id} for document_id in leaked_ids]),
    )
    documents = result.to_pandas("documents").query("subset == 'all'")
    scores_a, scores_b = (documents[documents.system == name].set_index("id")["MAP"] for name in "ab")
    paired_test = result.to_pandas("tests").query("subset == 'all' and measure == 'MAP'").iloc[0]
    assert (paired_test.system, paired_test.other, paired_test.p) == (
        "a",
        "b",
        pytest.approx(stats.ttest_rel(scores_a, scores_b).pvalue),
    )
    means = documents.groupby("system")[["MAP", "MRR"]].mean()
    for ranked_unit, frame in (("documents", documents), ("systems", means)):
        tau = stats.kendalltau(frame["MAP"].round(9), frame["MRR"]).statistic
        assert result.summary.kendall[ranked_unit]["MAP"]["MRR"] == pytest.approx(tau, abs=1e-4)
    effect = result.to_pandas("leaks").query("subset == 'all' and measure == 'MAP'").iloc[0]
    welch_interval = stats.ttest_ind(
        scores_a[leaked_ids], scores_a.drop(leaked_ids), equal_var=False
    ).confidence_interval()
    assert (
        effect.difference - effect.difference_margin,
        effect.difference + effect.difference_margin,
    ) == pytest.approx(welch_interval, abs=1e-3)
    assert effect.leaked + effect.leaked_margin == pytest.approx(
        stats.ttest_1samp(scores_a[leaked_ids], 0).confidence_interval().high, abs=1e-3
    )
    assert effect.inflation == pytest.approx(scores_a.mean() - scores_a.drop(leaked_ids).mean(), abs=1e-3)


def test_duplicates_and_variants_count_once(tmp_path):
    gold_path = write_jsonl(
        tmp_path / "gold.jsonl",
        [make_record(1, keyword=[["deep learning", "DL"], ["dl"], ["graph"], ["Graphs"]])],
    )
    means = get_means(
        curate.score(gold_path, {1: ["DL", "tree", "deep learning", "Trees", "graphs", "graph"]})
    )
    assert (means["P@M"], means["R@M"], means["F@O"]) == pytest.approx((200 / 3, 100, 50), abs=1e-3)


def test_scores_are_grouped_by_presence_and_category(gold_path):
    result = curate.score(gold_path, PREDICTIONS)
    by_subset = result.to_pandas("documents").query("id == '007'").set_index("subset")
    assert by_subset.loc["present", ["P@M", "R@M", "MRR"]].tolist() == [100, 50, 100]
    assert by_subset.loc["absent", ["P@M", "R@M", "MRR"]].tolist() == [50, 100, 50]
    assert (get_means(result, "present")["documents"], get_means(result, "absent")["documents"]) == (2, 3)
    assert result.to_pandas("categories").iloc[0][["category", "documents", "MAP"]].tolist() == [
        "travel",
        1,
        0,
    ]


def test_missing_document_scores_zero_and_is_reported(tmp_path):
    gold_path = write_jsonl(tmp_path / "gold.jsonl", [*GOLD_RECORDS, make_record("bare", keyword="")])
    path = write_jsonl(
        tmp_path / "few.jsonl", [{"id": "c", "keywords": "silence"}, {"id": "z", "keywords": "x"}]
    )
    process = run_curate("score", "--gold", gold_path, "--predictions", path, "--json")
    summary = json.loads(process.stdout)
    assert (summary["documents"], summary["without_keyphrases"]) == (3, 1)
    assert summary["systems"][0]["scores"]["all"]["F@M"] == pytest.approx(100 / 3, abs=1e-3)
    assert (summary["systems"][0]["missing_ids"], summary["systems"][0]["unknown_ids"]) == (
        ["007", "1.10"],
        ["z"],
    )
    assert "2 documents are missing and score zero: 007, 1.10" in process.stderr


def test_stemmed_phrases_are_not_stemmed_again(tmp_path):
    gold_path = write_jsonl(
        tmp_path / "gold.jsonl", [make_record(1, keyword="databas", keyword_stemmed=True)]
    )
    results = [
        curate.score(gold_path, [["Databases"]]),
        curate.score(gold_path, [["databas"]], stemmed=True),
        curate.score(gold_path, gold_path),
    ]
    assert [get_means(result)["F@M"] for result in results] == [100] * 3


def make_jsonl(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


JOINED_PREDICTIONS = {document_id: "; ".join(phrases) for document_id, phrases in PREDICTIONS.items()}
PREDICTION_FILES = {
    "lists.jsonl": make_jsonl(
        {"id": document_id, "keyphrases": phrases} for document_id, phrases in reversed(PREDICTIONS.items())
    ),
    "repeated.jsonl": make_jsonl(
        {"id": document_id, "pred": PREDICTIONS[document_id]} for document_id in ("007", "1.10", "007", "c")
    ),
    "joined.jsonl": make_jsonl(
        {"DocID": document_id, "keywords": "x", "pred": phrases}
        for document_id, phrases in JOINED_PREDICTIONS.items()
    ),
    "numbers.jsonl": make_jsonl(
        {"id": document_id, "keyword": phrases} for document_id, phrases in PREDICTIONS.items()
    ).replace('"1.10"', "1.10"),
    "no-ids.jsonl": make_jsonl({"predictions": phrases} for phrases in PREDICTIONS.values()),
    "arrays.txt": make_jsonl(PREDICTIONS.values()),
    "object.json": json.dumps(PREDICTIONS, indent=1),
    "wrapped.json": json.dumps({"predictions": PREDICTIONS}),
    "scored.json": json.dumps(
        {document_id: [[phrase, 0.5] for phrase in phrases] for document_id, phrases in PREDICTIONS.items()}
    ),
    "score-first.json": json.dumps(
        {document_id: [[4.0, phrase] for phrase in phrases] for document_id, phrases in PREDICTIONS.items()}
    ),
    "array.json": json.dumps(
        [{"id": document_id, "predictions": phrases} for document_id, phrases in PREDICTIONS.items()],
        indent=1,
    ),
    "lines.txt": "\n".join(JOINED_PREDICTIONS.values()) + "\n\n",
    "generated.txt": "\n".join(" <sep> ".join(phrases) + " <eos>" for phrases in PREDICTIONS.values()),
    "table.csv": pd.DataFrame({"id": list(PREDICTIONS), "predictions": list(PREDICTIONS.values())}).to_csv(),
    "papers.csv": "id,body,pred\n"
    + "".join(
        f'{document_id},{"x" * 140_000},"{phrases}"\n' for document_id, phrases in JOINED_PREDICTIONS.items()
    ),
    "table.tsv": "id\tkeywords\n"
    + "".join(f"{document_id}\t{phrases}\n" for document_id, phrases in JOINED_PREDICTIONS.items()),
}


@pytest.mark.parametrize("name", PREDICTION_FILES)
def test_prediction_formats_give_same_scores(gold_path, tmp_path, name):
    expected = get_means(curate.score(gold_path, PREDICTIONS))
    assert expected["MRR"] == 50
    for content in (
        PREDICTION_FILES[name].encode(),
        gzip.compress(PREDICTION_FILES[name].replace("\n", "\r\n").encode("utf-8-sig")),
    ):
        (tmp_path / name).write_bytes(content)
        assert get_means(curate.score(gold_path, tmp_path / name)) == expected


def test_score_accepts_parquet_nan_and_lone_surrogate(gold_path, tmp_path):
    expected = get_means(curate.score(gold_path, PREDICTIONS))
    pd.DataFrame({"id": list(PREDICTIONS), "predictions": list(PREDICTIONS.values())}).to_parquet(
        tmp_path / "p.parquet"
    )
    surrogate_path = write_jsonl(
        tmp_path / "surrogate.json", [PREDICTIONS | {"c": ["noise \ud83d", "silence"]}]
    )
    for predictions in tmp_path / "p.parquet", PREDICTIONS | {"1.10": float("nan")}, surrogate_path:
        assert get_means(curate.score(gold_path, predictions)) == expected


def test_references_with_html_entities_score_100_as_predictions(tmp_path):
    gold_path = write_jsonl(
        tmp_path / "gold.jsonl", [make_record(1, keyword="p &lt; 5;&quot;big&quot; data;Q&amp;A")]
    )
    assert get_means(curate.score(gold_path, gold_path))["F@M"] == 100


def test_score_accepts_dataframes_and_series(gold_path):
    frame = pd.DataFrame({"id": list(PREDICTIONS), "predictions": list(PREDICTIONS.values())})
    for predictions in (
        frame,
        frame.set_index("id"),
        frame.set_index("id")["predictions"],
        frame["predictions"],
    ):
        assert get_means(curate.score(pd.DataFrame(GOLD_RECORDS), predictions)) == get_means(
            curate.score(gold_path, PREDICTIONS)
        )


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("p.txt", "a;b\nc\n", "2 lists of predictions for 3 gold documents"),
        ("p.txt", "a, b\nc, d\ne\n", "separated by ','"),
        ("p.txt", "a\ncaf\xe9\nb\n", "line 2: invalid UTF-8"),
        ("p.jsonl", "", "contains no predictions"),
        ("p.jsonl", '{"id": "c", "pred": []}\n\n{"id": "007", "pre', "line 3: invalid JSON"),
        (
            "p.jsonl",
            '{"id": "c", "pred": ["a"]}\n{"id": "c", "pred": ["b"]}',
            "line 2: the id 'c' already has",
        ),
        ("p.jsonl", '{"id": "c", "pred": ["a"]}\n{"pred": ["b"]}', "line 2: the record has no id"),
        ("p.jsonl", '{"id": "7", "pred": ["a"]}', "no prediction id .* matches a gold id"),
        ("p.jsonl", '{"id": "c", "pred_a": [], "pred_b": []}', "--prediction-field"),
        ("p.jsonl", '{"id": "c", "pred": [{"text": "a"}]}', "is not a phrase"),
        (
            "p.jsonl",
            '{"id": "c", "pred": []}\n' * 1000 + '{"id": "007", "output": []}',
            "line 1001: the record has the field 'output'",
        ),
        ("p.parquet", "PAR1", "invalid or truncated Parquet"),
        ("p.csv", "id,pred\nc,a,b\n", "line 2: the row has more cells"),
    ],
    ids=lambda value: value[:40],
)
def test_score_rejects_invalid_or_ambiguous_predictions(gold_path, tmp_path, name, content, expected_message):
    (tmp_path / name).write_bytes(content.encode("latin-1"))
    with pytest.raises(curate.InputError, match=expected_message):
        curate.score(gold_path, tmp_path / name)


def test_score_rejects_gold_with_duplicate_ids_or_no_keyphrases(tmp_path):
    with pytest.raises(curate.InputError, match="line 4: duplicate id '007', first used in"):
        curate.score(write_jsonl(tmp_path / "twice.jsonl", GOLD_RECORDS * 2), PREDICTIONS)
    with pytest.raises(curate.InputError, match="no document has keyphrases"):
        curate.score(write_jsonl(tmp_path / "bare.jsonl", [make_record("c", keyword="")]), PREDICTIONS)


def test_leaks_of_different_test_set_are_ignored_when_ids_collide(tmp_path):
    train_path = write_jsonl(
        tmp_path / "train.jsonl", [make_record(f"t{index}", make_text(f"seen {index}")) for index in range(6)]
    )
    leaked_ids_by_set = {"one": (0, 1), "other": (2, 3, 4), "clean": ()}
    for name, leaked_ids in leaked_ids_by_set.items():
        records = [
            make_record(index, make_text(f"seen {index}" if index in leaked_ids else f"{name} {index}"))
            for index in range(6)
        ]
        write_jsonl(tmp_path / f"{name}.jsonl", records)
    audit = curate.audit(
        train_path, [tmp_path / f"{name}.jsonl" for name in leaked_ids_by_set], tmp_path / "audit"
    )
    moved_gold_path = (tmp_path / "one.jsonl").rename(tmp_path / "moved.jsonl")
    predictions_path = write_jsonl(
        tmp_path / "copier.jsonl",
        [{"id": index, "pred": [f"topic {index if index < 2 else 'x'}"]} for index in range(6)],
    )
    process = run_curate(
        "score",
        "--gold",
        moved_gold_path,
        "--predictions",
        predictions_path,
        moved_gold_path,
        "--leaks",
        audit.path,
        "--measures",
        "f1@m",
        "--markdown",
    )
    assert "2 leaked and 4 clean documents" in process.stdout
    assert r"| copier | F@M | 33.3 | 100.0 ± 0.0 | 0.0 ± 0.0 | \+100.0 ± 0.0 | \+33.3 |" in process.stdout
    assert r"| all | moved | 6 | \*100.0 |" in process.stdout
    with pytest.raises(curate.InputError, match="none matches a gold document"):
        curate.score(tmp_path / "clean.jsonl", predictions_path, leaks=audit)
    clean_result = curate.score(
        moved_gold_path, predictions_path, leaks=curate.audit(train_path, tmp_path / "clean.jsonl")
    )
    assert clean_result.summary.leaked == 0 and "n/a" in clean_result.to_latex()


def test_score_rejects_audit_that_omits_gold_documents(tmp_path):
    write_jsonl(tmp_path / "corpus/train.jsonl", [make_record("seen", make_text(1)), make_record("other")])
    test_path = write_jsonl(tmp_path / "corpus/test.jsonl", [make_record(1)])
    audit = curate.audit(test_path.parent)
    assert curate.score(test_path.parent, test_path, leaks=audit).summary.leaked == 1
    with pytest.raises(curate.InputError, match="tested 1 documents, but the gold corpus has 3"):
        curate.score(test_path.parent, test_path, leaks=audit, split="all")


def test_score_and_baseline_skip_invalid_lines_when_requested(gold_path):
    gold_path.write_text(f'{gold_path.read_text()}{{"id": "cut\n')
    predictions = curate.baseline(gold_path, skip_bad=True)
    assert curate.score(gold_path, predictions, skip_bad=True).summary.documents == 3


def test_baselines_rank_by_position_and_tfidf(tmp_path):
    body = "Results of the graph networks, in 2019, and long compound noun phrase chains. A graph\nnetwork."
    write_jsonl(
        tmp_path / "corpus/test.jsonl",
        [make_record("a", body, title="Low-cost sensors", keyword="graph network")],
    )
    write_jsonl(
        tmp_path / "corpus/train.jsonl", [make_record(index, "The results.", title="") for index in range(3)]
    )
    assert run_curate("baseline", tmp_path / "corpus", "--out", tmp_path / "out").returncode == 0
    assert read_jsonl(tmp_path / "out/firstphrases.jsonl") == [
        {"id": "a", "predictions": ["low-cost sensors", "results", "graph networks"]}
    ]
    assert read_jsonl(tmp_path / "out/tfidf.jsonl")[0]["predictions"] == [
        "graph networks",
        "low-cost sensors",
        "results",
    ]
    scores = curate.score(tmp_path / "corpus", curate.baseline(tmp_path / "corpus", top=1)).to_pandas()
    assert scores.query("subset == 'all'")[["system", "F@M"]].to_numpy().tolist() == [
        ["firstphrases", 0],
        ["tfidf", 100],
    ]


def test_baselines_use_record_language_and_ignore_references(tmp_path):
    records = [
        make_record(1, "Les chevaux de la garde républicaine", title="", language="fr"),
        make_record(2, "", title=""),
    ]
    frame = curate.baseline(write_jsonl(tmp_path / "mixed.jsonl", records)).to_pandas()
    assert frame.predictions.tolist() == [["chevaux", "garde républicaine"], []]
    with pytest.raises(curate.InputError, match="no stop word list"):
        curate.baseline(tmp_path / "mixed.jsonl", language="xx")


def test_baselines_handle_chinese_three_letter_codes_and_missing_stop_list(tmp_path):
    records = [
        make_record(1, "神经网络的训练，和GPU集群。", title='"北京"\\', language="zh"),
        make_record(2, "Les chevaux de la garde", title="", language=["fre"]),
        make_record(3, "Ars longa, vita brevis", title="", language="la"),
    ]
    frame = curate.baseline(write_jsonl(tmp_path / "mixed.jsonl", records)).to_pandas()
    assert frame.predictions.tolist() == [
        ["北京", "神经网络", "训练", "gpu集群"],
        ["chevaux", "garde"],
        ["ars longa", "vita brevis"],
    ]


@pytest.mark.parametrize(
    ("name", "documented_scores"),
    [("inspec", [25.6, 31.4]), ("duc2001", [17.9, 17.6]), ("semeval2010", [12.3, 17.7])],
)
def test_baselines_reproduce_documented_scores(name, documented_scores):
    corpus = require_shared_path(f"corpora/{name}")
    scores = curate.score(corpus, curate.baseline(corpus)).to_pandas().query("subset == 'all'")
    assert scores["F@10"].tolist() == pytest.approx(documented_scores, abs=0.05)
