"""The exception for a failed PDF conversion, and the page limit of both converters."""

MAX_PAGES = 2000


class ConversionError(Exception):
    """One PDF cannot be converted. The run continues, and writes `reason` and `detail` to failures.jsonl."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail
