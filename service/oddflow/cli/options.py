"""Flags that are made from the settings."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from pydantic import BaseModel, ByteSize
from pydantic.fields import FieldInfo

from oddflow.common.settings import Settings, load_settings

Command = Callable[..., Any]
Inputs = Annotated[list[Path], typer.Argument(help="Captures, flow logs, folders of them, or - for standard input.")]
METAVARS: dict[Any, str] = {int: "N", float: "NUMBER", Path | None: "PATH", ByteSize: "SIZE"}


def with_settings(*groups: type[BaseModel], also: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Replace a command's `settings` parameter by --config and one flag for each field in the groups, or in `also`."""
    fields = {name: Settings.model_fields[name] for name in also}
    fields |= {name: field for group in groups for name, field in group.model_fields.items()}

    def decorate(function: Command) -> Command:
        def command(config: Path | None = None, **arguments: Any) -> Any:
            flags = {name: arguments.pop(name) or None for name in fields}
            return function(settings=load_settings(flags, config), **arguments)

        own = [each for each in inspect.signature(function).parameters.values() if each.name != "settings"]
        config = _parameter("config", Path, "A TOML file of settings. Also ODDFLOW_CONFIG.", "PATH")
        parameters = [*own, config, *(_flag(name, field) for name, field in fields.items())]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        command.__doc__ = function.__doc__
        return command

    return decorate


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    many = get_origin(field.annotation) is list
    default = ", ".join(map(str, field.default)) if many else field.default
    text = f"{field.description or ''}{' Repeatable.' if many else ''}{f' Default: {default}.' if default else ''}"
    return _parameter(name, list[str] if many else str, text, METAVARS.get(field.annotation, "TEXT"))


def _parameter(name: str, kind: Any, text: str, metavar: str) -> inspect.Parameter:
    option = typer.Option("--" + name.replace("_", "-"), help=text, metavar=metavar, rich_help_panel="Settings")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
