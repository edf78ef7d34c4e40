"""Partial decoding of JSON lines: selects the requested fields, and leaves their values as raw JSON."""

import codecs
import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from curate.readers import Part
from curate.readers.limits import NESTING_LIMIT_MESSAGE, SIZE_LIMIT_MESSAGE
from curate.text.tokens import QUOTE, Texts
from harvest.common.limits import MAX_DEPTH, MAX_RECORD_BYTES

# The defaults for an absent field. `ABSENT` distinguishes an absent body, which is an error, from null.
NULL, ABSENT = Raw(b"null"), Raw()

_STRING_PATTERN = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
# Also matches string literals, as group 1, so that their contents are not replaced.
_NON_FINITE_PATTERN = re.compile(rb"(%b)|NaN|-?Infinity" % _STRING_PATTERN)


class MalformedRecordError(Exception):
    """A line is not a valid record. The message is written to output files as `InvalidRow.cause`."""


def decode_lines(decode: Callable[[Any], Any], lines: Sequence[Any]) -> list[Any]:
    """Apply `decode` to `lines`. NaN and Infinity, which Python and pandas write, are decoded as null."""
    try:
        return [decode(line) for line in lines]  # Unlike `map`, a comprehension allows thread switches.
    except msgspec.DecodeError:
        return [decode(_NON_FINITE_PATTERN.sub(lambda match: match[1] or b"null", line)) for line in lines]


def coerce_text(value: Any) -> str:
    """Convert a title or body to a string. It may also be null, a number or a list of paragraphs."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(coerce_text, value))
    if isinstance(value, dict):
        raise MalformedRecordError("its title or text is an object, not a string")
    return "" if value is None else str(value)


def to_texts(raw_values: list[Any]) -> Texts:
    """Return one text per raw JSON value. Values that are not strings are coerced, in place."""
    texts = Texts.from_literals(raw_values)
    non_string_indices = np.flatnonzero(texts.data[texts.offsets[:-1]] != QUOTE).tolist()
    for index in non_string_indices:
        raw_values[index] = msgspec.json.encode(coerce_text(msgspec.json.decode(raw_values[index])))
    return Texts.from_literals(raw_values) if non_string_indices else texts


def decode_id(raw_id: Raw) -> str:
    """Return an id as a string, which is empty for null. A number keeps its literal form, such as 1.10."""
    literal = bytes(raw_id)
    if literal.startswith(b'"'):
        return msgspec.json.decode(literal, type=str)
    return "" if literal == b"null" else literal.decode()


class LineDecoder:
    """Decodes the title, the body and the fields `columns` from the lines of `part`.

    Fields are requested by canonical name, which `part` maps to the JSON key in its file.
    """

    def __init__(self, part: Part, columns: Sequence[str] = ()) -> None:
        fields = part.fields
        self._body_key = fields.abstract
        keys_by_name = {
            name: getattr(fields, name, part.aliases.get(name, name))
            for name in ("title", "abstract", *columns)
        }
        # A JSON key need not be an identifier, so the struct has a generated attribute for each distinct key.
        slots_by_key = {
            key: f"slot{index}"
            for index, key in enumerate(dict.fromkeys(keys_by_name.values()))
            if key is not None
        }
        self._slots_by_name = {name: slots_by_key.get(key) for name, key in keys_by_name.items()}
        record_type = msgspec.defstruct(
            "Record",
            [(slot, Raw, ABSENT if key == fields.abstract else NULL) for key, slot in slots_by_key.items()],
            rename={slot: key for key, slot in slots_by_key.items()},
            gc=False,
        )
        self._decode = msgspec.json.Decoder(record_type).decode

    def parse_lines(self, lines: Sequence[Any]) -> list[Any]:
        """Return one opaque record per line, for `get_column` and `get_texts`."""
        return decode_lines(self._decode, lines)

    def get_column(self, records: list[Any], name: str) -> list[Raw]:
        """Return each record's raw JSON value of the field `name`."""
        if (slot := self._slots_by_name[name]) is None:
            return [NULL if name != "abstract" else Raw(b'""')] * len(records)
        return list(map(attrgetter(slot), records))

    def get_texts(self, records: list[Any]) -> Texts:
        """Return each record's title and body as one text. Raise `MalformedRecordError` without a body."""
        literals: list[Any] = [b'""'] * (2 * len(records))
        if self._slots_by_name["title"] is not None:
            literals[::2] = self.get_column(records, "title")
        literals[1::2] = self.get_column(records, "abstract")
        if not all(map(len, literals[1::2])):
            raise MalformedRecordError(f"it has no {self._body_key!r} field")
        texts = to_texts(literals)
        return Texts(texts.data, texts.offsets[::2].copy())

    def find_error(self, line: memoryview) -> str | None:
        """Return the `InvalidRow.cause` of `line`, or None if it is valid."""
        if len(line) > MAX_RECORD_BYTES:
            return SIZE_LIMIT_MESSAGE
        try:
            codecs.utf_8_decode(line, "strict", True)
            if _compute_nesting_depth(line) > MAX_DEPTH:
                return NESTING_LIMIT_MESSAGE
            self.get_texts(self.parse_lines([line]))
        except UnicodeDecodeError as error:
            return f"byte {error.start + 1} is not UTF-8"
        except msgspec.ValidationError as error:
            return f"it is not a JSON object ({error})"
        except msgspec.DecodeError as error:
            return f"it is not valid JSON ({error})"
        except MalformedRecordError as error:
            return str(error)
        return None


def _compute_nesting_depth(line: memoryview) -> int:
    # Remove the strings. `| 32` maps [ to { and ] to }.
    syntax = np.frombuffer(re.sub(_STRING_PATTERN, b"", line), np.uint8) | 32
    return int(np.cumsum((syntax == ord("{")).astype(np.int32) - (syntax == ord("}"))).max(initial=0))
