"""The embedded converter, on synthetic and real PDFs."""

import re
from collections import Counter

import pypdfium2
import pytest
from lxml import etree
from reportlab.pdfbase.pdfmetrics import stringWidth

from curate.papers.embedded import convert_to_tei
from curate.papers.tei import Section, read_tei
from tests.benchmarks.pdf import compute_recall_and_precision, extract_paragraphs, measure_overlap, split_pdfs
from tests.fakes.papers import ROMAN, Typesetter, make_prose, start_paper
from tests.shared import require_shared_path


@pytest.fixture
def round_trip(tmp_path):
    """A function that saves a `Typesetter` as PDF, converts it, and returns the parsed `Paper`."""
    return lambda paper: read_tei(convert_to_tei(paper.save(tmp_path / "paper.pdf")), "paper")


def make_full_paper(**layout):
    """Return the `Typesetter` of a multi-page paper, and its expected sections."""
    paper = start_paper(**layout)
    sections = []
    for number, name in enumerate(["Introduction", "Method", "Results"], 1):
        if number > 1:
            paper.add_heading(f"{number} {name}")
        sections.append(Section(name, [make_prose(10 * number + index, 9) for index in range(7)], False))
        for text in sections[-1].paragraphs:
            paper.add_paragraph(text)
    paper.add_heading("Acknowledgements")
    paper.add_paragraph(make_prose("thanks"))
    paper.add_heading("References")
    for year in range(2001, 2006):
        paper.add_paragraph(
            f"Author One, Author Two. {year}. {make_prose(year, 2)}", indent=0, hanging_indent=10
        )
    paper.add_heading("A Proofs")
    paper.add_paragraph(make_prose("proof"))
    return paper, [*sections, Section("Proofs", [make_prose("proof")], True)]


@pytest.mark.parametrize(
    "layout",
    [
        {"columns": 1},
        {"columns": 2},
        {"columns": 3},
        {"columns": 2, "draw_by_rows": True},
        {"columns": 2, "scale_by_matrix": True},
        {"columns": 2, "line_numbers": "ruler"},
        {"columns": 2, "line_numbers": "lines"},
        {"columns": 1, "line_numbers": "lines"},
    ],
    ids=str,
)
def test_converter_recovers_title_abstract_and_sections(round_trip, layout):
    typesetter, expected_sections = make_full_paper(**layout)
    paper = round_trip(typesetter)
    assert len(typesetter.pages) > 2
    assert (paper.title, paper.abstract) == ("On the Counting of Tides", [make_prose("abstract")])
    assert paper.sections == expected_sections


def test_converter_reads_rotated_pages(tmp_path):
    typesetter, expected_sections = make_full_paper()
    source, rotated = pypdfium2.PdfDocument(typesetter.save(tmp_path / "a.pdf")), pypdfium2.PdfDocument.new()
    for number in range(len(source)):
        page, content = rotated.new_page(792, 612), source.page_as_xobject(number, rotated).as_pageobject()
        content.transform(pypdfium2.PdfMatrix().rotate(90, ccw=True).translate(792, 0))
        page.insert_obj(content)
        page.set_rotation(90)
        page.gen_content()
    rotated.save(tmp_path / "b.pdf")
    assert read_tei(convert_to_tei(tmp_path / "b.pdf"), "b").sections == expected_sections


def test_converter_writes_grobid_tei_structure(tmp_path):
    root = etree.fromstring(convert_to_tei(make_full_paper()[0].save(tmp_path / "a.pdf")))
    assert [head.get("n") for head in root.findall("{*}text/{*}body/{*}div/{*}head")] == ["1", "2", "3"]
    assert root.findtext("{*}text/{*}back/{*}div[@type='annex']/{*}div/{*}p") == make_prose("proof")


