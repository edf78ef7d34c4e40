"""Builders for files that exceed the readers' limits, and a subprocess runner with a memory limit."""

import bz2
import gzip
import io
import json
import lzma
import struct
import subprocess
import sys
import tarfile
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from curate.readers.compression import zstd
from tests.curate.readers.support import make_tar, make_zip, write_tree

MB = 1 << 20
TEI_TEMPLATE = "<TEI><teiHeader/><text><body><p>%s</p></body></text></TEI>"
# The "billion laughs" declarations: &a10; expands to 10**10 copies of "ha".
_EXPONENTIAL_ENTITIES = '<!ENTITY a0 "ha">' + "".join(
    f'<!ENTITY a{level + 1} "{f"&a{level};" * 10}">' for level in range(10)
)


def run_with_memory_limit(limit_megabytes, code, *arguments):
    """Run Python `code`, with `sys` imported, in a subprocess. Assert that it prints no traceback."""
    prelude = (
        f"import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, ({limit_megabytes * MB},) * 2)\n"
    )
    command = [sys.executable, "-c", prelude + code, *map(str, arguments)]
    # The timeout is generous, because a case either finishes in seconds or never terminates.
    process = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert "Traceback" not in process.stderr, process.stderr[-2000:]
    return process


def _make_parquet(table, **options):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="zstd", store_schema=False, **options)
    return buffer.getvalue()


def _make_workbook(rows_xml, shared_string="", doctype=""):
    """Return an .xlsx file whose sheet has the header `text`, followed by `rows_xml`."""
    buffer = io.BytesIO()
    openpyxl.Workbook().save(buffer)
    with zipfile.ZipFile(buffer) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    namespace = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    content_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    override = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{content_type}"/></Types>'
    files["[Content_Types].xml"] = files["[Content_Types].xml"].replace("</Types>", override)
    files["xl/sharedStrings.xml"] = f"<sst {namespace}><si><t>{shared_string}</t></si></sst>"
    sheet_data = f"<sheetData>{_make_row_xml('text')}{rows_xml}</sheetData>"
    sheet = f"{doctype}<worksheet {namespace}>{sheet_data}</worksheet>"
    return make_zip(files | {"xl/worksheets/sheet1.xml": sheet})


def _make_row_xml(text, attributes=""):
    return f'<row {attributes}><c t="inlineStr"><is><t>{text}</t></is></c></row>'


