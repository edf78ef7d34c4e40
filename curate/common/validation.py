"""Validation of settings, with error messages that name the key and its valid values.

`location` is always the prefix of the error message, such as a recipe's path or an option's name.
"""

import difflib
import re
import reprlib
from collections.abc import Collection
from functools import reduce
from operator import getitem
from typing import Any

import msgspec
from msgspec import inspect

from harvest.common.errors import InputError


def validate_choice(value: object, choices: Collection[str], location: str, hint: str = "") -> str:
    """Return `value` if it is in `choices`. Otherwise raise `InputError`, suggesting the closest choice."""
    if isinstance(value, str) and value in choices:
        return value
    matches = difflib.get_close_matches(str(value).lower(), list(choices), 1) if value is not None else []
    suggestion = f"Did you mean {matches[0]!r}? " if matches else ""
    cause = "the value is missing" if value is None else f"{value!r} is not known"
    raise InputError(
        f"{location}: {cause}.", f"{suggestion}Choose from: {', '.join(choices) or '(none)'}. {hint}".strip()
    )


def convert_settings[Settings](
    data: dict[str, Any], settings_type: type[Settings], location: str
) -> Settings:
    """Convert `data` to the struct `settings_type`. Raise `InputError` for an invalid key or value."""
    _validate_keys(data, inspect.type_info(settings_type), location, "")
    try:
        return msgspec.convert(data, settings_type)
    except msgspec.ValidationError as error:
        # msgspec's message has the form "CAUSE - at `$.table.key[index]`".
        cause, _, json_path = str(error).partition(" - at `$.")
        dotted_key, *subscripts = re.split(r"[\[`]", json_path)
        field_types = {
            field.encode_name: field.type for field in _get_fields(inspect.type_info(settings_type))
        }
        *table_names, key = dotted_key.split(".")
        for table_name in table_names:
            field_types = {field.encode_name: field.type for field in _get_fields(field_types[table_name])}
        if key not in field_types or isinstance(field_types[key], inspect.StructType):
            raise InputError(
                f"{location}: {cause}.", f"The valid keys are: {', '.join(field_types)}."
            ) from None
        value: Any = reduce(getitem, dotted_key.split("."), data)
        if isinstance(value, list | tuple) and (index := subscripts[0].partition("]")[0]):
            value = value[int(index)]
        raise InputError(
            f"{location}, `{dotted_key}`: invalid value {reprlib.repr(value)}: {cause}.",
            f"Specify {_describe_type(field_types[key])}.",
        ) from None


def _get_fields(type_info: inspect.Type) -> tuple[inspect.Field, ...]:
    return type_info.fields if isinstance(type_info, inspect.StructType) else ()


def _validate_keys(value: Any, type_info: inspect.Type, location: str, dotted_key: str) -> None:
    """Reject unknown keys in `value`, which is the setting `dotted_key`, and in its nested tables."""
    type_info = type_info.type if isinstance(type_info, inspect.Metadata) else type_info
    if isinstance(type_info, inspect.StructType) and isinstance(value, dict):
        field_types = {field.encode_name: field.type for field in type_info.fields}
        for key, item in value.items():
            validate_choice(
                key, field_types, f"{location}, a key{f' of `{dotted_key}`' if dotted_key else ''}"
            )
            _validate_keys(item, field_types[key], location, f"{dotted_key}.{key}".lstrip("."))
    elif isinstance(type_info, inspect.CollectionType) and isinstance(value, list):
        for item in value:
            _validate_keys(item, type_info.item_type, location, dotted_key)


def _describe_type(type_info: inspect.Type) -> str:
    """Return a noun phrase that describes the valid TOML values of a type."""
    match type_info:
        case inspect.Metadata():
            return _describe_type(type_info.type)
        case inspect.LiteralType():
            return f"one of: {', '.join(map(str, type_info.values))}"
        case inspect.UnionType():
            return " or ".join(
                _describe_type(member)
                for member in type_info.types
                if not isinstance(member, inspect.NoneType)
            )
        case inspect.CollectionType():
            return f"a list in [brackets], each item {_describe_type(type_info.item_type)}"
        case inspect.IntType() | inspect.FloatType():
            bounds = {
                "from": type_info.ge,
                "above": type_info.gt,
                "up to": type_info.le,
                "below": type_info.lt,
            }
            type_name = "an integer" if isinstance(type_info, inspect.IntType) else "a number"
            return " ".join(
                [type_name, *(f"{label} {bound:g}" for label, bound in bounds.items() if bound is not None)]
            )
        case inspect.StrType():
            return (
                "a string of letters, digits, underscores, dots and dashes"
                if type_info.pattern
                else "a quoted string"
            )
        case inspect.BoolType():
            return "true or false"
        case inspect.DateType():
            return "a date such as 2016-12-31"
    return "a table"
