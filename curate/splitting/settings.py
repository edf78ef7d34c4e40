"""`SplitSettings`: the options of a split, and the conversion of fractional sizes to document counts."""

from typing import Annotated

import msgspec
from msgspec import Meta

from curate.overlap.thresholds import Overlap
from harvest.common.errors import InputError

DocumentCount = Annotated[int, Meta(ge=0)]
SplitSize = DocumentCount | Annotated[float, Meta(ge=0, lt=1)]
DEFAULT_STRATA = ("categories", "length", "present_keyphrases")


class SplitSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[split]` table of a recipe. A size is a document count, or a fraction if it is below 1."""

    dev: SplitSize = 0.1
    test: SplitSize = 0.1
    # The maximum fraction of the corpus for dev, and for test, so that a small run keeps a training set.
    max_share: Annotated[float, Meta(gt=0, le=1)] | None = None
    # The maximum document count of each source that is assigned only to test.
    test_only: dict[str, DocumentCount] = {}
    stratify: tuple[str, ...] = DEFAULT_STRATA
    # A field name. Records with the same value of this field are assigned to the same split.
    together: str = ""
    seed: int = 0
    # The stemming language for records without a `language` field.
    language: str = "en"
    overlap: Overlap = Overlap()

    def __post_init__(self) -> None:
        if all(isinstance(size, float) for size in (self.dev, self.test)) and self.dev + self.test > 1:
            raise ValueError(f"the fractions `dev` ({self.dev}) and `test` ({self.test}) sum to more than 1")

    def get_required_columns(self) -> list[str]:
        fields = [name for name in self.stratify if name not in ("length", "present_keyphrases")]
        fields += filter(None, [self.together])
        return [*fields, "language", "title", "date", *(("source", "url") if self.test_only else ())]

    def compute_sizes(self, document_count: int) -> tuple[int, int]:
        """Return the sizes of dev and test. Raise `InputError` if their sum exceeds `document_count`."""

        def to_count(size: float) -> int:
            # A positive fraction yields at least one document, if there are enough for three splits.
            return (
                size
                if isinstance(size, int)
                else max(round(size * document_count), size > 0 and document_count >= 3)
            )

        max_size = document_count if self.max_share is None else to_count(float(self.max_share))
        dev_size, test_size = (
            to_count(size) if self.max_share is None else min(to_count(size), max_size)
            for size in (self.dev, self.test)
        )
        if isinstance(self.dev, float) and isinstance(self.test, float):
            dev_size = min(dev_size, document_count - test_size)  # Both may have been rounded up.
        if dev_size + test_size > document_count:
            raise InputError(
                f"`dev` and `test` require {dev_size:,} and {test_size:,} documents, "
                f"but there are {document_count:,}.",
                "Specify smaller counts, or fractions such as 0.1.",
            )
        return dev_size, test_size
