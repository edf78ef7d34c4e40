"""Rendering of self-contained HTML reports, the data card, charts and tables."""
