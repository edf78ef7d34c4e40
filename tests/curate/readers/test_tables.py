"""Tests for the CSV, TSV, Excel, Parquet and DataFrame readers."""

import csv
import datetime
import io
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.curate.readers.support import RECORDS, ParsedCorpus, capture_error, write_tree

HEADER = list(RECORDS[0])
ROWS = [list(record.values()) for record in RECORDS]


def make_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def write_workbook(path, sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


REGULAR_CSV = make_csv([HEADER, *ROWS])
IRREGULAR_TABLES = {
    "title above": [["Corpus, second export"], [], HEADER, *ROWS],
    "empty rows": [[], HEADER, ["", "", ""], ROWS[0], [], ROWS[1], [" "]],
    "joined exports": [HEADER, ROWS[0], HEADER, ROWS[1]],
    "offset": [["", *row, ""] for row in [HEADER, *ROWS]],
    "padded names": [[f"{name} " for name in HEADER], *ROWS],
}
EQUIVALENT_FILES = {
    "clean.csv": REGULAR_CSV,
    "bom.csv": "\ufeff" + REGULAR_CSV,
    "semicolons.csv": make_csv([HEADER, *ROWS], delimiter=";"),
    "sep-line.csv": "sep=|\n" + make_csv([HEADER, *ROWS], delimiter="|"),
    "all-quoted.tsv": make_csv([HEADER, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "excel-unicode.txt": make_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "spaced.csv": "".join(
        ", ".join(make_csv([[cell]]).strip() for cell in row) + "\n" for row in [HEADER, *ROWS]
    ),
    **{f"{name}.csv": make_csv(rows) for name, rows in IRREGULAR_TABLES.items()},
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_csv_variants_give_same_records(tmp_path, name):
    parsed = ParsedCorpus(write_tree(tmp_path / name, EQUIVALENT_FILES[name]))
    assert (parsed.records, parsed.invalid_rows) == (RECORDS, [])


@pytest.mark.parametrize("name", IRREGULAR_TABLES)
def test_irregular_sheets_give_same_records(tmp_path, name):
    assert (
        ParsedCorpus(write_workbook(tmp_path / "a.xlsx", {"Sheet1": IRREGULAR_TABLES[name]})).records
        == RECORDS
    )


def test_origin_is_first_line_of_multiline_row(tmp_path):
    path = write_tree(tmp_path / "a.csv", make_csv([["Title row"], HEADER, ROWS[1], ROWS[0]]))
    assert ParsedCorpus(path).line_numbers == [3, 5]


def test_csv_cell_types_are_not_inferred(tmp_path):
    content = "id,text,date,n,,n\n,NA,01/02/2024,1e5,x,12345678901234567890123\n"
    expected = {"id": None, "text": "NA", "date": "01/02/2024", "n": "1e5", "column_5": "x"}
    assert ParsedCorpus(write_tree(tmp_path / "a.csv", content)).records == [
        expected | {"n_6": "12345678901234567890123"}
    ]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("['tide', \"men's boats\"]", ["tide", "men's boats"]),
        ('[["US", "USA"], ["caf\\u00e9"]]', [["US", "USA"], ["café"]]),
        ("['as numpy' 'prints'\n 'it']", ["as numpy", "prints", "it"]),
        ("[]", []),
        ("[18]", "[18]"),
        ("[sic] a;b", "[sic] a;b"),
    ],
)
def test_list_literal_is_parsed_only_in_keyword_and_category_columns(tmp_path, cell, expected):
    path = write_tree(tmp_path / "a.csv", make_csv([["text", "Keywords", "categories"], [cell] * 3]))
    assert ParsedCorpus(path).records == [{"text": cell, "Keywords": expected, "categories": expected}]


def test_unquoted_tsv_preserves_literal_quotes(tmp_path):
    texts = ['"Go" she said', '"Never closed', "plain", 'ends in inches: 5"', '"Last']
    path = write_tree(
        tmp_path / "a.tsv", "id\ttext\n" + "".join(f"{index}\t{text}\n" for index, text in enumerate(texts))
    )
    assert [record["text"] for record in ParsedCorpus(path).records] == texts


@pytest.mark.parametrize(
    ("row", "expected_cause"),
    [
        (b"2,one,comma too many", "header has 2 cells and this row has 3"),
        (b"Exported on Monday", "header has 2 cells and this row has 1"),
        (b'2,"never closed', "not closed"),
        (b"2,caf\xe9", "not UTF-8"),
        (b"Total,", "totals"),
    ],
)
def test_malformed_csv_row_does_not_affect_adjacent_rows(tmp_path, row, expected_cause):
    parsed = ParsedCorpus(write_tree(tmp_path / "a.csv", b"id,text\n1,first\n" + row + b'\n3,"third"\n4,\n'))
    assert [record["id"] for record in parsed.records] == ["1", "3", "4"]
    [invalid_row] = parsed.invalid_rows
    assert (invalid_row.line, expected_cause in invalid_row.cause) == (3, True)


def test_csv_cell_may_exceed_default_field_size_limit(tmp_path):
    text = "A long paper, indeed. " * 20_000
    assert ParsedCorpus(write_tree(tmp_path / "a.csv", make_csv([["text"], [text]]))).records == [
        {"text": text}
    ]


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.csv", "id,text\n", "the corpus is empty"),
        ("a.csv", "", "the corpus is empty"),
        ("a.csv", "1,Beans rose\n2,Boats wait\n", "header row"),
        ("a.xlsx", "PK\x03\x04 cut", "corrupt"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(60), "Save the workbook as unencrypted .xlsx"),
        ("a.parquet", "PAR1 cut short before its footer", "corrupt"),
    ],
)
def test_error_names_unreadable_table(tmp_path, name, content, expected_message):
    message = capture_error(write_tree(tmp_path / name, content))
    assert name in message
    assert expected_message in message


