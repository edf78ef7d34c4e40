"""Fetch documents from sites, archives and APIs into a raw store, and extract records from that store."""

# Lazy, so that `--help` imports no parser, NumPy or Numba.
lazy from harvest.api import ExportSummary, FetchSummary, Status, export, fetch, outcomes, status, unclaimed
lazy from harvest.common.errors import CheckFailed, Failure, InputError
lazy from harvest.common.records import FailedInput, Harvested, Record, Target
lazy from harvest.core.responses import FetchFailure
lazy from harvest.core.source import FetchState, Source
lazy from harvest.news.importer import ImportSummary, import_pages
lazy from harvest.news.reader import extract_page
lazy from harvest.news.sources import Example, JapanTimes, NewsSource, NYTimes, Site
lazy from harvest.news.urls import canonical_url, source_of
lazy from harvest.registry import SOURCES
lazy from harvest.scholarly.istex.export import parse_istex_file_name
lazy from harvest.scholarly.istex.record import build_istex_record
lazy from harvest.scholarly.istex.source import Istex
lazy from harvest.scholarly.pubmed.source import PubMed

__all__ = [
    "SOURCES",
    "CheckFailed",
    "Example",
    "ExportSummary",
    "FailedInput",
    "Failure",
    "FetchFailure",
    "FetchState",
    "FetchSummary",
    "Harvested",
    "ImportSummary",
    "InputError",
    "Istex",
    "JapanTimes",
    "NYTimes",
    "NewsSource",
    "PubMed",
    "Record",
    "Site",
    "Source",
    "Status",
    "Target",
    "build_istex_record",
    "canonical_url",
    "export",
    "extract_page",
    "fetch",
    "import_pages",
    "outcomes",
    "parse_istex_file_name",
    "source_of",
    "status",
    "unclaimed",
]
