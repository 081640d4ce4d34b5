"""Compares sizetool's inline stacks and lines with llvm-symbolizer's, at random code addresses of a binary.

A frame is a function, a file, a line and, for a call, a column. Paths are normalised before the comparison.
Each difference is classified by its cause. Exits with 1 if a difference has no known cause.
"""

import argparse
import json
import os
import random
from collections import defaultdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from benchmarks.processes import BenchmarkError, run_command
from sizetool.binary.dwarf import read_debug_info
from sizetool.binary.dwarf.locate import find_debug_file
from sizetool.snapshot.debug_info import (
    DebugInfo,
    DebugInfoParts,
    DebugObject,
    DebugOptions,
    LineRanges,
    RangeColumns,
)

EQUAL = "the same"
NO_DEBUG_INFO = "the same: neither has debug info there"
DYNAMIC_SYMBOL = "llvm names the outermost function by a dynamic symbol at that address, such as an alias"
PADDING = "padding between functions: a line table covers it, but llvm reads none outside a unit's ranges"
UNEXPLAINED = "UNEXPLAINED"
EXAMPLE_COUNTS = {EQUAL: 0, NO_DEBUG_INFO: 0, DYNAMIC_SYMBOL: 1, PADDING: 1, UNEXPLAINED: 5}


class Frame(NamedTuple):
    """A function and a source location: of the instruction in the innermost frame, otherwise of the call."""

    function: str
    file: str
    line: int
    column: int


UNKNOWN_FRAME = Frame("", "", 0, 0)


def sample_addresses(binary: Path, count: int, seed: int) -> list[int]:
    with binary.open("rb") as file:
        code_ranges = [
            (section["sh_addr"], section["sh_size"])
            for section in ELFFile(file).iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        ]
    rng = random.Random(seed)
    sampled_ranges = rng.choices(code_ranges, [size for _, size in code_ranges], k=count)
    return [start + rng.randrange(size) for start, size in sampled_ranges]


def find_row(ranges: RangeColumns | LineRanges, address: int) -> int | None:
    row = int(np.searchsorted(ranges.start, np.uint64(address), side="right")) - 1
    return row if row >= 0 and address < ranges.end[row] else None


def get_sizetool_stack(info: DebugInfo, address: int) -> list[Frame]:
    tree, lines, ranges = info.inlines, info.lines, info.node_ranges
    assert tree and lines and ranges
    files = [*info.files, ""]
    row = find_row(lines, address)
    location = ("", 0, 0) if row is None else (files[lines.file[row]], int(lines.line[row]), 0)
    row = find_row(ranges, address)
    node = -1 if row is None else ranges.row[row]
    stack = []
    while node >= 0:
        stack.append(Frame(tree.symbol[tree.function[node]], *location))
        location = files[tree.call_file[node]], int(tree.call_line[node]), int(tree.call_column[node])
        node = tree.parent[node]
    return stack or [Frame("", *location)]


def query_llvm_stacks(symbolizer: str, debug_file: Path, addresses: list[int]) -> list[list[Frame]]:
    """Query a stripped copy of `debug_file`, because llvm-symbolizer prefers symbol names to DWARF names."""
    with TemporaryDirectory() as directory:
        stripped_file = Path(directory, "debug")
        objcopy = symbolizer.replace("symbolizer", "objcopy")
        run_command(objcopy, "--strip-all", "--keep-section=.debug_*", debug_file, stripped_file)
        options = (f"--obj={stripped_file}", "--inlines", "--no-demangle", "--output-style=JSON")
        queries = b"".join(b"%#x\n" % address for address in addresses)
        output = run_command(symbolizer, *options, stdin=queries).stdout
    return [
        [
            Frame(
                frame["FunctionName"],
                resolve_path(frame["FileName"]),
                frame["Line"],
                frame["Column"] if depth else 0,
            )
            for depth, frame in enumerate(json.loads(line)["Symbol"])
        ]
        for line in output.splitlines()
    ]


