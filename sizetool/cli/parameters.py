"""Builds a Click command from a function's signature, so that each parameter is declared and typed once.

A parameter `Annotated[T, Option(...)]` or `Annotated[T, Argument(...)]` is converted to `T`.
A parameter `Annotated[T, OptionGroup(factory)]` expands to the parameters of `factory`, and gets its result.
"""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin

import click
lazy from click.shell_completion import CompletionItem


@dataclass(frozen=True)
class OptionGroup:
    """Options that several commands take, declared once as the parameters of `factory`."""

    factory: Callable[..., object]


@dataclass(frozen=True)
class Argument:
    metavar: str
    help: str


class Option:
    """Without `flags`, the option is named after its parameter, and a bool also gets a `--no-` form."""

    def __init__(
        self,
        *flags: str,
        help: str,
        metavar: str | None = None,
        min: float | None = None,
        dir_okay: bool = True,
        autocompletion: Callable[[str], Iterable[str]] | None = None,
    ) -> None:
        self.flags, self.help, self.metavar = flags, help, metavar
        self.min, self.dir_okay, self.autocompletion = min, dir_okay, autocompletion


class _Argument(click.Argument):
    def get_usage_pieces(self, ctx: click.Context) -> list[str]:
        metavar = self.make_metavar(ctx)
        return [f"{{{metavar}}}" if self.required else metavar]


class _Command(click.Command):
    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if rows := [each.get_help_record(ctx) for each in self.params if isinstance(each, click.Argument)]:
            with formatter.section("Arguments"):
                formatter.write_dl(rows)


class CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """Keep the order of registration. Click sorts by name."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Exit with 130 on SIGINT. Click exits with 1, which is the status of a failed check."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)


def create_command(function: Callable[..., None], *subcommands: Callable[..., None]) -> click.Command:
    """Return a command that calls `function`, before any of `subcommands`.

    The function `run_NAME` becomes the command NAME, and its docstring becomes the help.
    """
    settings: dict[str, Any] = {
        "name": function.__name__.removeprefix("run_"),
        "help": inspect.getdoc(function),
        "params": list(_create_parameters(function)),
        "callback": lambda **values: _call_function(function, values),
    }
    if subcommands:
        commands = [create_command(subcommand) for subcommand in subcommands]
        return CommandGroup(commands=commands, invoke_without_command=True, **settings)
    return _Command(**settings)


def _read_declarations(function: Callable[..., object]) -> Iterator[tuple[inspect.Parameter, Any, object]]:
    """Yield each parameter with its type and its Option, Argument or OptionGroup."""
    # FORWARDREF, because a group's return type may be imported only for type checking.
    for parameter in inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values():
        value_type, declaration = get_args(parameter.annotation)
        yield parameter, value_type, declaration


def _call_function(function: Callable[..., object], values: dict[str, Any]) -> object:
    arguments = {}
    for parameter, _, declaration in _read_declarations(function):
        if isinstance(declaration, OptionGroup):
            arguments[parameter.name] = _call_function(declaration.factory, values)
        elif isinstance(value := values[parameter.name], tuple):
            arguments[parameter.name] = list(value) or parameter.default
        else:
            arguments[parameter.name] = value
    return function(**arguments)


def _create_parameters(function: Callable[..., object]) -> Iterator[click.Parameter]:
    for parameter, value_type, declaration in _read_declarations(function):
        if isinstance(declaration, OptionGroup):
            yield from _create_parameters(declaration.factory)
            continue
        if get_origin(value_type) is Union:
            (value_type,) = set(get_args(value_type)) - {NoneType}
        is_list = get_origin(value_type) is list
        if is_list:
            (value_type,) = get_args(value_type)
        settings: dict[str, Any] = {"required": parameter.default is parameter.empty}
        if isinstance(parameter.default, StrEnum):
            settings["default"] = parameter.default.value  # the help would show the member's name
        elif not settings["required"] and parameter.default is not None:
            settings["default"] = parameter.default
        if value_type is str:
            settings["shell_complete"] = _complete_file_name
        if isinstance(declaration, Argument):
            yield _Argument(
                [parameter.name],
                type=_get_click_type(value_type),
                nargs=-1 if is_list else 1,
                metavar=declaration.metavar,
                help=declaration.help + ("  [required]" if settings["required"] else ""),
                **settings,
            )
        elif isinstance(declaration, Option):
            yield _create_option(parameter.name, value_type, declaration, multiple=is_list, **settings)
        else:
            raise TypeError(f"parameter {parameter.name} needs an Option, Argument or OptionGroup annotation")


def _create_option(name: str, value_type: Any, option: Option, **settings: Any) -> click.Option:
    flag = name.replace("_", "-")
    flags = option.flags or [f"--{flag}/--no-{flag}" if value_type is bool else f"--{flag}"]
    click_type = _get_click_type(value_type, option.min, option.dir_okay)
    metavar = option.metavar
    if isinstance(click_type, click.Choice):
        metavar = metavar or f"<{'|'.join(click_type.choices)}>"
    if get_values := option.autocompletion:
        settings["shell_complete"] = lambda _context, _parameter, incomplete: [
            value for value in get_values(incomplete) if value.startswith(incomplete)
        ]
    return click.Option(
        [name, *flags],
        type=click_type,
        is_flag=True if value_type is bool else None,  # False would make the value optional
        metavar=metavar,
        help=option.help,
        show_default=True,
        **settings,
    )


def _get_click_type(value_type: Any, minimum: Any = None, dir_okay: bool = True) -> Any:
    if get_origin(value_type) is Literal:
        return click.Choice(get_args(value_type))
    if issubclass(value_type, StrEnum):
        return click.Choice(value_type, case_sensitive=False)
    if minimum is not None:
        return click.IntRange(minimum) if value_type is int else click.FloatRange(minimum)
    if value_type is Path:
        return click.Path(dir_okay=dir_okay, path_type=Path)
    return value_type


def _complete_file_name(_context: click.Context, _parameter: click.Parameter, incomplete: str) -> list[Any]:
    """Let the shell offer files for a str, which often names one: a patch, a tool or a shell command."""
    return [CompletionItem(incomplete, type="file")]
