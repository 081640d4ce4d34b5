"""The state that all objects of one `read_debug_info` call share."""

from concurrent.futures import Executor
from dataclasses import dataclass

from sizetool.binary.dwarf.decoder import Interner
from sizetool.binary.dwarf.notes import DebugInfoNotes
from sizetool.binary.dwarf.paths import PathNormalizer
from sizetool.snapshot.debug_info import DebugInfoParts, DebugOptions


@dataclass(frozen=True)
class DebugReadContext:
    parts: DebugInfoParts
    options: DebugOptions
    pool: Executor
    names: Interner
    raw_paths: Interner
    path_normalizer: PathNormalizer
    notes: DebugInfoNotes
