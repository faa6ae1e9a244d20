"""Flags that are made from the settings."""

import inspect
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from pydantic import BaseModel, ByteSize
from pydantic.fields import FieldInfo

from oddflow.common.alerts import rfc3339
from oddflow.common.settings import Settings, load_settings

Command = Callable[..., Any]
Inputs = Annotated[list[Path], typer.Argument(help="Captures, flow logs, folders of them, or - for standard input.")]
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
METAVARS: dict[Any, str] = {
    bool: "on|off",
    int: "N",
    float: "NUMBER",
    Path | None: "PATH",
    list[Path]: "PATH",
    ByteSize: "SIZE",
}


def with_settings(*groups: type[BaseModel], also: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Replace a command's `settings` parameter by --config and one flag for each field in the groups, or in `also`."""
    fields = {name: Settings.model_fields[name] for name in also}
    fields |= {name: field for group in groups for name, field in group.model_fields.items()}

    def decorate(function: Command) -> Command:
        def command(config: Path | None = None, **arguments: Any) -> Any:
            flags = {name: arguments.pop(name) or None for name in fields}
            return function(settings=load_settings(flags, config), **arguments)

        config = parameter("config", Path, "A TOML file of settings. Also ODDFLOW_CONFIG.", "PATH")
        flags = [config, *(_flag(name, field) for name, field in fields.items())]
        return with_parameters(command, function, "settings", flags)

    return decorate


def with_parameters(command: Command, function: Command, replaced: str, flags: list[inspect.Parameter]) -> Command:
    """Typer then sees `command` with the function's own parameters, and these flags in place of one."""
    parameters = [*(each for each in inspect.signature(function).parameters.values() if each.name != replaced), *flags]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__doc__ = function.__doc__
    return command


def time_given(text: str | None, direction: int) -> str | None:
    """A duration counts from now. Anything else is for the API to judge."""
    if duration := re.fullmatch(r"(\d{1,5}) ?([smhdw])", text or ""):
        return rfc3339(int((time.time() + direction * int(duration[1]) * SECONDS[duration[2]]) * 1000))
    return text


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    many = get_origin(field.annotation) is list
    default = ", ".join(map(str, field.default)) if many else "on" if field.default is True else field.default
    text = f"{field.description or ''}{' Repeatable.' if many else ''}{f' Default: {default}.' if default else ''}"
    return parameter(name, list[str] if many else str, text, METAVARS.get(field.annotation, "TEXT"))


def parameter(name: str, kind: Any, text: str, metavar: str, panel: str = "Settings") -> inspect.Parameter:
    option = typer.Option("--" + name.replace("_", "-"), help=text, metavar=metavar, rich_help_panel=panel)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
