"""Column type inference. A release declares its types, because loaders would otherwise guess them."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import msgspec

# Arrow parses ISO dates and times as timestamps, unless the declared type is `json`.
_ISO_DATE_PATTERN = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])")
_ISO_TIME_PATTERN = re.compile(_ISO_DATE_PATTERN.pattern + r"[T ]\d\d[\d:.]*(Z|[+-][\d:]+)?")
# YYYY/MM/DD in the years 1700 to 2199.
_SLASH_DATE_PATTERN = re.compile(
    r"(1[7-9]|2[01])" + _ISO_DATE_PATTERN.pattern.replace("-(", "/(").replace("{4}", "{2}")
)
_SCALAR_TAGS = {bool: "bool", float: "float64"}
# A value that exceeds either limit gets the type `json`.
_MAX_OBJECT_KEYS = 200
_MAX_NESTING_DEPTH = 12


class ColumnProfile:
    """The types of the values observed at one JSON path of the records. Profiles form a tree.

    Attributes:
        tags: The observed type names (see `infer_type`), and the intermediate tags "list", "object",
            "digits" (a string of digits) and "large" (an int64 that float64 may not represent exactly).
        items: The profile of the items of the observed lists.
        fields: The profiles of the fields of the observed objects.
    """

    def __init__(self) -> None:
        self.tags: set[str] = set()
        self.items: ColumnProfile | None = None
        self.fields: dict[str, ColumnProfile] = {}

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> ColumnProfile:
        """Profile `records` or table rows, whose values may be `msgspec.Raw`.

        The title and body of a record are always strings, so they are not decoded.
        """
        profile = cls()
        for name in dict.fromkeys(chain.from_iterable(records)):
            field_profile = profile.fields[name] = cls()
            if name in ("title", "abstract") and "record_id" not in records[0]:
                field_profile.tags.add("string")
            else:
                raw_values = [record.get(name) for record in records]
                field_profile.add_values(msgspec.json.decode(msgspec.json.encode(raw_values)))
        return profile

    def add_values(self, values: Sequence[Any], depth: int = 0) -> None:
        """Add decoded JSON `values` at the nesting level `depth` to the profile. Nulls are ignored."""
        for value_type in set(map(type, values)) - {type(None)}:
            typed_values: list[Any] = [value for value in values if type(value) is value_type]
            if value_type is str:
                self._add_strings(typed_values)
            elif value_type is int:
                magnitude = max(map(abs, typed_values))
                self.tags.add("int64" if magnitude < 2**53 else "large" if magnitude < 2**63 else "json")
            elif value_type in _SCALAR_TAGS:
                self.tags.add(_SCALAR_TAGS[value_type])
            elif depth == _MAX_NESTING_DEPTH or (
                value_type is dict and len(set(chain.from_iterable(typed_values))) > _MAX_OBJECT_KEYS
            ):
                self.tags.add("json")
            elif value_type is list:
                self.tags.add("list")
                self.items = self.items or ColumnProfile()
                self.items.add_values(list(chain.from_iterable(typed_values)), depth + 1)
            else:
                self.tags.add("object")
                for name in dict.fromkeys(chain.from_iterable(typed_values)):
                    field_profile = self.fields.setdefault(name, ColumnProfile())
                    field_profile.add_values([value.get(name) for value in typed_values], depth + 1)

    def _add_strings(self, values: list[str]) -> None:
        numeric_strings = {value for value in values if value[:1] in "-0123456789"} - {""}
        if len(numeric_strings) < len(set(values)):
            self.tags.add("string")
        for value in numeric_strings:
            if _SLASH_DATE_PATTERN.fullmatch(value):
                self.tags.add("day")
                continue
            is_date, is_time = _ISO_DATE_PATTERN.fullmatch(value), _ISO_TIME_PATTERN.fullmatch(value)
            self.tags.add(
                "date" if is_date else "time" if is_time else "digits" if value.isdigit() else "string"
            )

    def merge(self, profile: ColumnProfile) -> None:
        """Add the observations of `profile` to this profile."""
        self.tags |= profile.tags
        if profile.items:
            self.items = self.items or ColumnProfile()
            self.items.merge(profile.items)
        for name, field_profile in profile.fields.items():
            self.fields.setdefault(name, ColumnProfile()).merge(field_profile)

    def infer_type(self) -> Any:
        """Return the column type for the manifest.

        It is a list that contains the item type, a dict of field types, or one of the names string,
        date (YYYY-MM-DD), day (YYYY/MM/DD), time (strings that include ISO dates or times), int64,
        float64, bool and json (mixed types).
        """
        if self.tags == {"list"} and self.items:
            return [self.items.infer_type()]
        if self.tags == {"object"} and 0 < len(self.fields) <= _MAX_OBJECT_KEYS:
            return self.infer_field_types()
        if self.tags == {"day"}:
            return "day"
        if self.tags <= {"string", "digits", "day", "date", "time"}:
            has_times = self.tags & {"date", "time"} and "digits" not in self.tags
            return "date" if self.tags == {"date"} else "time" if has_times else "string"
        if self.tags <= {"int64", "large"}:
            return "int64"
        if self.tags == {"int64", "float64"}:
            return "float64"
        return next(iter(self.tags)) if self.tags in ({"float64"}, {"bool"}) else "json"

    def infer_field_types(self) -> dict[str, Any]:
        return {name: field_profile.infer_type() for name, field_profile in self.fields.items()}


def merge_profiles(profiles: Iterable[ColumnProfile]) -> ColumnProfile:
    merged = ColumnProfile()
    for profile in profiles:
        merged.merge(profile)
    return merged
