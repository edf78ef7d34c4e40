"""Option groups: several options that are declared once and passed to a command as a single argument."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, get_args


@dataclass(frozen=True)
class OptionGroup:
    """`Annotated` metadata. The parameters of `factory` are the options, and its result is the argument."""

    factory: Callable[..., Any]


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` for Typer, with each `OptionGroup` parameter replaced by the group's options."""
    factories: dict[str, Callable[..., Any]] = {}
    options: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        group = next((item for item in get_args(parameter.annotation) if isinstance(item, OptionGroup)), None)
        if group:
            factories[name] = group.factory
        options += signature(group.factory).parameters.values() if group else [parameter]

    @wraps(command)
    def call_command(**arguments: Any) -> None:
        for name, factory in factories.items():
            arguments[name] = factory(
                **{option: arguments.pop(option) for option in signature(factory).parameters}
            )
        command(**arguments)

    keyword_options = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    call_command.__signature__ = Signature(keyword_options)  # type: ignore[attr-defined]
    call_command.__annotations__ = {option.name: option.annotation for option in options}
    return call_command
