"""Tests for the readers of published benchmark layouts."""

import json
import shutil
from pathlib import Path

import pytest

from tests.curate.readers.support import ParsedCorpus, capture_error, make_jsonl, make_tar, write_tree
from tests.shared import require_shared_path

LAYOUTS = [
    "bibtex",
    "corenlp-xml",
    "corenlp-xml-sections",
    "docsutf8-keys",
    "inspec-abstr",
    "kptimes-jsonl",
    "morfitt-tsv",
    "reuters-sgml",
    "src-trg",
    "src-trg-peos",
    "termith-tei",
    "txt-key",
    "wikinews-html",
]


def to_expected_format(record):
    """Convert `record` to the format of expected.jsonl: first variants joined by ";", hyphenated dates."""
    record = record | {
        "keyword_variants": record["keyword"],
        "date": record.get("date", "").replace("/", "-"),
    }
    for key in record.keys() & {"keyword", "keyword_controlled"}:
        record[key] = ";".join(variants[0] for variants in record[key])
    return record


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layout_gives_expected_records(tmp_path, layout, is_zipped):
    directory = require_shared_path(f"corpora/layouts/{layout}")
    parsed = ParsedCorpus(
        Path(shutil.make_archive(tmp_path / layout, "zip", directory)) if is_zipped else directory
    )
    expected = [json.loads(line) for line in (directory / "expected.jsonl").read_bytes().splitlines()]
    records_by_id = {record["id"]: to_expected_format(record) for record in parsed.records}
    assert (len(parsed.records), parsed.invalid_rows) == (len(expected), [])
    assert [{key: records_by_id[record["id"]][key] for key in record} for record in expected] == expected
    assert [Path(name).name for name in parsed.ignored_files] == ["expected.jsonl"]


def make_record(record_id, title, abstract, *keyphrases, **extra_fields):
    return {
        "id": record_id,
        "title": title,
        "abstract": abstract,
        "keyword": [[phrase] for phrase in keyphrases],
        **extra_fields,
    }


def test_inspec_archive_gives_splits_and_both_keyphrase_fields(tmp_path):
    document = {
        "abstr": "Tides and\n\tharbours\r\nBoats wait\n\tfor dawn\r\n",
        "uncontr": "tide\n\ttables; boats\r\n",
        "contr": "oceans\r\n",
    }
    ids_by_directory = {"Training": 10, "Validation": 2, "Test": 3}
    files = {
        f"Hulth/{name}/{document_id}.{suffix}": text
        for name, document_id in ids_by_directory.items()
        for suffix, text in document.items()
    }
    parsed = ParsedCorpus(write_tree(tmp_path / "c.tar.gz", make_tar(files | {"Hulth/README.txt": "About"})))
    assert parsed.part_sizes == [("test", 1), ("train", 1), ("dev", 1)]
    extra_fields = {"keyword_controlled": [["oceans"]]}
    assert parsed.records[0] == make_record(
        "3", "Tides and harbours", "Boats wait for dawn", "tide tables", "boats", **extra_fields
    )
    assert parsed.ignored_files == ["c.tar.gz/Hulth/README.txt"]


def test_text_files_are_paired_with_keys_directory(tmp_path):
    text_files = {"10.txt": "No keys\n", "2.txt": "Boats\nwait\n", "3.txt": b"caf\xe9"}
    key_files = {"2.key": "sails, masts\r\n\r\ndawn\r\n", "9.key": "orphan"}
    directory = write_tree(
        tmp_path / "c", {"docsutf8": text_files, "keys": key_files, "language.txt": "english"}
    )
    parsed = ParsedCorpus(directory)
    assert parsed.records == [
        make_record("2", "", "Boats wait", "sails, masts", "dawn"),
        make_record("10", "", "No keys"),
    ]
    assert [(Path(row.file).name, "not UTF-8" in row.cause) for row in parsed.invalid_rows] == [
        ("3.txt", True)
    ]
    assert parsed.ignored_files == ["c/keys/9.key", "c/language.txt"]
    assert ParsedCorpus(directory / "docsutf8").records == parsed.records


