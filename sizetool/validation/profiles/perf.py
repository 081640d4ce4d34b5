"""Reads the output of `perf script`, with or without call chains. A sample counts for its leaf frame."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sizetool.binary.elf import image as elf
from sizetool.errors import InputError
from sizetool.validation.profiles import symbol_lookup
from sizetool.validation.profiles.code_map import (
    MIN_MATCH_FRACTION,
    NO_PIECES,
    CodeMap,
    Pieces,
    ProfileCosts,
    create_mismatch_error,
)

PAGE_SIZE = 4096  # a loader moves code by whole pages, so an address keeps its low bits
HEADER = re.compile(
    r"\s*+(?P<command>\S.{0,255}?)\s++(?P<process>-?\d+)(?:/-?\d+)?\s+(?:\[\d+\]\s+)?\d+\.\d+:\s+"
    r"(?:(?P<period>\d{1,20})\s+(?=\S+:\s))?(?:(?P<event>\S+):\s)?"
)
# The lookbehind forbids a name that ends in a space, which prevents backtracking over a long run of spaces.
FRAME = re.compile(
    r"\s*+(?P<address>[0-9a-f]{1,16}+)"
    r"(?: ++(?P<name>[^(].*?|\(anonymous .*?)(?<!\s)(?:\+0x(?P<offset>[0-9a-f]{1,16}))?)??"
    r"(?: ++\((?P<object>[/\[].{0,4096}|inlined)\))?\s*+$"
)
# A hybrid processor has one PMU for each core type: cpu_core/cycles/P and cpu_atom/cycles/P are one event.
_CORE_TYPE = re.compile(r"^(\w+/)?([^/:]+)(?(1)[/:].*|:[a-zA-Z]+)$")
_HEX = "0x[0-9a-f]{1,16}|0"
_MAPPING = re.compile(
    rf"PERF_RECORD_MMAP2? \S+ \[(?P<start>{_HEX})\((?P<length>{_HEX})\) @ (?P<offset>{_HEX})\b"
    r".{0,200}?\]: \S{0,3}x\S* (?P<object>.*)"
)


class _SampleLocation(NamedTuple):
    process: str
    address: int
    name: str  # empty if unknown
    offset: int | None
    object: str  # empty if not printed
    is_file_offset: bool  # in a call chain, `address` is an offset in the file


@dataclass
class _Recording:
    samples: Counter[_SampleLocation] = field(default_factory=Counter)
    periods: Counter[_SampleLocation] = field(default_factory=Counter)
    mappings: list[tuple[str, int, int, int]] = field(default_factory=list)  # object, start, end, offset


def read_costs(path: Path, lines: Iterable[str], code_map: CodeMap) -> ProfileCosts:
    recording = _parse_recording(lines)
    if not recording.samples:
        raise InputError(f"{path} has no samples; record a longer run, and print it with plain `perf script`")
    object_names = {location.object for location in recording.samples} | {
        mapping[0] for mapping in recording.mappings
    }
    objects = {"", *(code_map.select_objects(path, object_names - {""}) if object_names - {""} else ())}
    in_binary = [location for location in recording.samples if location.object in objects]
    locator = _SampleLocator(
        path, code_map, in_binary, [mapping[1:] for mapping in recording.mappings if mapping[0] in objects]
    )
    pieces_by_location = {location: locator.locate_sample(location) for location in in_binary}
    unmatched = Counter(
        {p: recording.samples[p] for p in in_binary if pieces_by_location[p] is None and p.object}
    )
    matched_count = sum(
        recording.samples[location] for location in in_binary if pieces_by_location[location] is not None
    )
    if not matched_count or matched_count * (1 - MIN_MATCH_FRACTION) < unmatched.total():
        name = unmatched.most_common(1)[0][0].name if unmatched else ""
        raise create_mismatch_error(
            path, code_map.binary, f"{name or 'the code that it samples'} is missing or has moved"
        )
    # A system-wide recording includes other programs, whose samples must not count towards the total.
    processes = {location.process for location in in_binary if pieces_by_location[location] is not None}
    counted = [location for location in recording.samples if location.process in processes]
    total = sum(recording.samples[location] for location in counted)
    scale = total / sum(recording.periods[location] for location in counted)
    costs = [
        (recording.periods[location] * scale, pieces)
        for location, pieces in pieces_by_location.items()
        if pieces is not None
    ]
    return ProfileCosts(costs, total, "samples")


class _SampleLocator:
    def __init__(
        self,
        path: Path,
        code_map: CodeMap,
        locations: list[_SampleLocation],
        mappings: list[tuple[int, int, int]],
    ) -> None:
        self._path, self._code_map, self._mappings = path, code_map, mappings
        segments = code_map.elf.segments
        loaded = segments[(segments["type"] == elf.PT_LOAD) & (segments["flags"] & elf.PF_X != 0)]
        self._segments: list[tuple[int, int, int]] = loaded[["offset", "filesz", "vaddr"]].tolist()
        self._locations: dict[str, list[_SampleLocation]] = defaultdict(list)
        for location in locations:
            self._locations[location.process].append(location)
        self._biases: dict[str, int] = {}

    def locate_sample(self, location: _SampleLocation) -> Pieces | None:
        """None if `location` does not match the binary's code."""
        if "@plt" in location.name:
            return NO_PIECES
        addresses = self._resolve_by_name(location) if location.name else self._resolve_by_address(location)
        if len(addresses) > 1:  # perf prints no parameters, so overloads may share a name and an offset
            with suppress(InputError):
                addresses = [
                    each for each in self._resolve_by_address(location) if each in addresses
                ] or addresses
        pieces = [self._code_map.find_range_pieces(address, address + 1) for address in addresses]
        return np.concatenate(pieces) if pieces else None

    def _resolve_by_name(self, location: _SampleLocation) -> list[int]:
        functions = self._code_map.functions
        addresses = [
            address
            for row in symbol_lookup.find_family_rows(functions, location.name)
            for address in range(
                functions.start[row] + (location.address - functions.start[row]) % PAGE_SIZE,
                functions.end[row],
                PAGE_SIZE,
            )
            if location.offset in (None, address - functions.start[row])
        ]
        return addresses or self._resolve_by_offset(location)

    def _resolve_by_offset(self, location: _SampleLocation) -> list[int]:
        """For a name that perf demangles differently: find the function start that the offset implies."""
        if (
            location.offset is None
            or symbol_lookup.find_family_rows(self._code_map.functions, location.name)
            or not location.object
        ):
            return []
        start = location.address - location.offset
        return [s + location.offset for s in self._code_map.functions.start if (s - start) % PAGE_SIZE == 0]

    def _resolve_by_address(self, location: _SampleLocation) -> list[int]:
        address = location.address
        offsets = [
            address - start + offset for start, end, offset in self._mappings if start <= address < end
        ]
        if location.is_file_offset or offsets:
            file_offset = offsets[0] if offsets else address
            return [
                file_offset - start + vaddr
                for start, size, vaddr in self._segments
                if 0 <= file_offset - start < size
            ]
        if self._code_map.elf.type == elf.ET_DYN:
            if not location.object:
                return []
            address -= self._get_load_bias(location.process)
        return [address for _, size, vaddr in self._segments if 0 <= address - vaddr < size]

    def _get_load_bias(self, process: str) -> int:
        """The load bias of `process`: from a named sample, or else the best fit of samples to line starts."""
        if process not in self._biases:
            locations = [
                location
                for location in self._locations[process]
                if location.object and not location.is_file_offset
            ]
            for location in locations:
                if location.name and len(addresses := self._resolve_by_name(location)) == 1:
                    return self._biases.setdefault(process, location.address - addresses[0])
            self._biases[process] = self._estimate_load_bias(
                np.unique([location.address for location in locations])
            )
        return self._biases[process]

    def _estimate_load_bias(self, addresses: Pieces) -> int:
        low = min(vaddr for _, _, vaddr in self._segments)
        high = max(vaddr + size for _, size, vaddr in self._segments)
        biases = range(
            (int(addresses[-1]) - high) // PAGE_SIZE * PAGE_SIZE + PAGE_SIZE,
            int(addresses[0]) - low + 1,
            PAGE_SIZE,
        )
        starts = self._code_map.starts
        hits = [
            int((starts[(starts.searchsorted(addresses - bias)) % len(starts)] == addresses - bias).sum())
            for bias in biases
        ]
        best, second, *_ = [*sorted(hits, reverse=True), 0, 0]
        if len(biases) != 1 and best < second + 3 * (second + 1) ** 0.5:
            raise InputError(
                f"{self._path} lacks the load address of {self._code_map.binary}; "
                "print it again with `perf script --show-mmap-events`"
            )
        return biases[hits.index(best)]