def _make_repetitive_zip(block, method=zipfile.ZIP_DEFLATED, member_name="a.csv", repeat_count=1):
    """Return a zip archive with one member, which is `block` repeated `repeat_count` times."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", method) as archive,
        archive.open(member_name, "w", force_zip64=repeat_count > 2000) as stream,
    ):
        for _ in range(repeat_count):
            stream.write(block)
    return buffer.getvalue()


def _falsify_member_size(archive):
    """Set the uncompressed size in the last central directory entry of the zip `archive` to 1,000 bytes."""
    offset = archive.rindex(b"PK\x01\x02") + 24
    return archive[:offset] + struct.pack("<I", 1000) + archive[offset + 4 :]


def _make_tar_with_header(size, **pax_headers):
    """Return a tar archive with a valid member, followed by a header with `size` and `pax_headers`."""
    member = tarfile.TarInfo("b.csv")
    member.size, member.pax_headers = size, pax_headers
    header = member.tobuf(tarfile.PAX_FORMAT if pax_headers else tarfile.GNU_FORMAT)
    return make_tar({"a.csv": "text\na\n"}, "w")[:1024] + header + bytes(4096)


def _make_texts(middle_text):
    return ["first", middle_text, "last"]


def _make_json_records(middle_value):
    return [f'{{"text": {value}}}' for value in ('"first"', middle_value, '"last"')]


def _make_document_files(name_template, content_template, middle_text):
    return {
        name_template % index: content_template % text for index, text in enumerate(_make_texts(middle_text))
    }


# By file or directory name: a function that builds a corpus of three records from the text of the second.
THREE_RECORD_BUILDERS = {
    "c.jsonl": lambda text: "\n".join(_make_json_records(f'"{text}"')),
    "c.json": lambda text: "[" + ",".join(_make_json_records(f'"{text}"')) + "]",
    "c.csv": lambda text: "\n".join(
        ["id,text", *(f'{index},"{cell}"' for index, cell in enumerate(_make_texts(text)))]
    ),
    "c.tsv": lambda text: "\n".join(["text", *_make_texts(text)]),
    "c.parquet": lambda text: _make_parquet(pa.table({"text": _make_texts(text)})),
    "c.xlsx": lambda text: _make_workbook("".join(map(_make_row_xml, _make_texts(text)))),
    "c.bib": lambda text: "".join(f"@misc{{k, abstract={{{abstract}}}}}\n" for abstract in _make_texts(text)),
    "test_src.txt": lambda text: "\n".join(_make_texts(text)),
    "c.sgm": lambda text: "".join(
        f'<REUTERS A="1"><BODY>{body}</BODY></REUTERS>\n' for body in _make_texts(text)
    ),
    "txt": lambda text: _make_document_files("%d.txt", "%s", text),
    "inspec": lambda text: _make_document_files("%d.abstr", "Title\n%s", text),
    "tei": lambda text: _make_document_files("%d.xml", TEI_TEMPLATE, text),
    "corenlp": lambda text: _make_document_files(
        "%d.xml",
        "<r><document><sentences><sentence><word>%s</word></sentence></sentences></document></r>",
        text,
    ),
    "wikinews": lambda text: _make_document_files("%d.html", "<body>%s</body>", text) | {"ref": ""},
}


def make_nested_files(depth):
    """Return, by name, corpora of three records in which the second is nested `depth` levels deep."""
    value = '"deep", "more": ' + "[" * (depth - 1) + "]" * (depth - 1)
    return {
        "c.jsonl": "\n".join(_make_json_records(value)),
        "c.json": "[" + ",".join(_make_json_records(value)) + "]",
        "tei": _make_document_files(
            "%d.xml", TEI_TEMPLATE, "<hi>" * (depth - 4) + "deep" + "</hi>" * (depth - 4)
        ),
    }


def make_bombs(limit_megabytes):
    """Return, by file name, builders of small files that expand to 1.5 times `limit_megabytes`."""
    megabytes, block = limit_megabytes * 3 // 2, b"text\n" + b"a" * (MB - 6) + b"\n"
    dictionary_column = pa.DictionaryArray.from_arrays(pa.array([0] * megabytes, pa.int32()), ["a" * MB])
    tar_member = tarfile.TarInfo("a.csv")
    tar_member.size = megabytes * MB
    sparse_headers = {"GNU.sparse.map": f"{megabytes * MB},0", "GNU.sparse.size": str(megabytes * MB)}
    return {
        "c.csv.gz": lambda: gzip.compress(block) * megabytes,
        "c.csv.bz2": lambda: bz2.compress(block) * megabytes,
        "c.csv.xz": lambda: lzma.compress(block, preset=0) * megabytes,
        "c.csv.zst": lambda: zstd.compress(block) * megabytes,
        "c.zip": lambda: _make_repetitive_zip(block, repeat_count=megabytes),
        "c.tar.gz": lambda: gzip.compress(tar_member.tobuf()) + gzip.compress(block) * megabytes,
        "sparse.tar": lambda: _make_tar_with_header(0, **sparse_headers),
        "each-within-the-limit.zip": lambda: make_zip(
            {
                f"{index}.jsonl.gz": gzip.compress(b'{"text": "%b"}\n' % (b"a" * MB)) * (megabytes // 4)
                for index in range(4)
            }
        ),
        "large-sheet.xlsx": lambda: _make_repetitive_zip(
            block, member_name="xl/worksheets/sheet1.xml", repeat_count=megabytes
        ),
        "shared-string.xlsx": lambda: _make_workbook(
            '<row><c t="s"><v>0</v></c></row>' * megabytes, "a" * MB
        ),
        "dictionary.parquet": lambda: _make_parquet(pa.table({"text": dictionary_column})),
        "runs.parquet": lambda: _make_parquet(
            pa.table({"text": pa.chunked_array([pa.nulls(MB // 4, pa.string())] * megabytes)}),
            row_group_size=1 << 26,
        ),
        "long-header.csv": lambda: "text," + "n" * (MB // 32) + "\n" + "a,b\n" * (32 * megabytes),
        "strings.bib": lambda: (
            f'@string{{a="{"a" * 4096}"}}\n' + f"@misc{{k,title=a{'#a' * 255}}}\n" * megabytes
        ),
    }


def _make_nested_archives():
    content = make_zip({"a.csv": "text\na\n"})
    for level in range(20):
        content = make_tar({"a.zip": content}) if level % 2 == 0 else make_zip({"a.tar.gz": content})
    return content


def make_pathological_files(member_megabytes):
    """Return, by file name, (builder, expected message fragment) for small files that exhaust naive readers.

    `member_megabytes` is the actual size of the zip members that declare a smaller size.
    """
    block = b"a" * MB
    doubling_macros = "".join(f"@string{{s{level + 1} = s{level} # s{level}}}\n" for level in range(60))
    doctype = f"<!DOCTYPE TEI [{_EXPONENTIAL_ENTITIES}]>"
    return {
        "nested.zip": (_make_nested_archives, "nested too deeply"),
        **{
            f"understated-{method_name}.zip": (
                lambda method=method: _falsify_member_size(
                    _make_repetitive_zip(block, method, repeat_count=member_megabytes)
                ),
                "corrupt",
            )
            for method_name, method in {"deflate": 8, "bzip2": 12, "lzma": 14}.items()
        },
        "negative-size.tar": (lambda: _make_tar_with_header(-512), "corrupt"),
        "far-row.xlsx": (
            lambda: _make_workbook(_make_row_xml("a", 'r="99999999999"')),
            "at most 1,048,576 rows",
        ),
        "entities.xlsx": (lambda: _make_workbook(_make_row_xml("&a10;"), doctype=doctype), "corrupt"),
        "entities.xml": (lambda: doctype + TEI_TEMPLATE % "&a10;", "amplification"),
        "entities-in-attribute.xml": (lambda: doctype + TEI_TEMPLATE % '<hi rend="&a10;"/>', "amplification"),
        "doubling.bib": (lambda: '@string{s0 = "ha"}\n' + doubling_macros, "a @string of over"),
        "open-quotes.csv": (lambda: "id,text\n" + 'a","b\n' * 50_000, "not closed properly"),
        "deep.json": (
            lambda: json.dumps({"data": "?"}).replace('"?"', "[" * 5000 + "]" * 5000),
            "limit of 200",
        ),
    }


def write_case(directory, name, content):
    """Write `content`, or its return value if it is a builder, to `directory / name`, and return the path."""
    return write_tree(directory / name, content() if callable(content) else content)
