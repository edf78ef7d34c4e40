"""Seeded byte mutation for fuzz tests. FUZZ_ROUNDS=50 multiplies each test's iteration count by 50."""

import os
import random
import re

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", "1"))
# Delimiters, literals, invalid UTF-8, a byte order mark, a huge integer and deep nesting.
_FUZZ_DICTIONARY = [
    *(bytes([byte]) for byte in b"\"'\\,;:|\t\r\n{}[]()<>&#@=%.-09 \x00\xff\xe9"),
    *b'null true -1 1e999 nan "" [] {} \\ud800 \\u0000 &x; &#0; <p> </p> <?x?> <![CDATA['.split(),
    b"\xef\xbb\xbf",
    b"9" * 5000,
    b"[" * 3000,
]
_TOKEN_PATTERN = re.compile(rb'"[^"\n]*"|\w+')


def mutate_bytes(data, rng):
    """Return `data` after 1, 2 or 4 random mutations, each of which replaces a byte range."""
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 1, 1, 4, 30])
        tokens = list(_TOKEN_PATTERN.finditer(data))
        match rng.randrange(7):
            case 0:  # Delete the range.
                replacement = b""
            case 1:  # Overwrite it with random bytes.
                replacement = rng.randbytes(end - start)
            case 2:  # Splice in another part of the data.
                replacement = data[rng.randrange(len(data) + 1) :][: rng.choice([3, 20, 200])]
            case 3 | 4 if tokens:  # Replace an entire token.
                start, end = rng.choice(tokens).span()
                replacement = rng.choice([rng.choice(tokens)[0], rng.choice(_FUZZ_DICTIONARY)])
            case 5 if rng.random() < 0.3:  # Truncate the data.
                replacement, end = b"", len(data)
            case _:
                replacement = rng.choice(_FUZZ_DICTIONARY)
        data = data[:start] + replacement + data[end:]
    return data


def iter_rngs(seed_prefix, count):
    """Return `count * ROUND_COUNT` separately seeded generators, so no case depends on earlier ones."""
    return (random.Random(f"{seed_prefix} {index}") for index in range(count * ROUND_COUNT))