def test_converter_joins_paragraph_across_footnote_table_and_formula(round_trip):
    paper = start_paper()
    paper.add_paragraph(f"{make_prose(1, 12)} It goes on")
    paper.add_text(paper.x, 90, "1 This footnote says that the tide was out at the time.", size=8)
    paper.start_next_column()
    rows = [["Port", "Low", "High"], ["North", "1.5", "4.5"], ["All of the ports were measured on one day."]]
    paper.add_table("Table 1: The heights of the tide in all the ports that we saw.", rows)
    paper.add_paragraph(f"in the next column. {make_prose(2, 9)} The height is", indent=0)
    paper.add_formula("h = a + b x")
    paper.add_paragraph("where all is in metres, as Table 1 shows [3, 4].", indent=0)
    assert round_trip(paper).sections[0].paragraphs == [
        f"{make_prose(1, 12)} It goes on in the next column. {make_prose(2, 9)} "
        "The height is [FORMULA] where all is in metres, as Table 1 shows."
    ]


def test_converter_resolves_line_end_hyphens(round_trip):
    paper = start_paper(columns=1)
    for line in (
        "Our deep-sea gauge gives the first of many measure-",
        "ments, and then we lower another of these deep-",
        "sea gauges into the water, where it takes a self-",
        "timed reading of the sea off the coast of Anglo-",
        "Saxon England in the long years between 2001-",
        "2005, which is all that we have to say.",
    ):
        paper.add_line(line)
    [text] = round_trip(paper).sections[0].paragraphs
    assert re.findall(r"measure\w+|\w+-\w+", text) == [
        "deep-sea", "measurements", "deep-sea", "self-timed", "Anglo-Saxon", "2001-2005"
    ]  # fmt: skip


def test_converter_handles_accents_footnote_markers_and_exponents(round_trip):
    paper = start_paper(columns=1)
    prefix = "The gauge was made by Fernandez, who counted the tides"
    paper.add_text(paper.x, paper.y, prefix)
    paper.add_text(paper.x + stringWidth("The gauge was made by Fern", ROMAN, 10) + 0.5, paper.y, "´")
    x = paper.x + stringWidth(prefix, ROMAN, 10)
    for text, size, y_offset in (("1", 7, 4), (" and found 2", 10, 0), ("14", 7, 4), (" of them.", 10, 0)):
        paper.add_text(x, paper.y + y_offset, text, size=size)
        x += stringWidth(text, ROMAN, size)
    assert round_trip(paper).sections[0].paragraphs == [
        "The gauge was made by Fernández, who counted the tides and found 2 14 of them."
    ]


def test_converter_keeps_text_without_title_or_headings(round_trip):
    paper = Typesetter(columns=1)
    texts = [make_prose(seed, 9) for seed in range(16)]
    for text in texts:
        paper.add_paragraph(text)
    assert round_trip(paper).paragraphs() == texts


@pytest.mark.parametrize("split", ["tuning", "held-out"])
def test_converter_agrees_with_grobid_on_real_papers(split):
    pdfs = split_pdfs(require_shared_path("papers/pairs"))[split]
    recall, precision = compute_recall_and_precision(
        [measure_overlap(pdf, extract_paragraphs(convert_to_tei(pdf))) for pdf in pdfs]
    )
    assert recall >= 92
    assert precision >= 88


@pytest.mark.parametrize(
    "name", ["scaling-hmm/v1", "meaning-shift/v1", "relation-loss/v1", "relation-loss/v2"]
)
def test_converter_removes_line_numbers_from_real_review_copies(name):
    pdf = require_shared_path(f"papers/versions/{name}.pdf")
    raw_text = " ".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(pdf))
    text = " ".join(extract_paragraphs(convert_to_tei(pdf)))
    # In the raw text, a line number is on a separate line, whereas the paper's numbers are within sentences.
    line_number = re.compile(r"(?m)^ ?\d{3}\r?$")
    any_number = re.compile(r"(?<![\w.,])\d{3}(?!\w)")
    assert len(line_number.findall(raw_text)) > 400
    assert Counter(any_number.findall(text)) <= Counter(any_number.findall(line_number.sub("", raw_text)))
    assert len(text) > 10_000
    assert "Confidential" not in text


def test_converter_keeps_numeric_brackets_when_citations_are_author_year(round_trip):
    paper = start_paper()
    paper.add_paragraph(
        "Tides rise (Kim, 2014) and fall (Roy et al., 2015) by a height that lies in [1, 5] here."
    )
    assert round_trip(paper).sections[0].paragraphs == [
        "Tides rise and fall by a height that lies in [1, 5] here."
    ]
