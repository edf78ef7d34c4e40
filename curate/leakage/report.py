"""The `report.html` of an audit. The pairs are embedded as JSON, which `audit.js` renders with pagination."""

import heapq
from typing import Any

import numpy as np
from markupsafe import Markup

from curate.common.files import to_json
from curate.leakage.passages import HighlightedText
from curate.leakage.schema import Leak, Novelty, Summary
from curate.report.charts import build_fraction_histogram
from curate.report.renderer import render_template
from harvest.common.console import sanitize_text

# The total size of the excerpts, with which a browser still loads the page without delay. It is divided
# among the pairs, within the limits for one excerpt.
_TEXT_BUDGET_BYTES = 8_000_000
_MIN_EXCERPT_BYTES, _MAX_EXCERPT_BYTES = 300, 60_000
_MAX_LEAK_PAIRS, _MAX_SUSPECT_PAIRS = 30_000, 5_000
_MAX_LOW_NOVELTY_ROWS = 20
_PAIRS_PLACEHOLDER = Markup("<pairs/>")


class AuditReport:
    """Collects the pairs of an audit with `add_pair`, and then renders the page."""

    def __init__(self, summary: Summary, leak_count: int, suspect_count: int) -> None:
        self._summary = summary
        pair_count = min(leak_count, _MAX_LEAK_PAIRS) + min(suspect_count, _MAX_SUSPECT_PAIRS)
        self._excerpt_bytes = min(
            max(_TEXT_BUDGET_BYTES // (2 * pair_count + 1), _MIN_EXCERPT_BYTES), _MAX_EXCERPT_BYTES
        )
        # This and `_best_scores` are keyed by whether the pairs are suspects.
        self._remaining_capacity = {False: _MAX_LEAK_PAIRS, True: _MAX_SUSPECT_PAIRS}
        self._omitted_count = 0
        self._pairs: list[list[Any]] = []
        # The Jaccard similarity of each test document's first pair, by the document's (set, file, line).
        self._best_scores: dict[bool, dict[tuple[str, str, int], float]] = {False: {}, True: {}}

    def add_pair(self, leak: Leak, test_text: HighlightedText, train_text: HighlightedText) -> None:
        """Add a leak or a suspect. The most similar pair of each test document must be added first."""
        is_suspect = bool(leak.doubt)
        self._best_scores[is_suspect].setdefault(
            (leak.test_source, leak.test_file, leak.test_line), leak.jaccard
        )
        if not self._remaining_capacity[is_suspect]:
            self._omitted_count += 1
            return
        self._remaining_capacity[is_suspect] -= 1
        # `audit.js` reads these values by position.
        self._pairs.append(
            [
                [leak.doubt, leak.reasons, leak.jaccard, leak.containment, leak.estimated],
                [
                    sanitize_text(leak.test_source),
                    leak.test_id,
                    leak.test_line,
                    test_text.title[:200],
                    test_text.extract_excerpt(self._excerpt_bytes),
                ],
                [
                    sanitize_text(leak.train_source),
                    leak.train_id,
                    leak.train_line,
                    train_text.title[:200],
                    train_text.extract_excerpt(self._excerpt_bytes),
                ],
            ]
        )

    def render(self, novelty_rows: list[Novelty]) -> list[bytes]:
        """Return the page as UTF-8 chunks. The pairs bypass the template engine because of their size."""
        leak_scores = self._best_scores[False]
        suspect_scores = [score for key, score in self._best_scores[True].items() if key not in leak_scores]
        low_novelty_rows = (row for row in novelty_rows if not row.leaked and row.seen >= 0.3)
        seen_fractions = np.array([row.seen for row in novelty_rows])
        is_leaked = np.array([row.leaked for row in novelty_rows], np.bool_)
        html = render_template(
            "audit.html",
            summary=self._summary,
            cells={(cell.test, cell.train): cell for cell in self._summary.matrix},
            similarity_histogram=build_fraction_histogram(
                np.array(list(leak_scores.values())), np.array(suspect_scores)
            ),
            seen_histogram=build_fraction_histogram(seen_fractions[~is_leaked], seen_fractions[is_leaked])
            if novelty_rows
            else None,
            low_novelty_rows=heapq.nlargest(
                _MAX_LOW_NOVELTY_ROWS, low_novelty_rows, key=lambda row: row.seen
            ),
            has_pairs=bool(self._pairs),
            omitted_count=self._omitted_count,
            pairs_placeholder=_PAIRS_PLACEHOLDER,
        )
        prefix, placeholder, suffix = html.partition(_PAIRS_PLACEHOLDER)
        # Only "<" can terminate a script element, so no other character needs escaping.
        pairs_json = to_json(self._pairs).replace(b"<", rb"\u003c") if placeholder else b""
        return [prefix.encode(), pairs_json, suffix.encode()]
