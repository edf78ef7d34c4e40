"""Text extraction and citation removal of `read_tei`."""

import re

import pytest

from curate import InputError
from curate.papers.tei import Section, read_tei
from tests.fakes.papers import make_tei
from tests.shared import require_shared_path


def read_paragraphs(body):
    """Return the paragraphs of the TEI fragment `body`, in which braces abbreviate citation tags."""
    body = body.replace("{", '<ref type="bibr">').replace("}", "</ref>")
    return read_tei(make_tei(f"<div>{body}</div>"), "a.xml").paragraphs()


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("Tides rise {[7,}{31]}.", "Tides rise."),
        ("Tides rise {[1]}- {[4]}, {[9]} and fall.", "Tides rise and fall."),
        ("Tides rise {(Kim et al., 2014;}{Roy, 2015)}, daily.", "Tides rise, daily."),
        ("Tides rise (Kim and Roy, 2014a; Lévy et al., 2017, 2018).", "Tides rise."),
        ("Tides rise (see, e.g., {Kim, 2014)}.", "Tides rise."),
        ("Tides rise (See et al., 2017).", "Tides rise."),
        ("Tides rise {(Kim, 2018;}{Roy, 2019;}. They fall.", "Tides rise. They fall."),
        ("Tides rise {Kim, 2018;}{Roy, 2019)}. They fall.", "Tides rise. They fall."),
        ("Tides rise.{3,4} They fall.", "Tides rise. They fall."),
        ("Tides rise. {[3]} They fall.", "Tides rise. They fall."),
        ("A gauge (TG; Kim, 2014) helps.", "A gauge (TG) helps."),
        ("{Kim et al. (2014)} show it.", "Kim et al. show it."),
        ("Kim et al. (2014) show it.", "Kim et al. show it."),
        ("Kim et al. {[3]} show it.", "Kim et al. show it."),
        ("As in {[3]}, tides rise. {[4]} shows it.", "As in [CITATION], tides rise. [CITATION] shows it."),
        ("We test on {CoNLL-2003} too.", "We test on CoNLL-2003 too."),
        ("It lies in [0, 1] all year (2017-2025).", "It lies in [0, 1] all year (2017-2025)."),
        (
            "We use a task (SemEval 2010) and a poll (May, 2020).",
            "We use a task (SemEval 2010) and a poll (May, 2020).",
        ),
        ('See Figure <ref type="figure">2</ref> here <ref type="foot">1</ref>.', "See Figure 2 here."),
        ("<s>Tides rise.</s><s>They fall.</s>", "Tides rise. They fall."),
        ("NCl<hi>3</hi> is ﬁne<note>A note.</note>.", "NCl3 is fine."),
    ],
)
def test_read_tei_removes_citations_and_inline_markup(markup, expected):
    assert read_paragraphs(f"<p>{markup}</p>") == [expected]


def test_read_tei_joins_sentence_across_display_formula():
    body = (
        "<p>The height is</p><formula>h = 1</formula><formula>g = 2</formula><p>where h is in metres.</p>"
        "<formula>x = 3</formula><p>So we get</p><formula>y = 4</formula><p>That is all.</p>"
    )
    assert read_paragraphs(body) == [
        "The height is [FORMULA] where h is in metres.",
        "So we get [FORMULA].",
        "That is all.",
    ]


def test_read_tei_flattens_sections_and_keeps_only_appendices_of_back_matter():
    body = (
        "<div><head>One</head><p>A.</p><div><head>Two</head><list><item>B.</item></list></div></div>"
        "<figure><head>Figure 1</head><figDesc>Caption.</figDesc></figure><note>Note.</note>"
    )
    back = (
        '<div type="acknowledgement"><p>Thanks.</p></div><div type="annex"><div><head>More</head><p>C.</p>'
        '</div></div><div type="references"><listBibl><bibl>Kim.</bibl></listBibl></div>'
    )
    paper = read_tei(make_tei(body, back, "<div><p>Short.</p></div>"), "a.xml")
    assert paper.title == "Tides"
    assert paper.sections == [
        Section("One", ["A."], False),
        Section("Two", ["B."], False),
        Section("More", ["C."], True),
    ]
    assert paper.paragraphs() == ["Short.", "A.", "B.", "C."]


@pytest.mark.parametrize("content", [b"", b"<html/>", make_tei("<p>Cut.</p>")[:-9]])
def test_read_tei_names_document_when_input_is_not_tei(content):
    with pytest.raises(InputError, match=r"invalid\.xml"):
        read_tei(content, "invalid.xml")


def test_read_tei_does_not_load_external_entities(tmp_path):
    (tmp_path / "external.txt").write_text("private")
    doctype = f'<!DOCTYPE TEI [<!ENTITY e SYSTEM "{(tmp_path / "external.txt").as_uri()}">]><TEI '
    content = make_tei("<p>Tides &e; rise.</p>").replace(b"<TEI ", doctype.encode())
    assert read_tei(content, "a.xml").paragraphs() == ["Tides rise."]


def test_read_tei_removes_citations_from_real_papers():
    paths = sorted(require_shared_path("papers/pairs").glob("*.tei.xml"))
    text = "\n".join(
        paragraph for path in paths for paragraph in read_tei(path.read_bytes(), path.name).paragraphs()
    )
    assert len(text) > 500_000
    assert len(re.findall(r"et al\.,? \(?\d{4}", text)) < 15


def test_read_tei_reads_publisher_tei():
    paper = read_tei(require_shared_path("apis/istex/tei-structured-fr.xml").read_bytes(), "istex")
    assert (paper.title, len(paper.abstract)) == ("Sémantique et hémisphère droit", 1)
    assert paper.sections[-1].heading == "Conclusion"
