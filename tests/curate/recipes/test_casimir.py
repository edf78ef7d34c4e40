"""Tests of the `casimir` recipe and its `pdf` step, against fake OpenReview and GROBID services."""

import json
import re
import shutil

import pytest

import curate
from curate.papers import pairs
from harvest import CheckFailed, InputError
from tests.curate.helpers import (
    make_record,
    make_text,
    read_jsonl,
    read_removal_reasons,
    read_splits,
    run_curate,
    write_jsonl,
)
from tests.fakes.grobid import FakeGrobid
from tests.fakes.openreview import ACCOUNT, JSON_HEADERS, PASSWORD, PRIVATE, serve_openreview
from tests.fakes.papers import make_tei, start_paper, write_blank_pdf
from tests.shared import require_shared_path

V1_VENUE, V2_VENUE = "Old.cc/2019/Conference", "New.cc/2025/Conference"


@pytest.fixture
def api(monkeypatch):
    with serve_openreview(monkeypatch) as api:
        api.add_venue(V1_VENUE, 1)
        api.add_venue(V2_VENUE, 2)
        yield api


def make_paragraph(seed):
    return " ".join(f"The {make_text(f'{seed} {number}', 10)}." for number in range(4))


@pytest.fixture
def typeset_pdf(tmp_path):
    """Return a function that builds a PDF from paragraphs. An argument without spaces seeds a random one."""

    def build_pdf(*texts_or_seeds):
        paper = start_paper(columns=1)
        for text in texts_or_seeds:
            paper.add_paragraph(
                text if " " in text else " ".join(make_paragraph(f"{text}{index}") for index in range(4))
            )
        return paper.save(tmp_path / "typeset.pdf").read_bytes()

    return build_pdf


@pytest.fixture
def revised_papers(api, typeset_pdf):
    """Submit five papers with two versions each."""
    for name in "abcde":
        versions = [
            typeset_pdf(name, f"We {verb} that the tide of {name} rises at night.")
            for verb in ("show", "find")
        ]
        api.add_submission(V2_VENUE, name, versions, abstract=make_text(name, 40))


def read_table(release_directory, table_name):
    return [
        row for path in sorted(release_directory.glob(f"{table_name}-*.jsonl")) for row in read_jsonl(path)
    ]


def read_paper_rows(release_directory, table_name, record_id):
    return [row for row in read_table(release_directory, table_name) if row["record_id"] == record_id]


