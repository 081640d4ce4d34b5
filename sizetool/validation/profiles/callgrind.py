"""Reads callgrind's output: exact counts by function, and optionally by line or instruction."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sizetool.binary.elf.image import Machine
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

_NAME_LINE = re.compile(r"(?:c|j)?(ob|fl|fi|fe|fn)=(?:(\(\d+\)) ?)?(.*)")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")
_CONTEXT = re.compile(r"'(?!lambda|unnamed).*")  # the depth of recursion, or the callers
_X86_JUMP = re.compile(rb"(?=(?:\xe9|\x0f[\x80-\x8f])(....)|\xeb(.))", re.DOTALL)
_X86_INDIRECT_JUMP = re.compile(rb"\xff[\x20-\x27\x60-\x67\xa0-\xa7\xe0-\xe7]")
_Location = tuple[int, str, int]  # address, file and line; zero where unknown
_Counts = dict[tuple[str, str], Counter[_Location]]  # by object and function


def read_costs(path: Path, lines: Iterable[str], code_map: CodeMap) -> ProfileCosts:
    counts, event = _parse_counts(path, lines)
    objects = code_map.select_objects(path, (name for name, _ in counts))
    functions = [
        (name, _find_function_rows(code_map, name), locations)
        for (o, name), locations in counts.items()
        if o in objects
    ]
    costs: list[tuple[float, Pieces]] = []
    unmatched: Counter[str] = Counter()
    unattributed_cost = 0
    for name, rows, locations in functions:
        # Without symbols, the cost of a tail-called function is attributed to its caller.
        is_unnamed = bool(_ADDRESS.fullmatch(name))
        reachable, has_unknown_targets = _find_tail_callees(code_map, rows) if is_unnamed else (rows, False)
        for location, count in locations.items():
            if (pieces := _locate_pieces(code_map, reachable, location, is_unnamed)) is not None:
                costs.append((count, pieces))
                unattributed_cost += count if has_unknown_targets and not location[0] else 0
            elif not is_unnamed or code_map.functions.find_row(int(name, 16)) >= 0:
                unmatched[name] += count
    if sum(count for count, _ in costs) * (1 - MIN_MATCH_FRACTION) < unmatched.total():
        raise create_mismatch_error(
            path, code_map.binary, f"{unmatched.most_common(1)[0][0]} is missing or has moved"
        )
    if unattributed_cost:
        unprofiled = set(range(len(code_map.functions.start))) - {
            row for _, rows, _ in functions for row in rows
        }
        costs.append(
            (unattributed_cost, np.concatenate([NO_PIECES, *map(code_map.find_function_pieces, unprofiled)]))
        )
    total = sum(locations.total() for locations in counts.values())
    return ProfileCosts(costs, total, "instructions" if event == "Ir" else f"{event} events")


def _find_tail_callees(code_map: CodeMap, rows: list[int]) -> tuple[list[int], bool]:
    """`rows` with the functions that they may tail-call, and whether some of those are unknown."""
    functions, reachable = code_map.functions, list(rows)
    has_unknown_targets = code_map.elf.machine not in (Machine.X86_64, Machine.I386)
    for row in reachable:
        body = code_map.read_code(functions.start[row], functions.end[row])
        has_unknown_targets |= bool(_X86_INDIRECT_JUMP.search(body))
        for jump in _X86_JUMP.finditer(body):
            distance = int.from_bytes(jump[jump.lastindex or 0], "little", signed=True)
            target = functions.start[row] + jump.end(jump.lastindex or 0) + distance
            if (other := functions.find_row(target)) not in (-1, *reachable) and functions.start[
                other
            ] == target:
                reachable.append(other)
    return reachable, has_unknown_targets


def _find_function_rows(code_map: CodeMap, name: str) -> list[int]:
    """In a stripped binary, the `name` of a function is its entry address."""
    if _ADDRESS.fullmatch(name):
        row = code_map.functions.find_row(int(name, 16))
        return [row] if row >= 0 and code_map.functions.start[row] == int(name, 16) else []
    if name == "(below main)":
        name = "_start"
    return symbol_lookup.select_exact_matches(
        code_map.functions, symbol_lookup.find_family_rows(code_map.functions, name), name
    )


def _locate_pieces(
    code_map: CodeMap, rows: list[int], location: _Location, is_unnamed: bool
) -> Pieces | None:
    address, file, line = location
    if not rows:
        return None
    if address:
        row = code_map.functions.find_row(address)
        if row < 0:  # a stub of the PLT, which callgrind counts for its caller
            return NO_PIECES
        return code_map.find_range_pieces(address, address + 1) if is_unnamed or row in rows else None
    pieces = np.concatenate([code_map.find_function_pieces(row) for row in rows])
    on_line = pieces[code_map.line[pieces] == line] if line else NO_PIECES
    base = os.path.basename(file)
    in_file = [os.path.basename(code_map.paths[index]) == base for index in code_map.file[on_line].tolist()]
    return on_line[in_file] if any(in_file) else pieces


def _parse_counts(path: Path, lines: Iterable[str]) -> tuple[_Counts, str]:
    """Return each function's self cost in the first event, and the name of that event."""
    counts: _Counts = defaultdict(Counter)
    names: dict[tuple[str, str], str] = {}
    current = {"ob": "", "fl": "", "fn": ""}
    kinds, position, event, is_call_cost = ["line"], [0], "", False
    for number, line in enumerate(lines, 1):
        if line[0] in "0123456789+-*":
            words = line.split()
            try:
                position = [_decode_position(old, word) for old, word in zip(position, words, strict=False)]
                fields = dict(zip(kinds, position, strict=True))
                cost = int(words[len(kinds)]) if len(words) > len(kinds) else 0
                if cost >> 64 or max(map(abs, position), default=0) >> 64:
                    raise ValueError
            except ValueError:
                raise InputError(f"{path} is malformed at line {number:,}; run callgrind again") from None
            if cost and not is_call_cost:
                counts[current["ob"], current["fn"]][
                    fields.get("instr", 0), current["fl"], fields.get("line", 0)
                ] += cost
            is_call_cost = False
        elif match := _NAME_LINE.match(line):
            kind, name_id, name = match.groups()
            kind = kind if kind in current else "fl"
            if name:
                names[kind, name_id] = _CONTEXT.sub("", name) if kind == "fn" else name
            if line[0] not in "cj":
                current[kind] = names.get((kind, name_id), "")
        elif line.startswith("calls="):
            is_call_cost = True  # the next line is the callee's cost, which is also listed under the callee
        elif line.startswith("positions:"):
            kinds = line.split()[1:]
            position = [0] * len(kinds)
        elif line.startswith("events:"):
            event = "".join(line.split()[1:2])
    return counts, event


def _decode_position(old: int, word: str) -> int:
    return old if word == "*" else old + int(word, 0) if word[0] in "+-" else int(word, 0)
