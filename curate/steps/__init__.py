"""The built-in pipeline steps. `STEPS` maps the `use` value in a recipe to the step class."""

from curate.corpus.actions import Drop, Finding, Update
from curate.steps.align import Align
from curate.steps.base import Step
from curate.steps.doi_duplicates import DoiDuplicates
from curate.steps.exact_duplicates import ExactDuplicates
from curate.steps.language import Language
from curate.steps.leaks import Leaks
from curate.steps.length import Length
from curate.steps.near_duplicates import NearDuplicates
from curate.steps.pdf import Pdf
from curate.steps.quality import Quality
from curate.steps.recurring import Recurring
from curate.steps.required import Required
from curate.steps.resubmissions import Resubmissions
from curate.steps.stock_keywords import StockKeywords
from curate.steps.terminology import Terminology

STEPS: dict[str, type[Step]] = {
    "pdf": Pdf,
    "resubmissions": Resubmissions,
    "align": Align,
    "required": Required,
    "exact_duplicates": ExactDuplicates,
    "recurring": Recurring,
    "length": Length,
    "near_duplicates": NearDuplicates,
    "leaks": Leaks,
    "language": Language,
    "quality": Quality,
    "doi_duplicates": DoiDuplicates,
    "stock_keywords": StockKeywords,
    "terminology": Terminology,
}

__all__ = ["STEPS", "Drop", "Finding", "Step", "Update"]
