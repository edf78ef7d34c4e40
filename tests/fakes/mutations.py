"""Deterministic mutation fuzzing of bytes and JSON values. FUZZ_FACTOR multiplies the number of cases."""

import copy
import os
import random
import re

_SPECIAL_TOKENS = [
    *b"< > </ /> <!-- --> <![CDATA[ ]]> <?a?> <!--a--> & &a; &#0; &#xD800; &#99999999999;".split(),
    *b"\" ' = ; , | # % %00 \\ <p> <br> <table> <script> <svg> <h1>".split(),
    *rb"\ud800 null [] {} NaN 1e999 -1 0000 9999 // ../ [ ] ://[ @ :99999 ?".split(),
    *(b"\0", b"\r", b"\n", b"\r\n\r\n", b"\t", b" ", b"\xff", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"9" * 5000),
    *(text.encode() for text in ("²", "٣", "İ", "\u2028", "℀", "\x85")),
    *(b'<meta charset="%s">' % name for name in (b"utf-16", b"utf-7", b"rot13", b"idna", b"unicode_escape")),
]
_SPECIAL_VALUES = [
    None,
    True,
    -1,
    0,
    10**18,
    10**30,
    1.5,
    float("nan"),
    "",
    "a",
    "\ud800",
    "\0",
    "²",
    "../..",
    "9" * 5000,
]
_SPECIAL_VALUES += [
    [],
    [None],
    [[]],
    ["a", 1],
    [{}],
    {},
    {"value": None},
    {"value": [{}]},
    {"name": {}},
    {"@id": []},
]


def _iter_rngs(count):
    return map(random.Random, range(count * int(os.environ.get("FUZZ_FACTOR", 1))))


def iter_mutated_bytes(samples, count):
    """Yield `count` random samples, each with 1 to 4 token spans inserted, deleted or replaced."""
    for rng in _iter_rngs(count):
        tokens = re.findall(rb"<[^<>]{0,12}>|\w+|.", rng.choice(samples), re.S)
        for _ in range(rng.randint(1, 4)):
            start, copy_start = (rng.randrange(len(tokens) + 1) for _ in range(2))
            tokens[start : start + rng.choice((0, 0, 1, 1, 1, 5, 40))] = rng.choice(
                (
                    [],
                    [rng.choice(_SPECIAL_TOKENS)],
                    [rng.choice(_SPECIAL_TOKENS)],
                    tokens[copy_start : copy_start + 9],
                    [rng.randbytes(1)],
                )
            )
        yield b"".join(tokens)


def iter_mutated_json(samples, count):
    """Yield `count` random samples, each with 1 to 3 nested values replaced or deleted."""
    for rng in _iter_rngs(count):
        value = copy.deepcopy(rng.choice(samples))
        for _ in range(rng.randint(1, 3)):
            if locations := list(_iter_locations(value)):
                container, key = rng.choice(locations)
                container[key] = copy.deepcopy(rng.choice(_SPECIAL_VALUES))
                if rng.random() < 0.2:
                    del container[key]
        yield value


def _iter_locations(value):
    """Yield (container, key or index) for each value nested in the JSON `value`."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _iter_locations(value[key])
