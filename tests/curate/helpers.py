"""Synthetic corpora, JSON Lines I/O, reference similarity measures, and runners for the `curate` command."""

import json
import random
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

CURATE = str(Path(sysconfig.get_path("scripts")) / f"curate{'.exe' * (sys.platform == 'win32')}")
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def make_words(seed, word_count=150):
    """Return pseudorandom words determined by `seed`. In practice, different seeds share no word 5-gram."""
    rng = random.Random(str(seed))
    return ["".join(rng.choices(_SYLLABLES, k=3)) for _ in range(word_count)]


def make_text(seed, word_count=150):
    return " ".join(make_words(seed, word_count))


def make_partial_copy(seed, copied_word_count, word_count=150):
    """Return the first `copied_word_count` words of `make_text(seed)`, padded with unrelated words."""
    copied_words = make_words(seed, word_count)[:copied_word_count]
    unrelated_words = make_words(f"{seed} after {copied_word_count}", word_count - copied_word_count)
    return " ".join(copied_words + unrelated_words)


def make_record(record_id, body=None, **fields):
    """Return a record generated from `record_id`. `body` replaces its abstract, and `fields` any field."""
    defaults = {
        "id": str(record_id),
        "title": make_text(f"title {record_id}", 6),
        "keyword": [[f"topic {record_id}"]],
    }
    return defaults | {"abstract": make_text(record_id) if body is None else body} | fields


def make_records(record_count, prefix="doc", **fields):
    return [make_record(f"{prefix}-{index}", **fields) for index in range(record_count)]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_ids(path):
    return [row["id"] for row in read_jsonl(path)]


def read_splits(directory):
    """Return the split name of each record in `directory`, by record id."""
    return {
        record_id: split
        for split in ("train", "dev", "test")
        for record_id in read_ids(directory / f"{split}.jsonl")
    }


def read_removal_reasons(directory):
    return {row["id"]: row["reason"] for row in read_jsonl(directory / "removed.jsonl")}


def compute_shingle_set(record):
    """Return the word 5-grams of the title and abstract. A text of 1 to 4 words is a single shingle."""
    tokens = re.findall(r"[^\W_]+", f"{record['title']} {record['abstract']}".lower())
    shingles = set(zip(*(tokens[offset:] for offset in range(5)), strict=False))
    return shingles or ({tuple(tokens)} if tokens else set())


def compute_jaccard(left_set, right_set):
    return len(left_set & right_set) / (len(left_set | right_set) or 1)


def compute_containment(left_set, right_set):
    """Return the fraction of the smaller set that the larger set contains."""
    return len(left_set & right_set) / (min(len(left_set), len(right_set)) or 1)


def run_curate(*arguments, **subprocess_options):
    return subprocess.run(
        [CURATE, *map(str, arguments)], capture_output=True, text=True, timeout=300, **subprocess_options
    )


def start_curate(*arguments):
    return subprocess.Popen(
        [CURATE, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
