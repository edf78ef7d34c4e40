"""The reader for URL lists."""

import contextlib
import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvest.common.errors import InputError
from harvest.news.url_lists import read_url_list
from harvest.news.urls import canonical_url, parse_article_path, source_of
from tests.shared import require_shared_path

URL_A = "https://www.nytimes.com/2016/01/02/us/a.html"
URL_B = "https://www.japantimes.co.jp/news/2019/05/27/business/b-¥5"
QUICK_SETTINGS = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def write_and_read(directory, content, name="urls.txt"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_url_list(path)


@pytest.mark.parametrize(
    ("name", "count", "split", "source", "capture_count"),
    [
        ("test_NYTimes", 10_000, "test", "nytimes", 0),
        ("valid", 10_000, "dev", "nytimes", 0),
        ("test_JPTimes", 10_000, "test", "japantimes", 487),
        ("webarchive", 487, None, "japantimes", 487),
        ("needed_files", 12, None, "japantimes", 0),
    ],
)
def test_read_url_list_reads_every_row_of_published_lists(name, count, split, source, capture_count):
    path = require_shared_path(f"news/kptimes/{name}.url.filelist.gz")
    rows = read_url_list(path)
    assert len(rows) == len({canonical_url(row.url) for row in rows}) == count
    assert {(row.split, source_of(row.url)) for row in rows} == {(split, source)}
    assert sum(row.timestamp is not None for row in rows) == capture_count
    for row, line in zip(rows, gzip.decompress(path.read_bytes()).decode().splitlines(), strict=True):
        assert line.startswith(row.id + "\t") and line.endswith(row.url.removeprefix("https://"))
        assert 1 <= len(parse_article_path(row.url).categories) <= 2


def test_read_url_list_reads_kptimes_format(tmp_path):
    text = f"ny0000001\t{URL_A.removeprefix('https://')}\n\n007\thttp://web.archive.org/web/20190526231859/{URL_B}/\n"
    rows = write_and_read(tmp_path, gzip.compress(text.encode()), "valid.url.filelist.gz")
    assert [(row.id, row.url, row.timestamp, row.split, row.line) for row in rows] == [
        ("ny0000001", URL_A, None, "dev", 1),
        ("007", URL_B + "/", "20190526231859", "dev", 3),
    ]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (f"\ufeff{URL_A}\r\n\r\n# later\r\n{URL_B}", [None, None]),
        (f"My list of URLs\rurl\r  {URL_A} \r'{URL_B}',,\r", [None, None]),
        (f"```\n<{URL_A}>\n{URL_B}\n```\n", [None, None]),
        (f'Export, March\n;;\n"ID";"URL"\n"1";"{URL_A}"\n;"{URL_B}"\n', ["1", None]),
        (f'title,link,article_id\n"Tolls, again",{URL_A},1\nFares,{URL_B},2\n', ["1", "2"]),
        (f"1, {URL_A}\n2   {URL_B}\n", ["1", "2"]),
        (f"1\t{URL_A}\ta note\n2\t{URL_B}\t\n", ["1", "2"]),
        (f"{URL_A},ny0000001\n{URL_B};jp0000002\n", ["ny0000001", "jp0000002"]),
    ],
)
def test_read_url_list_accepts_common_formats(tmp_path, text, ids):
    assert [(row.id, row.url) for row in write_and_read(tmp_path, text)] == list(
        zip(ids, [URL_A, URL_B], strict=True)
    )


@pytest.mark.parametrize("row", [f'"{URL_A},x"', f"1\t{URL_A},x", f"{URL_A}?tags=a,x"])
def test_read_url_list_keeps_comma_inside_url(tmp_path, row):
    assert write_and_read(tmp_path, row)[0].url.endswith(",x")


@pytest.mark.parametrize(
    ("name", "split"),
    [("train.txt", "train"), ("nyt-Dev.csv", "dev"), ("myTestSet", "test"), ("latest_devices.txt", None)],
)
def test_read_url_list_infers_split_from_file_name(tmp_path, name, split):
    assert write_and_read(tmp_path, URL_A, name)[0].split == split


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"ny0000001\n{URL_A}", "line 1: the row contains no http"),
        (f"{URL_A}\n\nnonsense", "line 3: the row contains no http"),
        ("1\tfile:///etc/hosts", "line 1: the row contains no http"),
        (f"{URL_A} {URL_B}", "line 1: the row contains several URLs"),
        (f"{URL_A}{URL_B}", "line 1: two rows are concatenated"),
        (f"{URL_A},rest", "line 1: the row contains more than an id and a URL"),
        (f"id,url\n1,{URL_A},rest", "line 2: the row has more columns"),
        ("id,url\n1", "line 2: the column 'url' contains no http"),
        (f"{URL_A}\n{URL_B}".encode("cp1252"), "line 2: not UTF-8"),
        (gzip.compress(URL_A.encode())[:-9], "corrupt or truncated"),
        ("# nothing yet\n", "lists no URL"),
    ],
)
def test_read_url_list_reports_cause_when_file_is_malformed(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as error_info:
        write_and_read(tmp_path, content)
    assert "urls.txt" in error_info.value.message and error_info.value.hint


def test_read_url_list_rejects_missing_file_and_ambiguous_name(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_url_list(tmp_path / "absent.txt")
    with pytest.raises(InputError, match="names test and train"):
        write_and_read(tmp_path, URL_A, "train_test.txt")


@QUICK_SETTINGS
@given(
    rows=st.lists(st.tuples(st.text("ab01", min_size=1), st.text("az9-_.¥½%'", min_size=1)), min_size=1),
    delimiter=st.sampled_from("\t,; "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    header=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_read_url_list_round_trips_any_csv_dialect(
    tmp_path_factory, rows, delimiter, quoting, newline, header, encoding
):
    rows = [(article_id, f"{URL_B}/{slug}") for article_id, slug in rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=newline)
    writer.writerows([("id", "url")] * header + rows)
    entries = write_and_read(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding))
    assert [(row.id, row.url) for row in entries] == rows


@QUICK_SETTINGS
@given(
    st.lists(st.sampled_from([URL_A, "id", "url", *"\t\n,; \"'#<>?\x00"]) | st.text(max_size=3)).map("".join)
)
def test_read_url_list_returns_urls_or_raises_input_error(tmp_path_factory, text):
    with contextlib.suppress(InputError):
        rows = write_and_read(tmp_path_factory.getbasetemp(), text)
        assert rows and all(row.url.startswith(("http://", "https://")) for row in rows)


def test_read_url_list_accepts_multiline_cells_and_spreadsheet_error_values(tmp_path):
    (path := tmp_path / "urls.csv").write_text(
        'id,title,url\n1,"Two\n\n# ""lines""\n",https://a.example/1\n#N/A,,https://a.example/2\n'
    )
    assert [(row.line, row.url) for row in read_url_list(path)] == [
        (2, "https://a.example/1"),
        (6, "https://a.example/2"),
    ]
    path.write_text('url,title\nhttps://a.example/1,"One\nhttps://a.example/2,"Two"\n')
    with pytest.raises(InputError, match="line 2: a quote is not closed"):
        read_url_list(path)
