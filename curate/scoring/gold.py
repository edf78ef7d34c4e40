"""Selection and indexing of the gold documents, for which keyphrases are predicted and scored."""

from curate.common.validation import validate_choice
from curate.corpus import Corpus
from curate.corpus.corpus import SPLITS
from curate.readers import parse_split_name
from harvest.common.errors import InputError
from harvest.common.logs import get_logger

logger = get_logger(__name__)


def select_split(corpus: Corpus, split: str | None) -> Corpus:
    """Return the documents of `split`, which may be "all". None selects the test split if there is one."""
    split_indices = corpus.get_input_splits()
    available_splits = [name for index, name in enumerate(SPLITS) if index in split_indices]
    default_split = "test" if "test" in available_splits else "all"
    split_name = (parse_split_name(split) or split) if split else default_split
    if validate_choice(split_name, [*available_splits, "all"], "--split") == "all":
        return corpus
    selection = corpus.select(split_indices == SPLITS.index(split_name))
    if not split and len(selection) < len(corpus):
        logger.warning(
            f"Using the test split, {len(selection):,} of {len(corpus):,} documents. Specify --split to use "
            "a different split."
        )
    return selection


def index_rows_by_id(corpus: Corpus) -> dict[str, int]:
    """Map each id to its row, in row order. Raise `InputError` for a duplicate id."""
    rows_by_id: dict[str, int] = {}
    for row, document_id in enumerate(corpus.ids.tolist()):
        if (first_row := rows_by_id.setdefault(document_id, row)) != row:
            raise InputError(
                "{}, line {}: duplicate id {!r}, first used in {}, line {}.".format(
                    *corpus.get_origin(row), document_id, *corpus.get_origin(first_row)
                ),
                "Predictions are matched by id. Make the ids unique, or select a single split with --split.",
            )
    return rows_by_id
