"""Fuzz tests: corrupt TEI and corrupt or randomly laid out PDFs give text or a documented error."""

from contextlib import suppress

from curate.papers.embedded import convert_to_tei
from curate.papers.errors import ConversionError
from curate.papers.tei import read_tei
from harvest.common.errors import InputError
from tests.curate.fuzzing import iter_rngs, mutate_bytes
from tests.fakes.papers import BOLD, ITALIC, ROMAN, make_prose, make_tei, start_paper

_TEI_BODY = (
    '<div><head n="1">One</head><p>As <ref type="bibr">Kim (2014)</ref> and <ref type="bibr">[1,</ref> '
    '<ref type="bibr">2]</ref> show (see Lee et al., 2001; TG), it is</p><formula>h</formula>'
    '<p>where <hi>h</hi><ref type="foot">1</ref> is.</p><list><item>An item</item></list></div>'
)
_SPECIAL_LINES = [
    *["Abstract", "Abstract.", "References", "Appendix", "A Proofs", "Acknowledgements", "2.1", "1", "I."],
    *[
        "Table 1:",
        "Figure 2.",
        "Algorithm 1",
        "Keywords:",
        "(1)",
        "[1]",
        "-",
        "´",
        "a´ ¨e",
        "•",
        "tide-",
        "*",
    ],
]
_EXTREME_NUMBERS = [b"0", b"-1", b"0.0001", b"99999", b"2147483647", b"9" * 38 + b".0", b"9" * 40 + b".0"]


def make_random_paper(rng):
    paper = start_paper(columns=rng.choice([1, 2]), line_numbers=rng.choice([None, None, "ruler", "lines"]))
    paper.add_paragraph(make_prose(1))
    paper.add_formula("h = a + b")
    paper.add_table("Table 1: Heights.", [["one", "two"], ["3", "4"]])
    paper.add_heading("References")
    paper.add_paragraph(make_prose(2, 2), hanging_indent=10)
    return paper


def assert_no_empty_paragraph(pdf):
    """Assert that `pdf` raises `ConversionError` or converts to TEI without an empty paragraph."""
    with suppress(ConversionError):
        assert all(read_tei(convert_to_tei(pdf), "").paragraphs())


def test_read_tei_returns_text_or_input_error_when_tei_is_corrupt():
    content = make_tei(_TEI_BODY, f'<div type="annex">{_TEI_BODY}</div>', "<p>Short.</p>")
    for rng in iter_rngs("tei", 600):
        try:
            assert all(read_tei(mutate_bytes(content, rng), "a.xml").paragraphs())
        except InputError as error:
            assert "a.xml" in error.message


def test_converter_handles_random_line_positions_sizes_and_order(tmp_path):
    for rng in iter_rngs("layout", 60):
        paper = make_random_paper(rng)
        page = paper.pages[0]
        for _ in range(rng.choice([1, 5, 40])):
            x, y, text, font, size = page.pop(index := rng.randrange(len(page)))
            x, y = rng.choice([(x, y), (x, y), (x + 9, y + 4), (rng.uniform(0, 600), rng.uniform(0, 800))])
            special_line = rng.choice(_SPECIAL_LINES)
            text = rng.choice([text, special_line, special_line, f"{special_line} {text}", text.upper(), " "])
            font, size = (
                rng.choice([font, BOLD, ITALIC, ROMAN, "Symbol"]),
                rng.choice([size, size, 0.01, 6, 14, 300]),
            )
            page.insert(rng.choice([index, index, 0]), (x, y, text, font, size))
        assert_no_empty_paragraph(paper.save(tmp_path / "a.pdf"))


def test_converter_handles_corrupt_pdfs(tmp_path):
    for rng in iter_rngs("bytes", 60):
        path = make_random_paper(rng).save(tmp_path / "a.pdf", pageCompression=0)
        tokens = path.read_bytes().split(b" ")
        number_indexes = [index for index, token in enumerate(tokens) if token.replace(b".", b"").isdigit()]
        for index in rng.sample(number_indexes, rng.choice([0, 3, 30])):
            tokens[index] = rng.choice(_EXTREME_NUMBERS)
        path.write_bytes(mutate_bytes(b" ".join(tokens), rng))
        assert_no_empty_paragraph(path)