def test_single_line_key_file_is_split_on_semicolons(tmp_path):
    directory = write_tree(
        tmp_path / "c", {"a.txt": "Boats", "a.key": "sails; masts\n", "README.txt": "About"}
    )
    assert ParsedCorpus(directory).records == [make_record("a", "", "Boats", "sails", "masts")]


def test_text_file_ids_include_directory_when_stems_repeat(tmp_path):
    directory = write_tree(
        tmp_path / "c", {"train/sea/1.txt": "Boats", "train/sky/1.txt": "Kites", "README.txt": "About"}
    )
    assert [(record["id"], record["abstract"]) for record in ParsedCorpus(directory).records] == [
        ("sea/1", "Boats"),
        ("sky/1", "Kites"),
    ]


def test_text_file_with_split_name_is_not_read_as_document(tmp_path):
    assert "train.txt: unknown layout" in capture_error(
        write_tree(tmp_path / "c", {"train.txt": "Boats\nKites\n"})
    )


@pytest.mark.parametrize(
    ("source_name", "target_name"), [("valid_src.txt", "valid_trg.txt"), ("dev.src", "dev.tgt")]
)
def test_source_and_target_files_are_aligned_by_line(tmp_path, source_name, target_name):
    files = {
        source_name: "tides . <eos> boats\rwait .\n\nno title\n",
        target_name: "boats;<peos>;sea\n\n<peos>\n",
    }
    directory = write_tree(tmp_path / "c", files)
    for corpus in directory, directory / source_name:
        parsed = ParsedCorpus(corpus)
        assert parsed.records == [
            make_record("0", "tides .", "boats wait .", "boats", "sea"),
            make_record("2", "", "no title"),
        ]
        assert (parsed.part_sizes, parsed.line_numbers) == ([("dev", 2)], [1, 3])
    write_tree(directory / target_name, "boats\n")
    assert "not aligned" in capture_error(directory)


def test_published_layout_is_ignored_when_split_file_exists(tmp_path):
    directory = write_tree(
        tmp_path / "c", {"test.jsonl": make_jsonl(), "test_src.txt": "a\n", "test_trg.txt": "b\n"}
    )
    assert ParsedCorpus(directory).splits == {"c/test.jsonl": "test"}


def make_corenlp_xml(*sentences):
    """Return a CoreNLP document. Each of `sentences` is (XML attributes, space-separated tokens)."""
    markup = "".join(
        f"<sentence {attributes}><tokens>"
        + "".join(f"<token><word>{word}</word><lemma>x</lemma></token>" for word in text.split())
        + "</tokens></sentence>"
        for attributes, text in sentences
    )
    return f"<root><document><sentences>{markup}</sentences></document></root>"


def test_corenlp_selects_preferred_references_and_reports_malformed_files(tmp_path):
    references = {
        "test.contr.json": '{"1": [["oceans"]]}',
        "test.uncontr.stem.json": '{"1": [["boat"]]}',
        "test.uncontr.json": '{"1": [["boats"]], "99": [["absent"]]}',
        "dev.uncontr.json": '{"5": [["kites"]]}',
    }
    documents = {"1.xml": make_corenlp_xml(("", "Tides ."), ("", "Boats wait .")), "2.xml": "<root>\n<docu"}
    directory = write_tree(tmp_path / "c", {"test": documents, "references": references})
    for corpus in directory, directory / "test":
        parsed = ParsedCorpus(corpus)
        assert parsed.records == [make_record("1", "Tides .", "Boats wait .", "boats")]
        assert [(Path(row.file).name, row.line) for row in parsed.invalid_rows] == [("2.xml", 2)]
    write_tree(directory / "references/test.uncontr.json", "{")
    assert "test.uncontr.json: invalid reference file" in capture_error(directory)


