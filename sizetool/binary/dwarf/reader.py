"""Reads the debug info of a list of objects into one `DebugInfo`."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sizetool.binary.dwarf import assemble
from sizetool.binary.dwarf.collect import UnitCollector
from sizetool.binary.dwarf.decoder import DieWalker, Interner, MalformedDwarfError, UnsupportedDwarfError
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.dwarf.layout import compute_address_layout
from sizetool.binary.dwarf.locate import find_debug_image
from sizetool.binary.dwarf.notes import DebugInfoNotes
from sizetool.binary.dwarf.paths import PathNormalizer
from sizetool.binary.dwarf.raw_tables import NO_CODE, RawDebugTables, concatenate_tables
from sizetool.binary.dwarf.read_context import DebugReadContext
from sizetool.binary.dwarf.units import UnitReader
from sizetool.binary.elf.image import SHF_ALLOC
from sizetool.snapshot.debug_info import DebugInfo, DebugInfoParts, DebugObject, DebugOptions
from sizetool.snapshot.inline_tree import InlineTree

_MAX_THREADS = 8  # further threads would only wait for decompression


def read_debug_info(
    objects: Sequence[DebugObject],
    parts: DebugInfoParts = DebugInfoParts.ALL,
    options: DebugOptions | None = None,
) -> DebugInfo:
    """Read `parts` of the debug info of `objects`, which share one address space and one set of tables.

    Malformed or missing debug info gives notes. Only an unusable `options.debug_file` raises InputError.
    """
    options = options or DebugOptions()
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    context = DebugReadContext(
        parts, options, pool, Interner(), Interner(), PathNormalizer(options.prefix_map), DebugInfoNotes()
    )
    try:
        object_tables = [
            _read_object(context, debug_object, object_index)
            for object_index, debug_object in enumerate(objects)
        ]
    finally:
        pool.shutdown(cancel_futures=True)
    tables = concatenate_tables(
        [part for part in object_tables if part]
        or [RawDebugTables.from_walker(DieWalker(NO_CODE, False, False, False), [])]
    )
    assemble.assign_source_units(tables)
    context.path_normalizer.infer_roots((unit.directory, unit.name) for unit in tables.units)
    files = assemble.SourceFileTable(context.raw_paths, context.path_normalizer)
    assemble.correct_prototype_locations(tables.origins, files)
    units = [context.path_normalizer.normalize_path(unit.directory, unit.name) for unit in tables.units]
    tree, node_ranges = (
        assemble.build_inline_tree(tables, files, context.names, units)
        if DebugInfoParts.INLINES in parts
        else (None, None)
    )
    if tree:
        _report_unqualified_names(tree, tables, context.notes)
    return DebugInfo(
        files=files.names,
        units=units,
        producers=[unit.producer.decode(errors="replace") for unit in tables.units],
        unit_ranges=assemble.build_unit_ranges(tables),
        inlines=tree,
        node_ranges=node_ranges,
        lines=assemble.build_lines(tables, files) if DebugInfoParts.LINES in parts else None,
        declarations=assemble.build_declarations(tables, files)
        if DebugInfoParts.DECLARATIONS in parts
        else None,
        notes=context.notes.format_lines(),
    )


def _read_object(
    context: DebugReadContext, debug_object: DebugObject, object_index: int
) -> RawDebugTables | None:
    label = (
        f"{debug_object.path} (the member at {debug_object.offset:#x})"
        if debug_object.offset
        else str(debug_object.path)
    )
    try:
        binary = DebugImage(debug_object.path, debug_object.offset, debug_object.length)
        debug_image = find_debug_image(binary, context.options, context.notes)
        section_sizes = dict(
            zip(debug_image.elf.section_names, debug_image.sections["size"].tolist(), strict=True)
        )
        # newlib's stubs add a few bytes of STABS to binaries that use DWARF.
        if section_sizes.get(".stab", 0) > section_sizes.get(".debug_info", 0):
            context.notes.add_note(
                "stabs", f"{label} has STABS debug info, which is not read; build with -gdwarf"
            )
        if ".debug_info" in debug_image.sections_by_name:
            layout = compute_address_layout(debug_object, debug_image)
            return UnitCollector(
                context,
                binary,
                debug_image,
                layout,
                UnitReader(context, debug_image, layout, label, object_index),
            ).collect_tables()
        if (
            not binary.is_relocatable
            or binary.sections["size"][binary.sections["flags"] & SHF_ALLOC != 0].any()
        ):
            advice = "build with -g, or give its debug file with --debug-file"
            context.notes.add_note(
                "absent", f"{label} has no debug info, so files and inlining are unknown; {advice}"
            )
    except UnsupportedDwarfError as error:
        context.notes.add_note("unsupported file", f"{label}: the debug info was not read: {error}")
    except MalformedDwarfError as error:
        context.notes.add_note("unreadable", f"{label}: the debug info was not read: {error}")
    return None


def _report_unqualified_names(tree: InlineTree, tables: RawDebugTables, notes: DebugInfoNotes) -> None:
    """clang's -g1 and -gline-tables-only give an inlined function's name, but not its scope or location."""
    inlined_definitions = tree.definition[tree.function[tree.parent >= 0]]
    if 2 * np.count_nonzero(tree.file[inlined_definitions] < 0) > len(inlined_definitions):
        notes.add_note(
            "bare",
            "inlined functions have only bare names, so those of one name share a row; "
            "add -fdebug-info-for-profiling, or build with -g",
        )
    elif any(b"-g1" in unit.producer.split() and b"C++" in unit.producer for unit in tables.units):
        notes.add_note(
            "bare", "gcc's -g1 leaves out the scopes of static functions and the places of lambdas; use -g"
        )