def test_casimir_builds_and_refreshes_from_real_papers_and_recordings(api, tmp_path):
    recordings_directory, data_directory = require_shared_path("apis/openreview"), tmp_path / "data"
    pdfs = {
        directory.name: [path.read_bytes() for path in sorted(directory.iterdir())]
        for directory in require_shared_path("papers/versions").iterdir()
    }
    for notes_stem, references_stem, paper_name, hash_prefixes in (
        ("v1-notes-iclr2020-replies", "v1-references-iclr2020", "scaling-hmm", ("3075", "07a4", "82af")),
        (
            "v1-forum-nips2018-workshop",
            "v1-references-nips2018-workshop",
            "deep-hmc",
            ("6bf9", "91fb", "1e9b"),
        ),
    ):
        api.load_recording(
            recordings_directory / f"{notes_stem}.json", recordings_directory / f"{references_stem}.json"
        )
        for path in re.findall(
            r"/pdf/\w+\.pdf", (recordings_directory / f"{references_stem}.json").read_text("utf-8")
        ):
            api.files[path] = pdfs[paper_name][hash_prefixes.index(path[5:9])]
    api.load_recording(recordings_directory / "v2-notes-iclr2026-replies.json")
    for pdf in pdfs["highres"]:
        api.add_revision("zzo3Sy3NSX", pdf)
    api.add_submission(V2_VENUE, "shift", pdfs["meaning-shift"][:2], abstract=make_text("shift"))
    api.add_submission(
        V2_VENUE, "loss", [b"%PDF- hidden", *pdfs["relation-loss"]], abstract=make_text("loss")
    )
    api.add_submission(V2_VENUE, "once", [b"%PDF- never revised"])
    api.inject(
        "id=loss-r1",
        403,
        headers=JSON_HEADERS,
        body=(recordings_directory / "error-403-forbidden.json").read_bytes(),
    )
    api.inject(
        "references/pdf",
        429,
        times=1,
        headers=JSON_HEADERS,
        body=(recordings_directory / "error-429-rate-limit.json").read_bytes().replace(b"2026", b"2020"),
    )
    api.max_page_size, api.file_quota = 2, (5, 0.3)

    build_run = run_curate("build", "casimir", "--data", data_directory)
    assert build_run.returncode == 0, build_run.stderr
    first_release = data_directory / "releases" / "casimir" / "1.0.0"
    assert set(read_splits(first_release).values()) == {"train", "dev", "test"}
    assert read_removal_reasons(first_release) == {"once": "too_few_versions"}
    assert [row["id"] for row in read_paper_rows(first_release, "versions", "ryxz8CVYDH")] == [
        "By1iRL_PH",
        "rkG6-Roor",
        "yes0BX_MP",
    ]
    assert (
        len(read_table(first_release, "versions"))
        == len(api.downloaded_paths)
        == len(set(api.downloaded_paths))
        == 12
    )
    assert len(read_table(first_release, "reviews")) == 9 + 6 + 16
    assert {row["record_id"] for row in read_table(first_release, "pairs")} == set(read_splits(first_release))
    release_text = "".join(path.read_text("utf-8") for path in first_release.iterdir())
    assert not re.search(r"\w@\w+\.(org|com|edu)|raw/bodies|secret-token|127\.0\.0\.1", release_text)
    assert str(tmp_path) not in release_text and PASSWORD not in release_text
    assert "Versions per paper" in release_text and "Reviews per paper" in release_text

    api.clear_logs()
    api.clear_injected_errors()
    api.inject("id=loss-r1", 403, headers=JSON_HEADERS, body=b"{}")
    added_path = api.add_revision("shift", pdfs["meaning-shift"][2])
    api.add_reply("loss", "late", "Official_Review", rating=5)
    second_release = curate.refresh("casimir", data=data_directory).path
    assert api.downloaded_paths == [added_path]
    assert len(api.find_requests("note.id=") + api.find_requests("referent=")) == 1
    assert read_splits(second_release) == read_splits(first_release)
    assert {row["id"]: sorted(row["fields"]) for row in read_jsonl(second_release / "changes.jsonl")} == {
        "shift": ["current_version", "pairs", "paragraph_pairs", "references", "versions"],
        "loss": ["review_ids", "reviews"],
    }
    assert not curate.refresh("casimir", data=data_directory).is_new