def _parse_recording(lines: Iterable[str]) -> _Recording:
    """Keep the samples of the most frequent event. Equal lines are counted first, since most repeat."""
    recording, events = _Recording(), Counter[str]()
    samples = Counter(_iter_samples(lines, recording))
    for (event, _, _, text, _), count in samples.items():
        events[event] += count if FRAME.match(text) else 0
    main_event = max(events, key=events.__getitem__, default="")
    for (event, process, period, text, in_chain), count in samples.items():
        if event == main_event and (frame := FRAME.match(text)):
            name = "" if frame["name"] in (None, "[unknown]") else frame["name"]
            offset = int(frame["offset"], 16) if frame["offset"] else None
            location = _SampleLocation(
                process, int(frame["address"], 16), name, offset, frame["object"] or "", in_chain
            )
            recording.samples[location] += count
            recording.periods[location] += count * (int(period) or 1)
    return recording


def _iter_samples(lines: Iterable[str], recording: _Recording) -> Iterator[tuple[str, str, str, str, bool]]:
    sample: tuple[str, str, str] | None = ("", "", "1")  # event, process and period of the next call chain
    inlined = ""  # the address of the chain's first frames, while all are inlined ones
    for line in chain(lines, ["\n"]):
        # With debug info, perf lists the inlined frames first, and then usually the containing function.
        if sample and inlined and line.split(None, 1)[:1] != [inlined]:
            yield *sample, inlined, True
            sample, inlined = None, ""
        if line[0] == "\t":
            if sample and line.rstrip().endswith("(inlined)"):
                inlined = line.split(None, 1)[0]
            elif sample:
                yield *sample, line, True
                sample, inlined = None, ""
        elif "PERF_RECORD_" in line:
            if mapping := _MAPPING.search(line):
                start, length, offset = (int(mapping[name], 0) for name in ("start", "length", "offset"))
                recording.mappings.append((mapping["object"], start, start + length, offset))
        elif line[0] != "#":
            header = HEADER.match(line)
            sample = (
                (_CORE_TYPE.sub(r"\2", header["event"] or ""), header["process"], header["period"] or "1")
                if header
                else ("", "", "1")
            )
            if rest := line[header.end() if header else 0 :].strip():
                yield *sample, rest, False
