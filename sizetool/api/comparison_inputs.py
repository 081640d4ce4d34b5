"""Opens the two sides of a comparison: each is a file, a scan, or a commit recorded in the history."""

import logging
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from sizetool.analysis.budgets.binary_names import select_baseline_name
from sizetool.api.scan import Scan, log_notes, open_snapshot
from sizetool.build.options import PathLike
from sizetool.errors import InputError, MissingInputError
from sizetool.snapshot.tables import Snapshot, SnapshotFields
from sizetool.support.terminal_text import escape_unprintable
lazy from sizetool.size_history.revisions import RecordedCommit, find_commit

SNAPSHOT_SUFFIX = ".size"
SnapshotSource = PathLike | Scan | Snapshot
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckInput:
    """One binary of a check."""

    old: Snapshot | None  # None if the baseline is missing
    new: Snapshot
    path: Path | None  # of `new`; None if it is from the history


def get_binary_name(snapshot: Snapshot) -> str:
    """The name that identifies the binary of `snapshot` in a history."""
    return escape_unprintable(", ".join(build.name for build in snapshot.builds))


@dataclass(frozen=True)
class InputResolver:
    """Reads `fields` of each input. A name that is not a file is a git revision, recorded in `database`.

    `binary` selects one of a commit's binaries, and defaults to the name of the other side.
    """

    fields: SnapshotFields
    database: PathLike | None = None
    binary: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)  # old name to new name

    def open_diff_inputs(self, old: SnapshotSource, new: SnapshotSource) -> tuple[Snapshot, Snapshot]:
        old_commit, new_commit = self._find_commit(old), self._find_commit(new)
        if old_commit and new_commit:
            snapshot = self._load_commit(
                new_commit, self.binary or _select_common_binary(old_commit, new_commit)
            )
            return self._load_commit(old_commit, self._match_binary(old_commit, snapshot)), snapshot
        if commit := old_commit or new_commit:
            other = self._open_source(new if old_commit else old)
            names = commit.store.list_binaries()
            name = self.binary or (names[0] if len(names) == 1 else self._match_binary(commit, other))
            recorded = self._load_commit(commit, name)
            return (recorded, other) if old_commit else (other, recorded)
        return self._open_concurrently(old, new)

    def open_check_inputs(self, old: Path, new: Sequence[Path], allow_missing: bool) -> list[CheckInput]:
        """`old` may be a directory of `NAME` or `NAME.size` files. `allow_missing` applies only to `old`."""
        if len(new) > 1 and old.is_file():
            raise InputError(
                f"{old} can be the baseline of one binary only; put the baselines in a directory"
            )
        if len(new) > 1 and self.binary:
            raise InputError("--binary selects the baseline of one binary only; check each in a separate run")
        inputs = []
        for path in new:
            if commit := self._find_commit(path):
                inputs += self._open_commit_inputs(old, commit, allow_missing)
            elif baseline := self._find_baseline_file(old, path.name):
                inputs.append(CheckInput(*self._open_concurrently(baseline, path), path))
            else:
                snapshot = self._open_source(path)
                recorded = self._load_baseline_commit(old, path.name, snapshot, allow_missing)
                inputs.append(CheckInput(recorded, snapshot, path))
        return inputs

    def _open_commit_inputs(self, old: Path, commit: RecordedCommit, allow_missing: bool) -> list[CheckInput]:
        """Every binary of `commit`, unless `binary` or the file `old` selects one."""
        if _is_file(old):
            baseline = self._open_source(old)
            snapshot = self._load_commit(commit, self.binary or self._match_binary(commit, baseline))
            return [CheckInput(baseline, snapshot, None)]
        commit.check_recorded()
        inputs = []
        for name in [self.binary] if self.binary else commit.binaries:
            snapshot = self._load_commit(commit, name)
            if path := self._find_baseline_file(old, name):
                inputs.append(CheckInput(self._open_source(path), snapshot, None))
            else:
                recorded = self._load_baseline_commit(old, name, snapshot, allow_missing)
                inputs.append(CheckInput(recorded, snapshot, None))
        return inputs

    def _find_baseline_file(self, old: Path, file_name: str) -> Path | None:
        if not old.is_dir():
            return old if _is_file(old) else None
        name = file_name.removesuffix(SNAPSHOT_SUFFIX)
        # `NAME` sorts before `NAME.size`, and so takes precedence.
        paths = sorted(filter(_is_file, old.iterdir()), reverse=True)
        paths_by_name = {path.name.removesuffix(SNAPSHOT_SUFFIX): path for path in paths}
        baseline_name = select_baseline_name(name, paths_by_name, self.renames)
        return None if baseline_name is None else paths_by_name[baseline_name]

    def _match_binary(self, commit: RecordedCommit, other: Snapshot) -> str:
        """The name in `commit` of the binary of `other`, which may differ by a version or a rename."""
        name = get_binary_name(other)
        return select_baseline_name(name, commit.binaries, self.renames) or name

    def _load_baseline_commit(
        self, old: Path, file_name: str, new: Snapshot, allow_missing: bool
    ) -> Snapshot | None:
        """For an `old` that has no baseline file. A source directory may be named like a branch: `main`."""
        if commit := find_commit(str(old), self.database):
            try:
                return self._load_commit(commit, self.binary or self._match_binary(commit, new))
            except MissingInputError as error:
                if not allow_missing:
                    remedy = f"{error.remedy}; on a first run, pass --allow-missing-baseline"
                    raise MissingInputError(error.message, remedy=remedy) from None
                _log.warning("no baseline: %s", escape_unprintable(str(error)))
                return None
        if allow_missing:
            return None
        if old.is_dir():
            problem = f"{old / file_name.removesuffix(SNAPSHOT_SUFFIX)}{SNAPSHOT_SUFFIX} does not exist"
        else:
            problem = f"{old} does not exist as a file or a git revision"
        raise MissingInputError(
            f"the baseline {problem}", remedy="on a first run, pass --allow-missing-baseline"
        )

    def _find_commit(self, source: SnapshotSource) -> RecordedCommit | None:
        """None if `source` is not a revision. Raise MissingInputError if it names nothing."""
        if isinstance(source, Scan | Snapshot) or _is_file(source):
            return None
        name = os.fspath(source)
        commit = find_commit(name, self.database)
        if not commit and not os.path.isdir(name):
            raise MissingInputError(
                f"{name} does not exist as a file or a git revision",
                remedy="name an executable, a library, an object, a snapshot or a recorded commit",
            )
        return commit

    def _load_commit(self, commit: RecordedCommit, binary: str) -> Snapshot:
        snapshot = commit.load_snapshot(binary, self.fields)
        log_notes(snapshot)
        return snapshot

    def _open_source(self, source: SnapshotSource) -> Snapshot:
        if isinstance(source, Scan):
            return source.snapshot
        return source if isinstance(source, Snapshot) else open_snapshot([Path(source)], self.fields)

    def _open_concurrently(self, old: SnapshotSource, new: SnapshotSource) -> tuple[Snapshot, Snapshot]:
        with ThreadPoolExecutor(2) as pool:
            old_snapshot, new_snapshot = pool.map(self._open_source, (old, new))
        return old_snapshot, new_snapshot


def _is_file(path: PathLike) -> bool:
    """Unlike `Path.is_file`, true for a pipe or a device too."""
    return os.path.exists(path) and not os.path.isdir(path)


def _select_common_binary(old: RecordedCommit, new: RecordedCommit) -> str:
    old.check_recorded()
    new.check_recorded()
    names = [name for name in new.binaries if name in old.binaries] or list(new.binaries)
    if len(names) > 1:
        raise InputError(f"{new} has several binaries; select one of {', '.join(names)} with --binary")
    return names[0]
