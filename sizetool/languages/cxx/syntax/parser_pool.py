"""Selects the units to parse, parses them in threads, and keeps the results in a size-limited LRU cache."""

import os
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from clang.cindex import conf

from sizetool.languages.cxx.syntax.libclang_arguments import ToolchainCache
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit, UnitParseError
from sizetool.languages.cxx.syntax.units import CxxUnit

MAX_CACHED_BYTES = 1 << 30
MAX_CONCURRENT_PARSES = 8  # running parses use memory too


class ParserPool:
    """Units are identified by their index in `units`, which is ordered by ascending cost."""

    def __init__(self, units: Sequence[CxxUnit], root: Path, job_count: int) -> None:
        self.units = units
        self.toolchains = ToolchainCache()
        self._root = os.path.join(root, "")
        self.job_count = max(1, min(job_count, MAX_CONCURRENT_PARSES))
        self.cache: dict[int, ParsedUnit] = {}  # least recently used first
        self.parse_errors: dict[int, str] = {}
        self._unit_indices_by_path: dict[str, list[int]] = {}

    def get_unit_indices(self, path: str) -> list[int]:
        if path not in self._unit_indices_by_path:
            self._unit_indices_by_path[path] = [
                unit_index
                for unit_index, unit in enumerate(self.units)
                if path == unit.source or path in unit.inputs
            ]
        return self._unit_indices_by_path[path]

    def assign_units[Key: Hashable](
        self, candidate_units: Mapping[Key, Collection[int]]
    ) -> dict[int, list[Key]]:
        """Assign each key to one of its `candidate_units`: a greedy set cover that prefers cached units."""
        unassigned = {key: set(units) - self.parse_errors.keys() for key, units in candidate_units.items()}
        unassigned = {key: units for key, units in unassigned.items() if units}
        key_counts = Counter(unit for units in unassigned.values() for unit in units)
        keys_by_unit = {}
        while unassigned:
            required_units = {next(iter(units)) for units in unassigned.values() if len(units) == 1}
            best_unit = max(
                +key_counts,
                key=lambda unit: (unit in self.cache, unit in required_units, key_counts[unit], -unit),
            )
            keys_by_unit[best_unit] = [key for key, units in unassigned.items() if best_unit in units]
            for key in keys_by_unit[best_unit]:
                key_counts.subtract(unassigned.pop(key))
        return keys_by_unit

    def iter_parses(self, unit_indices: Collection[int]) -> Iterator[tuple[int, ParsedUnit]]:
        """Yield (index, parse) in the order of `unit_indices`. Failures are recorded in `parse_errors`."""
        conf.lib  # noqa: B018 - loads the library, which must not happen in two threads at once
        cached_parses = {
            unit_index: self.cache[unit_index] for unit_index in unit_indices if unit_index in self.cache
        }
        queue = [unit_index for unit_index in unit_indices if unit_index not in cached_parses]
        pool = ThreadPoolExecutor(self.job_count)
        try:
            futures: dict[int, Future[ParsedUnit]] = {}
            for unit_index in unit_indices:
                while queue and len(futures) < self.job_count:
                    unit = self.units[queue[0]]
                    futures[queue.pop(0)] = pool.submit(
                        ParsedUnit, unit, self.toolchains[unit], self.list_user_files(unit)
                    )
                try:
                    parse = cached_parses.pop(unit_index, None) or futures.pop(unit_index).result()
                except UnitParseError as error:
                    self.parse_errors[unit_index] = str(error)
                    continue
                self._cache_parse(unit_index, parse)
                yield unit_index, parse
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def list_user_files(self, unit: CxxUnit) -> list[str]:
        """The files that `unit` reads, except system headers outside the root."""
        search_paths = self.toolchains.get_search_paths(unit)
        paths = unit.inputs | {unit.source}
        return sorted(
            path for path in paths if path.startswith(self._root) or not search_paths.is_system_header(path)
        )

    def _cache_parse(self, unit_index: int, parse: ParsedUnit) -> None:
        self.cache.pop(unit_index, None)
        self.cache[unit_index] = parse
        while (
            len(self.cache) > 1
            and sum(cached.memory_bytes for cached in self.cache.values()) > MAX_CACHED_BYTES
        ):
            del self.cache[next(iter(self.cache))]