def test_split_is_inferred_from_sheet_title(tmp_path):
    table = [HEADER, *ROWS]
    sheets = {
        "Notes": [["Made in May"]],
        "Training": table,
        "Test set": table[:2],
        "Sheet3": [],
        "hidden": table,
    }
    parsed = ParsedCorpus(write_workbook(tmp_path / "a.xlsx", sheets))
    assert parsed.splits == {"a.xlsx/Training": "train", "a.xlsx/Test set": "test"}
    assert parsed.ignored_files == ["a.xlsx/Notes", "a.xlsx/Sheet3", "a.xlsx/hidden"]


def test_sheet_cells_are_read_as_displayed(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", "text", "date"])
    workbook.active.append([7, "one_x000D_\ntwo", datetime.date(2024, 1, 2), "in the margin"])
    workbook.active["A2"].number_format = "000"
    workbook.save(tmp_path / "a.xlsx")
    expected = {"id": "007", "text": "one\r\ntwo", "date": "2024-01-02", "column_4": "in the margin"}
    assert ParsedCorpus(tmp_path / "a.xlsx").records == [expected]


def test_parquet_types_are_preserved(tmp_path):
    columns = {
        "id": [2**63 - 1, None],
        "text": ["café".encode(), None],
        "keywords": [[["a", "b"]], []],
        "date": [datetime.date(2024, 1, 2), None],
        "score": [float("nan"), 0.5],
        "price": [Decimal("1.5"), None],
    }
    pq.write_table(pa.table(columns), tmp_path / "train-00000-of-00001.parquet")
    parsed = ParsedCorpus(tmp_path / "train-00000-of-00001.parquet")
    assert parsed.part_sizes == [("train", 2)]
    assert list(parsed.records[0].values()) == [2**63 - 1, "café", [["a", "b"]], "2024-01-02", None, 1.5]


def test_dataframe_values_are_preserved_without_mutating_input():
    frame = pd.DataFrame(
        {
            "doc_id": [7, None],
            "text": ["a", None],
            "keywords": [np.array(["x", "y"]), np.nan],
            "big": pd.array([2**62 + 1, None], dtype="Int64"),
            "date": pd.to_datetime(["2024-01-02", None]),
            3: [{"n": np.int32(1)}, pd.NA],
        }
    ).set_index("doc_id")
    original_repr = repr(frame)
    first_record, second_record = ParsedCorpus(frame).records
    expected = {"doc_id": 7, "text": "a", "keywords": ["x", "y"], "big": 2**62 + 1}
    assert json.dumps(first_record) == json.dumps(expected | {"date": "2024-01-02T00:00:00", "3": {"n": 1}})
    assert set(second_record.values()) == {None}
    assert repr(frame) == original_repr


def test_dataframe_is_rejected_when_empty_or_without_text_field():
    assert "the corpus is empty" in capture_error(pd.DataFrame({"text": []}))
    assert "'a', 'b'" in capture_error(pd.DataFrame({"a": ["x"], "b": ["y"]}))


PANDAS_WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False, lineterminator="\r\n"),
    "b.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", quoting=csv.QUOTE_ALL),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", lineterminator="\r\n"),
    "a.json": lambda frame, path: frame.to_json(path, orient="records", indent=1, force_ascii=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}
TEXT_STRATEGY = st.text(st.sampled_from("ab ,;|\t\r\n\"'\\[]é語\u2028"), max_size=12)


@pytest.mark.parametrize("name", PANDAS_WRITERS)
@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.tuples(TEXT_STRATEGY, TEXT_STRATEGY, st.lists(TEXT_STRATEGY, max_size=3)), min_size=1, max_size=5
    )
)
def test_pandas_output_round_trips(tmp_path_factory, name, rows):
    records = [
        {"id": f"0{index}", "title": title, "text": text, "keywords": keywords}
        for index, (title, text, keywords) in enumerate(rows)
    ]
    path = tmp_path_factory.mktemp("table") / name
    PANDAS_WRITERS[name](pd.DataFrame(records), path)
    assert ParsedCorpus(path).records == records


def test_binary_text_is_decoded_or_reported_as_invalid(tmp_path):
    frame = pd.DataFrame({"id": [b"1", b"2"], "text": ["café".encode(), b"caf\xe9"]})
    frame.to_parquet(tmp_path / "a.parquet")
    for parsed in ParsedCorpus(frame), ParsedCorpus(tmp_path / "a.parquet"):
        assert (parsed.records, [row.line for row in parsed.invalid_rows]) == (
            [{"id": "1", "text": "café"}],
            [2],
        )


def test_row_numbers_are_continuous_across_batches(tmp_path):
    frame = pd.DataFrame({"text": [b"\xff" if index == 2500 else b"%d" % index for index in range(1, 5001)]})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1500)
    for parsed in ParsedCorpus(frame), ParsedCorpus(tmp_path / "a.parquet"):
        assert parsed.line_numbers == [int(record["text"]) for record in parsed.records]
        assert (len(parsed.line_numbers), [row.line for row in parsed.invalid_rows]) == (4999, [2500])
