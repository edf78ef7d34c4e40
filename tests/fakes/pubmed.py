"""Fakes of NCBI's E-utilities, including the search result limit, and of its bulk file directory."""

import gzip
import hashlib
from datetime import date
from html import escape
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.service import HTML, FakeService

XML = {"Content-Type": "text/xml"}
DOCTYPE = (
    '<!DOCTYPE PubmedArticleSet PUBLIC "-//NLM//DTD PubMedArticle//EN" "https://dtd.example/pubmed.dtd">'
)
RATE_LIMIT_BODY = b'{"error":"API rate limit exceeded","count":"4","limit":"3"}'
DEFAULT_ENTRY_DATE = date(2020, 1, 1)


def make_citation(pmid, french_abstract=None, qualifiers=("surgery",), *, version=1, major="N"):
    """Return the XML of an English article, with `french_abstract` as an `OtherAbstract` if it is set."""
    qualifier_xml = "".join(
        f'<QualifierName MajorTopicYN="{major}">{name}</QualifierName>' for name in qualifiers
    )
    other_abstract_xml = (
        '<OtherAbstract Type="Publisher" Language="fre">'
        f"<AbstractText>{escape(french_abstract)}</AbstractText></OtherAbstract>"
        if french_abstract
        else ""
    )
    return (
        f'<PubmedArticle><MedlineCitation><PMID Version="{version}">{pmid}</PMID><Article>'
        f"<ArticleTitle>Study {pmid}.</ArticleTitle>"
        f"<Abstract><AbstractText>Findings of study {pmid}.</AbstractText></Abstract></Article>"
        f"<MeshHeadingList><MeshHeading><DescriptorName>Dogs</DescriptorName>{qualifier_xml}</MeshHeading>"
        f"</MeshHeadingList>{other_abstract_xml}"
        "</MedlineCitation></PubmedArticle>"
    )


def make_article_set(*citations, deleted=()):
    deleted_xml = "".join(f'<PMID Version="1">{pmid}</PMID>' for pmid in deleted)
    body = "".join(citations) + (f"<DeleteCitation>{deleted_xml}</DeleteCitation>" if deleted else "")
    return f'<?xml version="1.0"?>\n{DOCTYPE}\n<PubmedArticleSet>{body}</PubmedArticleSet>'.encode()


class _Entry(NamedTuple):
    """A citation with its entry and modification dates, named after ESearch's `datetype` values."""

    xml: str
    edat: date
    mdat: date


class EUtilities(FakeService):
    """Every query matches every citation. `omission_counts` is how many EFetch responses omit each PMID."""

    def __init__(self):
        super().__init__("eutils.ncbi.nlm.nih.gov")
        self.entries, self.omission_counts, self.fetched_pmids = {}, {}, []

    def add(self, pmid, xml, entry_date=DEFAULT_ENTRY_DATE):
        """Add a citation. If `pmid` exists, replace it and set its modification date to today."""
        previous = self.entries.get(str(pmid))
        self.entries[str(pmid)] = (
            _Entry(xml, previous.edat, date.today()) if previous else _Entry(xml, entry_date, entry_date)
        )

    def respond(self, url):
        params = dict(parse_qsl(urlsplit(url).query))
        if "esearch" in url:
            return 200, XML, self._search(params).encode()
        pmids = params["id"].split(",")
        if len(pmids) >= 200:
            return 414, HTML, b""
        self.fetched_pmids += pmids
        returned_pmids = [
            pmid for pmid in pmids if pmid in self.entries and self.omission_counts.get(pmid, 0) <= 0
        ]
        self.omission_counts.update(
            {pmid: self.omission_counts[pmid] - 1 for pmid in pmids if pmid in self.omission_counts}
        )
        return 200, XML, make_article_set(*(self.entries[pmid].xml for pmid in returned_pmids))

    def _search(self, params):
        start, pmids = int(params.get("retstart", 0)), list(self.entries)
        if start > 9998:
            return "<eSearchResult><ERROR>'retstart' cannot be larger than 9998.</ERROR></eSearchResult>"
        if date_type := params.get("datetype"):
            min_date, max_date = (
                date.fromisoformat(params[key].replace("/", "-")) for key in ("mindate", "maxdate")
            )
            pmids = [
                pmid
                for pmid, entry in self.entries.items()
                if min_date <= getattr(entry, date_type) <= max_date
            ]
        id_list_xml = "".join(
            f"<Id>{pmid}</Id>" for pmid in pmids[:9999][start:][: int(params.get("retmax", 20))]
        )
        return f"<eSearchResult><Count>{len(pmids)}</Count><IdList>{id_list_xml}</IdList></eSearchResult>"


class BulkDirectory(FakeService):
    def __init__(self):
        super().__init__("ftp.ncbi.nlm.nih.gov")
        self.files = {}

    def add(self, path, body):
        """Serve `body`, gzipped, at `path` (`baseline/NAME` or `updatefiles/NAME`), with its `.md5` file."""
        compressed = body if body.startswith(b"\x1f\x8b") else gzip.compress(body, mtime=0)
        checksum = f"MD5({path.rpartition('/')[2]})= {hashlib.md5(compressed).hexdigest()}\n"
        self.files |= {path: compressed, f"{path}.md5": checksum.encode()}

    def respond(self, url):
        path = urlsplit(url).path.removeprefix("/pubmed/")
        if path.endswith("/"):
            names = [name.removeprefix(path) for name in self.files if name.startswith(path)]
            links = "".join(f'<a href="{name}">{name}</a>\n' for name in names)
            return 200, HTML, f"<html><h1>Index of /pubmed/{path}</h1><pre>{links}</pre></html>".encode()
        return (200, {}, self.files[path]) if path in self.files else (404, HTML, b"")
