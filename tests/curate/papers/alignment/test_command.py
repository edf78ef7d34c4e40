"""The command `curate align` and the function `curate.align`: input formats, outputs and errors."""

import pytest
from selectolax.lexbor import LexborHTMLParser

import curate
from tests.curate.helpers import make_text, read_jsonl, run_curate
from tests.shared import require_shared_path

OLD = "Moths gather at the lamps. They come at dusk.\nWe emptied forty traps.\n\nRain halved the catch.\n"
NEW = OLD.replace("forty", "sixty")


def write_versions(directory, old=OLD, new=NEW):
    for name, content in (("old.txt", old), ("new.txt", new)):
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / "old.txt", directory / "new.txt"


def wrap_in_tei(body):
    return f'<TEI xmlns="http://www.tei-c.org/ns/1.0"><text><body><div>{body}</div></body></text></TEI>'


def test_align_command_writes_same_rows_as_function(tmp_path):
    rows_path, paragraphs_path = tmp_path / "a/rows.jsonl", tmp_path / "paragraphs.jsonl"
    process = run_curate(
        "align", *write_versions(tmp_path), "--out", rows_path, "--lines", "--paragraphs", paragraphs_path
    )
    assert process.returncode == 0, process.stderr
    assert "1  groups revised" in process.stdout
    result = curate.align(*write_versions(tmp_path), lines=True)
    assert (read_jsonl(rows_path), read_jsonl(paragraphs_path)) == (result.rows, result.paragraphs)
    assert list(result.to_pandas()["old_text"]) == [line for line in OLD.splitlines() if line]
    assert list(result.to_pandas()["old_paragraphs"]) == [[0], [0], [1]]
    assert result.to_pandas("edits")[["row", "new_text"]].values.tolist() == [[1, "sixty"]]
    assert list(result.to_pandas("paragraphs")["operation"]) == ["revised", "unchanged"]


@pytest.mark.parametrize("lines", [True, False])
@pytest.mark.parametrize(
    "old_text",
    [
        "\ufeff" + OLD,
        OLD.replace("\n", "\r\n"),
        OLD.replace("\n", "\r"),
        "\n" + OLD.replace("\n\n", " \n\t\n\n"),
    ],
)
def test_align_ignores_bom_and_newline_style(tmp_path, old_text, lines):
    expected = curate.align(*write_versions(tmp_path), lines=lines)
    assert curate.align(*write_versions(tmp_path, old_text), lines=lines).rows == expected.rows


def test_align_reads_wrapped_text_and_paragraph_per_line(tmp_path):
    paragraphs = [f"{make_text(number, 40).capitalize()}." for number in range(3)]
    wrapped_text = "\n\n".join(paragraph.replace(" ", "\n") for paragraph in paragraphs)
    result = curate.align(*write_versions(tmp_path, wrapped_text, "\n".join(paragraphs)))
    assert [(row["new_text"], row["operation"]) for row in result.paragraphs] == [
        (paragraph, "unchanged") for paragraph in paragraphs
    ]


def test_align_detects_split_merged_and_moved_paragraphs(tmp_path):
    a, b, c, d, e, f, g, h, i = (f"{make_text(number, 10)}.\n" for number in range(9))
    paths = write_versions(
        tmp_path, "\n".join([a, b + c, d, e, f + g, h]), "\n".join([b, c, d + e, f + g, a, i])
    )
    rows = curate.align(*paths, lines=True).paragraphs
    assert sorted((row["old"], row["new"], row["operation"], row["moved"]) for row in rows) == [
        ([], [5], "inserted", False),
        ([0], [4], "unchanged", True),
        ([1], [0, 1], "split", False),
        ([2, 3], [2], "merged", False),
        ([4], [3], "unchanged", False),
        ([5], [], "deleted", False),
    ]


def test_align_ignores_citations_and_figures_in_tei(tmp_path):
    old = wrap_in_tei(
        '<p>Pre-trained moths <ref type="bibr">[3]</ref> find lamps.</p><figure><p>A lamp.</p></figure>'
    )
    new = wrap_in_tei('<p>Pretrained moths <ref type="bibr">[4]</ref> find the lamps.</p>')
    (row,) = curate.align(*write_versions(tmp_path, old, new)).rows
    assert [(edit["old_text"], edit["new_text"]) for edit in row["edits"]] == [("", "the")]


def test_align_html_shows_both_versions_escaped(tmp_path):
    paths = write_versions(
        tmp_path, OLD + "<b>Bold</b> & {{ more }}\n", NEW + "\n<script>alert(1)</script>\n"
    )
    result = curate.align(*paths, lines=True, html=tmp_path / "view.html")
    page = LexborHTMLParser((tmp_path / "view.html").read_text("utf-8"))
    assert not page.css("script, td[dir] b")
    cell_texts = [cell.text() for cell in page.css("td[dir]")]
    assert cell_texts == [row[side] for row in result.rows for side in ("old_text", "new_text")]
    assert (page.css_first("td del").text(), page.css_first("td ins").text()) == ("forty", "sixty")


@pytest.mark.parametrize(
    ("old", "options", "expected_message"),
    [
        ("Fine.\nCafé.".encode("latin-1"), [], "old.txt, line 2: not UTF-8"),
        (b"\xef\xbb\xbfFine.\n\xe9", [], "old.txt, line 2: not UTF-8"),
        (OLD.encode("utf-16-le"), [], "old.txt, line 1: not UTF-8"),
        (b"%PDF-1.7 cut short", [], "old.txt cannot be converted"),
        ("<TEI>\n<text>", [], "old.txt, line 2: not well-formed"),
        (wrap_in_tei(""), [], "no body text"),
        (wrap_in_tei("<p>Moths.</p>"), ["--lines"], "Omit --lines"),
        (OLD, ["--html", "new.txt"], "would be overwritten"),
        (OLD, ["--html", "rows.jsonl"], "specify the same file"),
        (OLD, ["--html", "new.txt/view.html"], "new.txt"),
    ],
)
def test_align_command_keeps_existing_files_when_input_is_invalid(tmp_path, old, options, expected_message):
    paths = write_versions(tmp_path, old)
    (tmp_path / "rows.jsonl").write_text("earlier")
    process = run_curate("align", *paths, "--out", "rows.jsonl", *options, cwd=tmp_path)
    assert process.returncode == 2, process.stderr
    assert expected_message in process.stderr
    assert "Traceback" not in process.stderr
    assert ((tmp_path / "rows.jsonl").read_text(), paths[1].read_text()) == ("earlier", NEW)
    assert len(list(tmp_path.iterdir())) == 3


def test_align_rejects_missing_empty_and_oversized_files(tmp_path):
    with pytest.raises(curate.InputError, match="does not exist or is not a regular file"):
        curate.align(tmp_path / "absent.pdf", tmp_path / "absent.pdf")
    with pytest.raises(curate.InputError, match="both empty"):
        curate.align(*write_versions(tmp_path, "", "\n"))
    with pytest.raises(curate.InputError, match="16 MB"):
        curate.align(*write_versions(tmp_path, "moth " * (4 << 20)))


def test_align_finds_two_word_edits_in_real_pdfs():
    directory = require_shared_path("papers/versions/meaning-shift")
    result = curate.align(directory / "v2.pdf", directory / "v3.pdf")
    assert [edit["new_text"] for row in result.rows for edit in row["edits"]] == ["vertical", "horizontal"]
    assert result.operations["unchanged"] > 100
