"""Article extraction: pure functions from stored pages to a record."""

lazy from harvest.news.extract.article import extract
lazy from harvest.news.extract.page import Page, Skip

__all__ = ["Page", "Skip", "extract"]