def test_corenlp_reads_single_preprocessing_level(tmp_path):
    files = {
        f"train/lvl-{level}/C-1.xml": make_corenlp_xml(
            ('section="body"', f"Level {level}"), ('section="title"', "Tides")
        )
        for level in (1, 2, 3, 4)
    }
    files["references/train.author.json"] = '{"C-1": [["sea"]]}'
    files["references/train.combined.stem.json"] = '{"C-1": [["tide tabl", "tabl of tide"]]}'
    directory = write_tree(tmp_path / "c", files)
    expected = make_record("C-1", "Tides", "Level 2") | {
        "keyword": [["tide tabl", "tabl of tide"]],
        "keyword_stemmed": True,
    }
    assert ParsedCorpus(directory).records == [expected]
    assert ParsedCorpus(directory / "train/lvl-4").records == [expected | {"abstract": "Level 4"}]


def make_tei_xml(title, profile="", body="", prologue=""):
    return (
        f'{prologue}<TEI xmlns="http://www.tei-c.org/ns/1.0"><teiHeader><fileDesc><titleStmt>{title}</titleStmt>'
        '<sourceDesc><monogr><imprint><date when="1999"/></imprint></monogr></sourceDesc>'
        f"</fileDesc><profileDesc>{profile}</profileDesc></teiHeader><text><body>{body}</body></text></TEI>"
    )


def test_tei_omits_translations_and_classification_codes(tmp_path):
    title = '<title type="alt" xml:lang="en">Water</title><title type="main" xml:lang="fr">Eau</title>'
    profile = (
        '<textClass><keywords scheme="cc"><term>001C</term></keywords>'
        '<keywords xml:lang="en"><term>Ice</term></keywords>'
        '<keywords xml:lang="fr"><term>Glace</term></keywords>'
        '</textClass><abstract xml:lang="en"><p>It freezes.</p></abstract>'
        '<abstract xml:lang="fr"><p>H<hi>2</hi>O gèle.</p><p>Fin.</p></abstract>'
    )
    parsed = ParsedCorpus(write_tree(tmp_path / "c", {"corpus_chimie/a.xml": make_tei_xml(title, profile)}))
    assert parsed.records == [
        make_record("a", "Eau", "H2O gèle. Fin.", "Glace", date="1999", categories=["chimie"])
    ]


def test_tei_body_is_appended_to_abstract(tmp_path):
    paper = make_tei_xml(
        "<title>Tides</title>",
        "<abstract><p>In short.</p></abstract>",
        "<div><head>One</head><p>Boats.</p></div>",
    )
    [record] = ParsedCorpus(write_tree(tmp_path / "a.tei.xml", paper)).records
    assert (record["id"], record["abstract"]) == ("a", "In short. One Boats.")


def test_xml_entities_and_dtds_are_not_loaded(tmp_path):
    entity_path = write_tree(tmp_path / "outside.txt", "LOADED")
    dtd_path = write_tree(tmp_path / "outside.dtd", '<!ENTITY c "LOADED">')
    prologue = f'<!DOCTYPE TEI SYSTEM "{dtd_path}" [<!ENTITY a SYSTEM "{entity_path}"><!ENTITY b "LOADED">]>'
    [record] = ParsedCorpus(
        write_tree(tmp_path / "a.xml", make_tei_xml("<title>Tides &a; &b; &c;</title>", prologue=prologue))
    ).records
    assert record["title"].startswith("Tides")
    assert "LOADED" not in record["title"]


def test_wikinews_page_gives_text_and_keyphrases(tmp_path):
    page = "<html><title>Wikinews</title><body><h1>Marée</h1><p>L&#39;<b>e</b>au</p><p>monte.</p></body>"
    directory = write_tree(tmp_path / "c", {"documents/4.html": page, "ref": "4.html\teau;marée haute\n"})
    assert ParsedCorpus(directory).records == [
        make_record("4", "Marée", "L'eau monte.", "eau", "marée haute")
    ]


