"""Descriptive statistics of a corpus: lengths, keyphrases, categories and dates."""
