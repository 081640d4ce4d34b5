"""Opens binaries or a snapshot, for every command that reads one and for Python users."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

lazy import pandas as pd

from sizetool.analysis.grouping.query import COMPONENT, GroupingQuery, make_query, parse_keys
from sizetool.analysis.grouping.views import build_view, compute_totals
from sizetool.build.options import MlirOptions, PathLike
from sizetool.config import load_config
from sizetool.errors import InputError
from sizetool.frontends import select_frontend
from sizetool.report.tables.scan import create_flat_scan_table
from sizetool.results.scan import ScanView
from sizetool.snapshot.debug_info import DebugOptions
from sizetool.snapshot.file_format import export_snapshot, is_snapshot, load_snapshot
from sizetool.snapshot.tables import BuildInfo, Snapshot, SnapshotFields
from sizetool.support.terminal_text import escape_unprintable
lazy from sizetool.git.head import find_head_commit

_log = logging.getLogger(__name__)


def open_snapshot(
    paths: Sequence[Path],
    fields: SnapshotFields = SnapshotFields.ALL,
    options: DebugOptions | None = None,
    mlir: MlirOptions | None = None,
) -> Snapshot:
    """Read `fields` from binaries, a saved snapshot or an .mlir file, and log the notes as warnings."""
    if len(paths) == 1 and is_snapshot(paths[0]):
        if options not in (None, DebugOptions()):
            raise InputError(
                f"{paths[0]} is a snapshot, whose debug info is already read; scan the binary instead"
            )
        snapshot = load_snapshot(paths[0], fields)
    else:
        snapshot = select_frontend(*paths).read_snapshot(paths, fields, options, mlir)
    log_notes(snapshot)
    return snapshot


def log_notes(snapshot: Snapshot) -> None:
    for note in snapshot.notes:
        _log.warning("%s", escape_unprintable(note))


def record_commit(snapshot: Snapshot, paths: Sequence[Path]) -> Snapshot:
    """Set `commit` to HEAD before saving. If `paths` is a saved snapshot, its commit does not change."""
    if is_snapshot(paths[0]):
        return snapshot
    return replace(snapshot, commit=find_head_commit(paths[0]))


def parse_debug_options(
    debug_file: PathLike | None = None, prefix_map: Iterable[str] = (), keep_relative: bool = False
) -> DebugOptions:
    """`prefix_map` holds `OLD=NEW` pairs, as the compiler's `-ffile-prefix-map` does.

    A relative NEW is resolved against the working directory unless `keep_relative` is set.
    """
    pairs = [text.partition("=") for text in prefix_map]
    for old, separator, _ in pairs:
        if not separator:
            raise InputError(f"the prefix map {old!r} has no `=`; write it as RECORDED=ACTUAL")
    return DebugOptions(
        Path(debug_file) if debug_file else None,
        tuple((old, new if keep_relative else os.path.abspath(new)) for old, _, new in pairs),
    )


def create_query(
    by: str | Iterable[str],
    filter: str | None = None,
    filter_by: str | Iterable[str] | None = None,
    sort: str = "size",
    waste: bool = False,
    config: PathLike | None = None,
) -> GroupingQuery:
    """Build a `GroupingQuery`. Components are read from `config` or the nearest sizetool.toml."""
    by, filter_by = parse_keys(by), parse_keys(filter_by) if filter_by else ()
    settings = (
        load_config(Path(config) if config else None) if config or COMPONENT in by + filter_by else None
    )
    return make_query(by, filter, filter_by, sort, waste, settings)


@dataclass(frozen=True)
class Scan:
    """The bytes of some binaries. Sizes are in bytes, and the rows of each view sum to them."""

    snapshot: Snapshot = field(repr=False)
    paths: tuple[Path, ...]
    size: int
    file_size: int
    vm_size: int
    ram: int

    @property
    def builds(self) -> tuple[BuildInfo, ...]:
        """For each input: its architecture, build ID and compilers."""
        return self.snapshot.builds

    def view(
        self,
        *keys: str,
        filter: str | None = None,
        filter_by: str | None = None,
        sort: str = "size",
        waste: bool = False,
        config: PathLike | None = None,
        rows: int | None = None,
    ) -> ScanView:
        """As `by`, but as nested records, with at most `rows` at each level and then a remainder."""
        return build_view(
            self.snapshot,
            create_query(keys or "template", filter, filter_by, sort, waste, config),
            rows or None,
        )

    def by(
        self,
        *keys: str,
        filter: str | None = None,
        filter_by: str | None = None,
        sort: str = "size",
        waste: bool = False,
        config: PathLike | None = None,
    ) -> pd.DataFrame:
        """One row for each value of the keys, largest first. The arguments are those of `sizetool scan`.

        The last key's value is in the column `name`, and each earlier key has a separate column.
        """
        table = create_flat_scan_table(
            self.view(*keys, filter=filter, filter_by=filter_by, sort=sort, waste=waste, config=config)
        )
        frame = pd.DataFrame(table.rows, columns=[column.name for column in table.columns])
        return frame.astype({name: "Int64" for name in ("line", "mean") if name in frame})

    @property
    def templates(self) -> pd.DataFrame:
        """One row for each template family, with the waste columns."""
        return self.by("template", waste=True)

    @property
    def symbols(self) -> pd.DataFrame:
        return self.by("symbol")

    @property
    def files(self) -> pd.DataFrame:
        return self.by("file")

    @property
    def inlines(self) -> pd.DataFrame:
        return self.by("inline")

    @property
    def sections(self) -> pd.DataFrame:
        return self.by("section")

    def save(self, path: PathLike) -> None:
        """Write a snapshot, which `scan` and every reading command accept instead of the binary."""
        export_snapshot(record_commit(self.snapshot, self.paths), Path(path), self.paths)


def scan(
    path: PathLike,
    *more: PathLike,
    debug_file: PathLike | None = None,
    prefix_map: Mapping[str, str] | None = None,
    mlir: MlirOptions | None = None,
) -> Scan:
    """Read executables, libraries, objects or archives, or one snapshot or .mlir file.

    Raises `InputError` on bad input.
    All data is read eagerly, so the result stays valid if the files are rebuilt afterwards.
    """
    paths = tuple(map(Path, (path, *more)))
    options = DebugOptions(Path(debug_file) if debug_file else None, tuple((prefix_map or {}).items()))
    snapshot = open_snapshot(paths, SnapshotFields.ALL, options, mlir)
    total = compute_totals(snapshot)
    return Scan(snapshot, paths, total.size, total.file_size, total.vm_size, total.ram)