def test_morfitt_specialities_become_categories(tmp_path):
    path = write_tree(
        tmp_path / "dev.tsv", 'identifier\tabstract\tspecialities\n0a\t Le "cœur" bat.\tsurgery|genetics\n'
    )
    assert ParsedCorpus(path).records == [
        make_record("0a", "", 'Le "cœur" bat.', categories=["surgery", "genetics"])
    ]


def test_bibtex_expands_macros_and_reports_unclosed_entry(tmp_path):
    content = r"""% Exported by a reference manager
@String{sea = "Journal of " # {the Sea}}
@comment{not an entry}
@Article{tides:1,
  Title = "Na{\"i}ve {T}ides", year = 2006,
  abstract = {Write to me@example.org {about}
     a lone \{ brace.},
  journal = sea # " Letters",
  keywords = {boats, tide tables},
}
@misc{broken, title = {Never closed,
}
@book(kites, title={Kites}, keywords={wind; string})
"""
    parsed = ParsedCorpus(write_tree(tmp_path / "a.bib", content))
    abstract = r"Write to me@example.org {about} a lone \{ brace."
    extra_fields = {"date": "2006", "journal": "Journal of the Sea Letters"}
    assert parsed.records == [
        make_record("tides:1", r"Na{\"i}ve {T}ides", abstract, "boats", "tide tables", **extra_fields),
        make_record("kites", "Kites", "", "wind", "string"),
    ]
    assert (parsed.line_numbers, [row.line for row in parsed.invalid_rows]) == ([4, 13], [11])


def make_reuters_story(story_id, topics_flag, split, text):
    return (
        f'<REUTERS TOPICS="{topics_flag}" LEWISSPLIT="{split}" NEWID="{story_id}">\n'
        "<DATE> 2-JUN-1987 09:14</DATE>\n"
        f"<TOPICS><D>ship</D></TOPICS><PLACES><D>uk</D></PLACES>\n{text}\n</REUTERS>\n"
    )


def test_reuters_uses_modapte_split(tmp_path):
    first_file = make_reuters_story(
        1, "YES", "TRAIN", "<TEXT>&#2;<TITLE>BOATS &lt;B></TITLE><BODY>Zürich\nwaits&#3;</BODY></TEXT>"
    )
    second_file = (
        make_reuters_story(2, "NO", "TRAIN", '<TEXT TYPE="UNPROC">&#2;Raw wire</TEXT>')
        + make_reuters_story(3, "YES", "TEST", '<TEXT TYPE="BRIEF">*<TITLE>FLASH</TITLE>Blah</TEXT>')
        + make_reuters_story(4, "YES", "TEST", "<TEXT><BODY>Cut short")[:-12]
    )
    files = {
        "reut2-000.sgm": first_file.encode("latin-1"),
        "reut2-001.sgm": second_file,
        "all-places.lc.txt": "uk",
    }
    parsed = ParsedCorpus(write_tree(tmp_path / "c", files))
    extra_fields = {"categories": ["ship"], "places": ["uk"], "date": "1987-06-02"}
    assert parsed.part_sizes == [("train", 1), ("test", 1), (None, 1)]
    assert parsed.records == [
        make_record("1", "BOATS <B>", "Zürich waits", "ship", **extra_fields),
        make_record("3", "FLASH", "", "ship", **extra_fields),
        make_record("2", "", "Raw wire", "ship", **extra_fields),
    ]
    assert [row.line for row in parsed.invalid_rows] == [11]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "Text", "a.KEY": "one;two"},
        {"a.ABSTR": "Title\nText", "a.UNCONTR": "one;two"},
        {"a.HTML": "<body>Text</body>", "ref": "a.html\tone;two"},
        {"test_src.txt": "Text\rMore\r", "test_trg.txt": "one;two\rthree\r"},
    ],
)
def test_keyphrases_are_read_with_uppercase_suffixes_and_cr_newlines(tmp_path, files):
    first_record = ParsedCorpus(write_tree(tmp_path / "c", files)).records[0]
    assert (first_record["abstract"], first_record["keyword"]) == ("Text", [["one"], ["two"]])