def test_sentence_pair_indices_locate_text_in_versions(api, revised_papers, typeset_pdf, tmp_path):
    api.add_revision("a", write_blank_pdf(tmp_path / "scan.pdf").read_bytes())
    api.add_revision(
        "a", typeset_pdf("a", f"We find that the tide of a rises at night. Write to {ACCOUNT} for it.")
    )
    api.add_submission(V2_VENUE, "scan", [typeset_pdf("scan"), (tmp_path / "scan.pdf").read_bytes()])
    api.add_submission(V1_VENUE, "elsewhere", [typeset_pdf("x"), typeset_pdf("y")])
    assert run_curate("build", "casimir", "--venue", V2_VENUE, "--data", tmp_path).returncode == 0
    release_directory = tmp_path / "releases" / "casimir" / "1.0.0"
    assert read_removal_reasons(release_directory) == {"scan": "too_few_versions"}
    (paper,) = [
        row
        for row in read_jsonl(release_directory / f"{read_splits(release_directory)['a']}.jsonl")
        if row["id"] == "a"
    ]
    assert paper["references"] == ["a-r4", "a-r2", "a-r1"]
    assert paper["missing_versions"] == [{"id": "a-r3", "reason": "scanned"}]
    reworded_pair, inserted_pair = read_paper_rows(release_directory, "pairs", "a")
    assert (inserted_pair["id_version_1"], inserted_pair["id_version_2"], inserted_pair["operation"]) == (
        "a-r2",
        "a-r4",
        "inserted",
    )
    assert inserted_pair["text-sentence-2"] == "Write to [EMAIL] for it."
    (edit,) = reworded_pair["edits-combination"]
    spans = [
        reworded_pair[f"text-sentence-{side}"][slice(*edit[f"sentence-{side}-token-indices"])]
        for side in (1, 2)
    ]
    assert (spans, edit["intention_source"]) == (["show", "find"], "predicted")
    old_version = read_paper_rows(release_directory, "versions", "a")[0]
    sections = [old_version["abstract"], *(section["paragraphs"] for section in old_version["sections"])]
    paragraphs = [paragraph for section in sections for paragraph in section]
    indexed_paragraph = paragraphs[reworded_pair["num_paragraph-sentence-1"]]
    assert (
        reworded_pair["text-sentence-1"] in indexed_paragraph
        and indexed_paragraph in sections[reworded_pair["num_section-sentence-1"]]
    )
    assert [row["operation"] for row in read_paper_rows(release_directory, "paragraph_pairs", "a")] == [
        "revised",
        "revised",
    ]
    assert "elsewhere" not in read_splits(curate.refresh("casimir", data=tmp_path).path)


def test_refresh_bumps_release_version_according_to_change_type(
    api, revised_papers, typeset_pdf, tmp_path, monkeypatch
):
    paper_id_by_split = {
        split: name for name, split in read_splits(curate.build("casimir", data=tmp_path).path).items()
    }
    align_calls, original_align = [], pairs.align_paper_pair
    monkeypatch.setattr(
        "curate.steps.align.align_paper_pair",
        lambda *arguments: align_calls.append(1) or original_align(*arguments),
    )

    def refresh_release():
        return curate.refresh("casimir", data=tmp_path).path

    train_id, dev_id, test_id = (paper_id_by_split[split] for split in ("train", "dev", "test"))
    api.notes[test_id]["tmdate"] += 1
    assert refresh_release().name == "1.0.0"
    api.notes[test_id]["license"] = "CC0 1.0"
    assert refresh_release().name == "1.0.1"
    api.add_revision(train_id, typeset_pdf(train_id, "We were wrong about the tide."))
    assert refresh_release().name == "1.1.0"
    assert len(align_calls) == 1
    api.add_reply(test_id, "late", "Official_Review")
    assert refresh_release().name == "2.0.0"

    # Make the first revision private, so that the paper has only one public version.
    api.histories[dev_id][-1]["readers"] = PRIVATE
    api.notes[dev_id]["tmdate"] += 1
    assert read_removal_reasons(refresh_release()) == {dev_id: "too_few_versions"}


def test_refresh_keeps_published_paper_when_refetch_fails(api, revised_papers, tmp_path):
    curate.build("casimir", data=tmp_path)
    shutil.rmtree(tmp_path / "raw")
    api.inject("note.id=a", 500)
    assert not curate.refresh("casimir", data=tmp_path).is_new


