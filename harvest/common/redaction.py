"""Redaction of e-mail addresses in JSON values."""

import re
from typing import Any

EMAIL_PLACEHOLDER = "[EMAIL]"
# Papers group several local parts, as in {ann, bo}@example.org.
_LOCAL_PART_GROUP = r"(?:\{[^{}@]{1,300}\} ?|\[[^\[\]@]{1,300}\]|\([^()@]{1,300}\))"
_LOCAL_PART = r"(?<![\w.+%*'-])[\w.+%*'-]++"
_DOMAIN_LABEL = r"[^\W_][\w-]{0,62}\."
# A dotted domain is required, so that a metric such as pass@k does not match.
_DOMAIN = rf"@(?!\d+\.[A-Z][a-z])(?:{_DOMAIN_LABEL}){{1,8}}[^\W\d_]{{2,24}}\b"
# A line break in a PDF inserts a space. To exclude prose, only the most common top-level domains match then.
_WRAPPED_DOMAIN = (
    rf" ?@ ?(?:{_DOMAIN_LABEL} ?){{0,7}}{_DOMAIN_LABEL}(?:com|edu|gov|net|org|ac)(?:\.[a-z]{{2}})?\b"
)
_EMAIL = re.compile(f"(?:{_LOCAL_PART_GROUP}|{_LOCAL_PART})(?:{_DOMAIN}|{_WRAPPED_DOMAIN})")


def redact_emails(value: Any) -> Any:
    """Return a copy of a JSON value with each e-mail address, in keys too, replaced by a placeholder."""
    if isinstance(value, str):
        return _EMAIL.sub(EMAIL_PLACEHOLDER, value) if "@" in value else value
    if isinstance(value, dict):
        return {redact_emails(key): redact_emails(item) for key, item in value.items()}
    return list(map(redact_emails, value)) if isinstance(value, list) else value
