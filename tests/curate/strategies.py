"""Hypothesis settings, and a strategy for small corpora that are built from excerpts of four texts."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.curate.helpers import make_words

quick_settings = settings(
    max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

_excerpts = st.builds(
    lambda source, start, length: make_words(f"source {source}", 400)[start : start + length],
    st.integers(0, 3),
    st.sampled_from([0, 0, 5, 30, 100]),
    st.sampled_from([1, 3, 8, 30, 60, 100, 120, 300]),
)
_bodies = st.lists(_excerpts, min_size=1, max_size=3).map(lambda excerpts: " ".join(map(" ".join, excerpts)))


def generate_corpora(min_size=2, prefix="d"):
    """Return a strategy for lists of `min_size` to 18 records, whose ids start with `prefix`."""
    return st.lists(_bodies, min_size=min_size, max_size=18).map(
        lambda bodies: [
            {"id": f"{prefix}{row}", "title": "", "abstract": body} for row, body in enumerate(bodies)
        ]
    )
