"""Inference of the split (train, dev or test) from file, directory and sheet names."""

import re

from harvest.common.records import SPLIT_WORDS, Split

_WORD_PATTERN = re.compile(r"[A-Z]?[a-zß-ÿ]+|[A-Z]+(?![a-z])")


def parse_split_name(word: str) -> Split | None:
    """Return the split for which `word` is a synonym, such as "dev" for "Validation", or None."""
    return SPLIT_WORDS.get(word.strip().lower())


def infer_split(name: str) -> Split | None:
    """Return the split that a word of `name` denotes, as in "KPTimes.valid" or "train-00000-of-00002".

    Return None if `name` mentions no split or several.
    """
    splits = {parse_split_name(word.removesuffix("set")) for word in _WORD_PATTERN.findall(name)} - {None}
    return splits.pop() if len(splits) == 1 else None


def is_bare_split_name(name: str) -> bool:
    """Return whether `name` is only a split name and optional shard numbers, unlike "test_labels"."""
    words = [word for word in _WORD_PATTERN.findall(name) if word != "of"]
    return len(words) == 1 and parse_split_name(words[0]) is not None