@cache
def resolve_path(path: str) -> str:
    return os.path.realpath(path) if os.path.isabs(path) else path


def is_same_file(sizetool_path: str, llvm_path: str) -> bool:
    """Under a prefix map to `.`, llvm prepends the build directory to the path: ./build/./src/a.cc."""
    source_path = llvm_path.rpartition("/./")[2]
    return sizetool_path in (llvm_path, os.path.normpath(llvm_path), os.path.normpath(source_path))


def is_same_stack(sizetool_stack: list[Frame], llvm_stack: list[Frame]) -> bool:
    return len(sizetool_stack) == len(llvm_stack) and all(
        is_same_file(frame.file, llvm_frame.file) and frame == llvm_frame._replace(file=frame.file)
        for frame, llvm_frame in zip(sizetool_stack, llvm_stack, strict=True)
    )


def read_dynamic_symbols(binary: Path) -> dict[str, range]:
    with binary.open("rb") as file:
        return {
            symbol.name: range(symbol["st_value"], symbol["st_value"] + symbol["st_size"])
            for table in ELFFile(file).iter_sections("SHT_DYNSYM")
            for symbol in table.iter_symbols()
        }


def classify_stacks(
    sizetool_stack: list[Frame], llvm_stack: list[Frame], is_in_unit: bool, is_exported: bool
) -> str:
    if is_same_stack(sizetool_stack, llvm_stack):
        return NO_DEBUG_INFO if sizetool_stack == [UNKNOWN_FRAME] else EQUAL
    renamed_stack = [*llvm_stack[:-1], llvm_stack[-1]._replace(function=sizetool_stack[-1].function)]
    if is_exported and is_same_stack(sizetool_stack, renamed_stack):
        return DYNAMIC_SYMBOL
    if llvm_stack == [UNKNOWN_FRAME] and not sizetool_stack[0].function and not is_in_unit:
        return PADDING
    return UNEXPLAINED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="BINARY", type=Path)
    parser.add_argument("--debug-file", type=Path)
    parser.add_argument("--addresses", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--symbolizer", default="llvm-symbolizer-19")


def run_benchmark(arguments: argparse.Namespace) -> None:
    options = DebugOptions(arguments.debug_file)
    info = read_debug_info(
        [DebugObject(arguments.binary)], DebugInfoParts.INLINES | DebugInfoParts.LINES, options
    )
    addresses = sample_addresses(arguments.binary, arguments.addresses, arguments.seed)
    debug_file = find_debug_file(arguments.binary, options) or arguments.binary
    llvm_stacks = query_llvm_stacks(arguments.symbolizer, debug_file, addresses)
    dynamic_symbols = read_dynamic_symbols(arguments.binary)
    samples_by_class, frame_count = defaultdict(list), 0
    for address, llvm_stack in zip(addresses, llvm_stacks, strict=True):
        stack = get_sizetool_stack(info, address)
        is_in_unit = find_row(info.unit_ranges, address) is not None
        is_exported = address in dynamic_symbols.get(llvm_stack[-1].function, ())
        class_name = classify_stacks(stack, llvm_stack, is_in_unit, is_exported)
        samples_by_class[class_name].append((address, stack, llvm_stack))
        frame_count += len(stack)

    print(f"{len(addresses):,} addresses, {frame_count:,} frames")
    for class_name, samples in sorted(samples_by_class.items(), key=lambda item: -len(item[1])):
        print(f"{len(samples):7,}  {class_name}")
        for address, stack, llvm_stack in samples[: EXAMPLE_COUNTS[class_name]]:
            print(f"         at {address:#x}")
            for tool, frames in (("sizetool", stack), ("llvm", llvm_stack)):
                print(*(f"{tool:>19}: {frame}" for frame in frames), sep="\n")
    if UNEXPLAINED in samples_by_class:
        raise BenchmarkError(f"{len(samples_by_class[UNEXPLAINED]):,} differences have no known cause")
