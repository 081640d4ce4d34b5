"""The options and the progress line of the commands that rebuild."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

lazy from rich.console import Console
lazy from rich.text import Text

from sizetool.build.options import BuildOptions
from sizetool.cli import completion
from sizetool.cli.parameters import Argument, Option, OptionGroup
from sizetool.search.time_budget import Progress
from sizetool.support.byte_sizes import parse_bytes
from sizetool.support.terminal_text import escape_unprintable

Binary = Annotated[Path, Argument(metavar="BINARY", help="The executable or shared library, in its build.")]
OptionalBuild = Annotated[
    Path | None,
    Option("-p", "--build", metavar="BUILD", help="The build directory; an .mlir file needs none."),
]
Root = Annotated[
    Path | None,
    Option(metavar="DIR", help="Only files under it are edited.  [default: the build's source directory]"),
]
PatchRoot = Annotated[
    Path | None,
    Option("--root", metavar="DIR", help="Where the patch applies.  [default: the build's source directory]"),
]
Levels = Annotated[
    str | None,
    Option(
        "--opt",
        metavar="O2,Os",
        help="Optimisation levels.  [default: the build's, plus O2 and Os]",
        autocompletion=completion.complete_levels,
    ),
]
AllCandidates = Annotated[bool, Option("--all", help="Also try code that is not classified as cold.")]
Exclude = Annotated[
    list[str] | None,
    Option("--exclude", metavar="GLOB", help="Never edit the files that match. May be repeated."),
]
ConfigFile = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="[default: sizetool.toml in or above the root]"),
]


def _create_build_options(
    link_command: Annotated[
        str | None,
        Option(
            metavar="COMMAND", help="How BINARY is linked, where the build is only a compile_commands.json."
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        Option("-j", "--jobs", min=1, metavar="N", help="Number of parallel jobs.  [default: cores + 1]"),
    ] = None,
    cache_dir: Annotated[
        Path | None, Option(metavar="DIR", help="[default: $SIZETOOL_CACHE, or ~/.cache/sizetool]")
    ] = None,
    cache_size: Annotated[str, Option(metavar="SIZE", help="The maximum size of the cache.")] = "5GiB",
) -> BuildOptions:
    return BuildOptions(
        link_command=link_command, jobs=jobs, cache_dir=cache_dir, cache_size=parse_bytes(cache_size)
    )


RebuildOptions = Annotated[BuildOptions, OptionGroup(_create_build_options)]


def _create_search_build_options(
    *,
    root: Root = None,
    exclude: Exclude = None,
    attribute: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="The noinline attribute or macro. A new macro is defined.  [default: the project's]",
        ),
    ] = None,
    options: RebuildOptions,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run trials on this Dask scheduler's workers.")
    ] = None,
    replay: Annotated[
        bool, Option(help="Replay clang's IR in trials; else compile each from source.")
    ] = True,
) -> BuildOptions:
    return replace(
        options,
        root=root,
        exclude=tuple(exclude or ()),
        attribute=attribute,
        scheduler=scheduler,
        replay=replay,
    )


# Shared by `suggest` and `check -p`.
SearchBuildOptions = Annotated[BuildOptions, OptionGroup(_create_search_build_options)]


def _format_progress(progress: Progress) -> str:
    if not progress.changes:
        return escape_unprintable(progress.activity)
    saved = f"{progress.saved:,} bytes ({100 * progress.saved / progress.before:.1f}% of the binary)"
    changes = f"{progress.changes} change{'s' if progress.changes > 1 else ''}"
    return f"saved {saved} with {changes}; {escape_unprintable(progress.activity)}"


@contextmanager
def open_progress_line() -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that updates one status line on a terminal, or else prints a line for each event."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda progress: print(_format_progress(progress), file=sys.stderr)
        return
    with Console(stderr=True).status("") as status:
        yield lambda progress: status.update(
            Text(_format_progress(progress), no_wrap=True, overflow="ellipsis")
        )
