"""Records, backfills and reads the sizes of binaries over commits."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

from sizetool.analysis.budgets.definitions import find_max_size, read_budgets
from sizetool.analysis.comparison.checkouts import move_directories
from sizetool.analysis.grouping.views import compute_totals
from sizetool.api.comparison_inputs import get_binary_name
from sizetool.api.diff import diff
from sizetool.api.scan import open_snapshot
from sizetool.build.execution.scratch import acquire_scratch_directory
from sizetool.build.options import PathLike
from sizetool.config import load_config
from sizetool.errors import BuildError, InputError
from sizetool.git import repository as git
from sizetool.report.tables.diff import format_first_cause
from sizetool.results.history import BackfillResult, HistoryPoint, SizeHistory
from sizetool.results.scan import ScanRow
from sizetool.size_history.checkout import ScratchCheckout
from sizetool.size_history.commit_builds import CommitBuilder, create_scratch_directory, list_commits
from sizetool.size_history.store import HistoryStore, is_history, open_store
from sizetool.snapshot.file_format import parse_snapshot, save_snapshot
from sizetool.support.terminal_text import escape_unprintable

__all__ = ["BackfillResult", "backfill", "history", "is_history", "record_history"]
_log = logging.getLogger(__name__)
_MAX_ANCESTORS = 1000  # stored with each commit, to find its nearest recorded ancestor


def history(
    database: PathLike | None = None, binary: str | None = None, config: PathLike | None = None
) -> SizeHistory:
    """Return the recorded sizes, with each binary's `max` from `config` or the nearest sizetool.toml."""
    store = open_store(database, Path())
    points = store.list_points()
    names = sorted({point.binary for point in points})
    if not names:
        raise InputError(f"{store.path} holds no sizes yet; add some with `sizetool history record BINARY`")
    if binary is not None and binary not in names:
        raise InputError(f"{store.path} has no binary named {binary!r}; it has {', '.join(names)}")
    budgets = read_budgets(load_config(Path(config) if config else None))
    size_limits = {name: limit for name in names if (limit := find_max_size(budgets, name)) is not None}
    return SizeHistory(tuple(point for point in points if binary in (None, point.binary)), size_limits)


def record_history(
    *binaries: PathLike, commit: str = "HEAD", database: PathLike | None = None, repository: PathLike = "."
) -> tuple[HistoryPoint, ...]:
    """Record the sizes of `binaries` (or snapshots) for `commit`, replacing any earlier record."""
    directory = Path(repository)
    ancestry = git.read_log(directory, commit, "--first-parent", f"-{_MAX_ANCESTORS}")
    if ".." in commit or not ancestry:
        raise InputError(f"{commit!r} is not one commit; for a range, use `sizetool history backfill`")
    with create_scratch_directory() as temporary_directory:
        store = open_store(database, directory)
        names = _record_binaries(store, ancestry, list(map(Path, binaries)), temporary_directory, {})
    return tuple(
        each for each in store.list_points() if each.commit == ancestry[0].hash and each.binary in names
    )


