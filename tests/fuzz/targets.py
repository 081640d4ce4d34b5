"""One target for each parser."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.fuzz import binaries, builds, histories, names, profiles, settings, snapshots


@dataclass(frozen=True)
class FuzzTarget:
    iter_seeds: Callable  # builds the seeds in a directory
    weight: int  # relative share of the time of a long run
    test_input_count: int  # number of inputs that the test suite runs


TARGETS = {
    "elf": FuzzTarget(binaries.iter_elf_seeds, 4, 200),
    "dwarf": FuzzTarget(binaries.iter_dwarf_seeds, 6, 700),
    "archive": FuzzTarget(binaries.iter_archive_seeds, 1, 80),
    "unwind": FuzzTarget(binaries.iter_unwind_seeds, 2, 100),
    "names": FuzzTarget(names.iter_name_seeds, 2, 2000),
    "snapshot": FuzzTarget(snapshots.iter_snapshot_seeds, 3, 100),
    "history": FuzzTarget(histories.iter_history_seeds, 1, 150),
    "profile": FuzzTarget(profiles.iter_profile_seeds, 2, 100),
    "commands": FuzzTarget(builds.iter_command_seeds, 1, 400),
    "patch": FuzzTarget(builds.iter_patch_seeds, 1, 400),
    "config": FuzzTarget(settings.iter_config_seeds, 1, 150),
    "report": FuzzTarget(settings.iter_report_seeds, 1, 60),
}