def test_resubmissions_are_assigned_to_same_split(api, typeset_pdf, tmp_path):
    for name in "abcdef":
        api.add_submission(
            V1_VENUE, name, [typeset_pdf(f"{name}x"), typeset_pdf(f"{name}y")], abstract=make_text(name, 40)
        )
        api.add_submission(
            V2_VENUE,
            f"{name}2",
            [typeset_pdf(f"{name}y", "It is new."), typeset_pdf(f"{name}z")],
            abstract=make_text(f"{name}2", 40),
        )
    old_note = api.add_submission(
        V1_VENUE, "g", [typeset_pdf("gx"), typeset_pdf("gy")], title="Tides Counted Twice"
    )
    old_note["cdate"] = 10**12
    api.add_submission(V2_VENUE, "g2", [typeset_pdf("hx"), typeset_pdf("hy")], title="Tides counted twice")
    recipe = tmp_path / "casimir.toml"
    recipe.write_text(run_curate("recipe", "casimir").stdout.replace("= 0.1", "= 4"), encoding="utf-8")
    release_directory = curate.build(recipe, data=tmp_path).path
    splits = read_splits(release_directory)
    families = {
        row["id"]: row["family"]
        for split in set(splits.values())
        for row in read_jsonl(release_directory / f"{split}.jsonl")
    }
    assert families == {name: name[0] for name in splits}
    assert all(splits[name] == splits[f"{name}2"] for name in "abcdefg")

    test_paper_id = min(name for name, split in splits.items() if split == "test")
    api.add_submission(
        V2_VENUE,
        "third",
        [typeset_pdf(f"{test_paper_id}x", "It is newer."), typeset_pdf("other")],
        abstract=make_text("third"),
    )
    assert read_removal_reasons(curate.refresh(recipe, data=tmp_path).path) == {"third": "belongs_with_test"}


def test_build_never_falls_back_from_grobid_implicitly(api, revised_papers, tmp_path):
    with FakeGrobid().serve() as server:
        for number, pdf in enumerate(api.files.values()):
            (tmp_path / "one.pdf").write_bytes(pdf)
            server.replay(
                tmp_path / "one.pdf", make_tei(f"<div><p>By GROBID. {make_paragraph(number)}</p></div>")
            )
        server.alive = False
        with pytest.raises(CheckFailed, match="GROBID"):
            curate.build("casimir", data=tmp_path, grobid=server.base_url)
        assert not api.requests
        server.alive = True
        assert run_curate("build", "casimir", "--grobid", server.base_url, "--data", tmp_path).returncode == 0
        release = curate.refresh("casimir", data=tmp_path, grobid=server.base_url)
    assert (release.is_new, len(server.requests)) == (False, 10)
    assert "By GROBID." in json.dumps(read_table(release.path, "versions"))
    manifest = json.dumps(release.manifest)
    assert "grobid-0.9.1" in manifest and "127.0.0.1" not in manifest
    with pytest.raises(InputError, match="--grobid URL"):
        curate.refresh("casimir", data=tmp_path)
    assert curate.refresh("casimir", data=tmp_path, grobid="").path.name == "2.0.0"


def test_pdf_step_converts_single_pdf_field_and_rejects_invalid_paths(typeset_pdf, tmp_path):
    recipe = tmp_path / "single.toml"
    recipe.write_text('[[steps]]\nuse = "pdf"\n[split]\ndev = 0\ntest = 0\n', encoding="utf-8")
    (tmp_path / "good.pdf").write_bytes(typeset_pdf("The tide rises at night."))
    corpus = write_jsonl(
        tmp_path / "in.jsonl",
        [make_record("a", pdf="good.pdf"), make_record("b"), make_record("c", pdf="gone.pdf")],
    )
    release_directory = curate.build(recipe, corpus, tmp_path).path
    converted, unchanged = read_jsonl(release_directory / "train.jsonl")
    assert converted["full_text"].endswith("The tide rises at night.") and "pdf" not in converted
    assert unchanged == make_record("b")
    assert read_removal_reasons(release_directory) == {"c": "not_converted"}
    for invalid_path in (str(tmp_path / "good.pdf"), "../good.pdf", 7):
        with pytest.raises(InputError, match="as the path of a PDF"):
            curate.build(recipe, write_jsonl(corpus, [make_record("a", pdf=invalid_path)]), tmp_path / "data")