def backfill(
    revisions: str,
    binaries: Sequence[PathLike],
    build: str,
    *,
    database: PathLike | None = None,
    repository: PathLike = ".",
    incremental: bool = False,
    skip_submodules: Sequence[PathLike] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> BackfillResult:
    """Build and record each first-parent commit of a range that is not recorded yet, oldest first.

    `A..B` includes A, so that the commit after it has a delta. The shell command `build` runs in a temporary
    checkout, in the directory that corresponds to `repository`, and `binaries` are relative to that.
    So are `skip_submodules`, which are left empty. A commit whose build reads any other submodule that
    cannot be checked out is not recorded.
    """
    directory = Path(repository).resolve()
    repository_root, store = (
        git.query_repository_path(directory, "--show-toplevel"),
        open_store(database, directory),
    )
    skipped_paths = [Path(os.path.relpath(directory / path, repository_root)) for path in skip_submodules]
    commits = list_commits(directory, revisions)
    recorded_keys = {(point.commit, point.binary) for point in store.list_points()}
    recorded, already_recorded, failed = [], [], []
    # Oldest first.
    pending_ancestry = git.read_log(directory, commits[0].hash, "--first-parent", f"-{_MAX_ANCESTORS}")[:0:-1]
    with create_scratch_directory() as temporary_directory, acquire_scratch_directory() as snapshot_directory:
        _record_missing_causes(store)  # an earlier run may have been killed before this step
        checkout = ScratchCheckout(repository_root, temporary_directory / repository_root.name, skipped_paths)
        builder = CommitBuilder(
            checkout, directory.relative_to(repository_root), build, list(map(Path, binaries))
        )
        moves = {f"{checkout.directory}/": f"{repository_root}/"}
        for commit_number, commit in enumerate(commits, 1):
            pending_ancestry.append(commit)
            if all((commit.hash, output.name) in recorded_keys for output in builder.outputs):
                already_recorded.append(commit.hash)
                continue
            progress(f"{commit_number} of {len(commits)}: {commit.hash[:10]} {commit.subject}")
            if failure := builder.build_commit(commit.hash, incremental):
                _log.warning(
                    "skipping %s: %s", commit.hash[:10], "\n  ".join(map(escape_unprintable, failure))
                )
                failed.append(commit.hash)
                continue
            _record_binaries(store, pending_ancestry[::-1], builder.outputs, snapshot_directory, moves)
            pending_ancestry.clear()
            recorded.append(commit.hash)
    if builder.required_submodules:
        paths = sorted(
            os.path.relpath(repository_root / path, directory) for path in builder.required_submodules
        )
        error = InputError(
            f"the build reads submodules that are unavailable: {', '.join(paths)}",
            remedy="fetch their commits into your checkout, or pass --skip-submodule PATH "
            "for each one that the binaries do not depend on",
        )
        if not recorded and not already_recorded:
            raise error
        _log.warning("%s", escape_unprintable(str(error)))
    if failed and not recorded and not already_recorded:
        raise BuildError("no commit of the range builds; try the command in a fresh clone")
    return BackfillResult(tuple(recorded), tuple(already_recorded), tuple(failed))


def _record_binaries(
    store: HistoryStore,
    ancestry: Sequence[git.Commit],
    paths: Sequence[Path],
    temporary_directory: Path,
    moves: Mapping[str, str],
) -> Set[str]:
    """Return the names of the recorded binaries. `moves` maps source directories to those to store."""
    binaries: dict[str, tuple[ScanRow, bytes]] = {}
    snapshot_path = temporary_directory / "new.size"
    for path in paths:
        snapshot = replace(move_directories(open_snapshot([path]), moves), commit=ancestry[0].hash)
        name, total = get_binary_name(snapshot), compute_totals(snapshot)
        if name in binaries:
            raise InputError(f"two binaries are named {name}; rename one, or give each its own --db")
        save_snapshot(snapshot, snapshot_path)
        binaries[name] = total, snapshot_path.read_bytes()
    store.record_commit(ancestry, binaries)
    _record_missing_causes(store)
    return binaries.keys()


def _record_missing_causes(store: HistoryStore) -> None:
    """Compare each commit that has no cause yet with its base, which may have been recorded after it."""
    for point in store.list_comparable_points():
        if point.base and point.delta and not point.cause:
            try:
                old, new = (
                    parse_snapshot(memoryview(store.read_snapshot(commit, point.binary)), commit)
                    for commit in (point.base, point.commit)
                )
            except InputError:
                _log.warning(
                    "no cause for %s: a snapshot is corrupt or missing", escape_unprintable(point.commit[:10])
                )
            else:
                store.record_cause(point, escape_unprintable(format_first_cause(diff(old, new, rows=20))))
