"""Chooses the directory whose files may be edited, and the globs of those that may not."""

import os
from collections.abc import Sequence
from pathlib import Path

from sizetool.build.discovery.build_systems import BuildDatabase
from sizetool.build.graph.build_graph import BuildGraph
from sizetool.build.options import BuildOptions
from sizetool.config import Config, read_exclusions
from sizetool.errors import InputError


def find_source_root(build: BuildDatabase, graph: BuildGraph, options: BuildOptions) -> Path:
    if options.root is not None:
        if not Path(options.root).is_dir():
            raise InputError(f"{options.root} is not a directory; pass the root of the source tree to --root")
        return Path(options.root).resolve()
    if build.source_directory:
        return build.source_directory
    working_directory = Path(
        os.path.commonpath([os.path.realpath(step.directory) for step in graph.compile_steps])
    )
    outside_directories = [
        path.parent
        for step in graph.compile_steps
        if not (path := Path(step.path)).is_relative_to(working_directory)
    ]
    root, source_directory = (
        Path(os.path.commonpath([working_directory, *outside_directories])),
        Path(os.path.commonpath(outside_directories or [working_directory])),
    )
    # If the build directory is a sibling of the source tree, their common parent may contain unrelated files.
    for directory in reversed([source_directory, *source_directory.parents]):
        if root in directory.parents and any(
            (directory / marker).exists() for marker in (".git", "configure")
        ):
            return root if (root / ".git").exists() else directory
    if len(root.parts) == 1:
        raise InputError(
            "the source files have no common parent directory; pass the root of the source tree to --root"
        )
    return root


def resolve_exclusions(option_globs: Sequence[str], config: Config, root: Path) -> tuple[str, ...]:
    """Globs in `config` are relative to its directory; `option_globs` to `root` or the working directory."""
    globs = [option_globs] if isinstance(option_globs, str) else list(option_globs)
    globs += [os.path.realpath(glob) for glob in globs if "/" in glob or glob.startswith(".")]
    directory = config.path.resolve().parent if config.path else root
    for glob in read_exclusions(config):
        globs.append(os.path.normpath(directory / glob) if "/" in glob and directory != root else glob)
    return tuple(glob for glob in globs if glob)
