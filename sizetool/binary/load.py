"""Reads binaries into a snapshot, computing only the requested fields."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from sizetool.binary.attribution import source_mapping
from sizetool.binary.attribution.byte_owners import attribute_bytes
from sizetool.binary.attribution.duplicate_code import find_copies
from sizetool.binary.attribution.file_inference import infer_source_files
from sizetool.binary.attribution.symbol_labels import demangle_symbols, label_symbols
from sizetool.binary.attribution.symbol_owners import find_symbol_owners
from sizetool.binary.attribution.symbol_references import decode_address_fields, find_symbol_references
from sizetool.binary.dwarf import read_debug_info
from sizetool.binary.dwarf.locate import find_debug_file
from sizetool.binary.elf.image import SHT
from sizetool.binary.elf.inputs import open_inputs
from sizetool.binary.elf.interface import find_special_code_sections
from sizetool.binary.elf.layout import SectionLayout
from sizetool.binary.elf.relocations import resolve_function_descriptors
from sizetool.binary.elf.symbol_tables import read_symbol_entries
from sizetool.snapshot.debug_info import DebugInfo, DebugInfoParts, DebugObject, DebugOptions
from sizetool.snapshot.inline_tree import InlineTree, LinkedInlineTree
from sizetool.snapshot.producers import record_producers, redact_builds
from sizetool.snapshot.tables import Snapshot, SnapshotFields

_DEBUG_PART_BY_FIELD = {
    SnapshotFields.ORIGINS: DebugInfoParts.DECLARATIONS,
    SnapshotFields.FILES: DebugInfoParts.LINES,
    SnapshotFields.TREE: DebugInfoParts.INLINES,
}


def read_inline_tree(path: Path | str, options: DebugOptions | None = None) -> InlineTree:
    """Read only the inline tree of the binary at `path`. It is empty if there is no debug info."""
    layout = SectionLayout(open_inputs([Path(path)]))
    debug_info = read_debug_info(source_mapping.list_debug_objects(layout), DebugInfoParts.INLINES, options)
    assert debug_info.inlines is not None and debug_info.node_ranges is not None
    node_ranges, image = debug_info.node_ranges, layout.images[0]
    special_sections: dict[int, str] = {}
    for name, (start, size) in find_special_code_sections(image.elf).items():
        is_in_section = (node_ranges.start.astype(np.int64) - image.address_bias - start).astype(
            np.uint64
        ) < size
        special_sections.update(dict.fromkeys(node_ranges.row[is_in_section].tolist(), name))
    return LinkedInlineTree(**vars(debug_info.inlines), special_sections=special_sections)


def read_snapshot(
    paths: Sequence[Path],
    fields: SnapshotFields = SnapshotFields.ALL,
    options: DebugOptions | None = None,
    list_debug_objects: Callable[[SectionLayout], list[DebugObject]] = source_mapping.list_debug_objects,
) -> Snapshot:
    """`list_debug_objects` returns the objects that hold the debug info: by default, the inputs."""
    fields, options = fields.include_dependencies(), options or DebugOptions()
    inputs = open_inputs(paths)
    layout = SectionLayout(inputs)
    snapshot = Snapshot(
        redact_builds(inputs.builds), (), inputs.notes, layout.length, layout.build_section_table()
    )
    parts = DebugInfoParts(sum(part.value for field, part in _DEBUG_PART_BY_FIELD.items() if field in fields))
    with ThreadPoolExecutor(2) as pool:  # its jobs spend their time in compiled loops, without the GIL
        debug_future = (
            pool.submit(read_debug_info, list_debug_objects(layout), parts, options) if parts else None
        )
        if SnapshotFields.SYMBOLS in fields:
            snapshot = _add_symbols(snapshot, layout, fields, options, pool, debug_future)
    if debug_future is None:
        return snapshot
    debug_info = debug_future.result()
    files = snapshot.files or debug_info.files
    return replace(
        record_producers(snapshot, debug_info.units, debug_info.producers, options.prefix_map),
        notes=tuple(_strip_directories(note, paths) for note in (*snapshot.notes, *debug_info.notes)),
        files=files,
        inlines=debug_info.inlines and replace(debug_info.inlines, files=files),
        nodes=source_mapping.build_node_steps(layout, debug_info.node_ranges)
        if debug_info.node_ranges
        else None,
    )


def _add_symbols(
    snapshot: Snapshot,
    layout: SectionLayout,
    fields: SnapshotFields,
    options: DebugOptions,
    pool: ThreadPoolExecutor,
    debug_future: Future[DebugInfo] | None,
) -> Snapshot:
    debug_files = _find_debug_files(layout, options)
    entries = resolve_function_descriptors(layout, read_symbol_entries(layout, debug_files))
    owners = find_symbol_owners(layout, entries)
    attribution_future = pool.submit(attribute_bytes, layout, entries, owners)
    demangled_names = demangle_symbols(owners.symbols) if SnapshotFields.NAMES in fields else None
    origins = names = None
    if debug_future and SnapshotFields.ORIGINS in fields:
        origins = source_mapping.find_origins(layout, owners, debug_future.result())
        names = (
            label_symbols(owners, demangled_names, origins, debug_future.result().files)
            if demangled_names
            else None
        )
    attribution = attribution_future.result()
    if debug_future and origins and (line_ranges := debug_future.result().lines):
        lines = source_mapping.build_line_steps(layout, line_ranges)
        sources = infer_source_files(layout, owners, attribution, debug_future.result(), origins, lines)
        snapshot = replace(snapshot, files=sources.files, lines=sources.lines)
    duplicates = references = None
    if (
        names
        and origins
        and debug_future
        and fields & (SnapshotFields.DUPLICATES | SnapshotFields.REFERENCES)
    ):
        address_fields = decode_address_fields(layout, owners, attribution.spans)
        if SnapshotFields.REFERENCES in fields:
            files = debug_future.result().files
            references = pool.submit(
                find_symbol_references, layout, owners, attribution, address_fields, names, origins, files
            )
        if SnapshotFields.DUPLICATES in fields:
            duplicates = find_copies(layout, owners, attribution, names, address_fields)
    return replace(
        snapshot,
        notes=(*snapshot.notes, *_describe_stripped_images(layout, debug_files, entries.mini_debug_errors)),
        spans=attribution.spans,
        symbols=owners.symbols,
        origins=origins,
        names=names,
        duplicates=duplicates,
        references=references.result() if references else None,
    )


def _find_debug_files(layout: SectionLayout, options: DebugOptions) -> dict[int, Path]:
    """Return the debug file of each image that has no symbol table, by image index."""
    stripped_images = [
        (image_index, image)
        for image_index, image in enumerate(layout.images)
        if not image.elf.find_sections_by_type(SHT.SYMTAB)
    ]
    debug_files_by_image = {
        index: find_debug_file(image.member.path, options)
        for index, image in stripped_images
        if not image.member.offset
    }
    return {image_index: path for image_index, path in debug_files_by_image.items() if path}


def _describe_stripped_images(
    layout: SectionLayout, debug_files: dict[int, Path], mini_debug_errors: Mapping[int, str]
) -> list[str]:
    return [
        f"{image.member.name} is stripped"
        + (f" and {mini_debug_errors[image_index]}" if image_index in mini_debug_errors else "")
        + ", so only exported symbols have names; "
        "scan it before `strip` (link without -s), or give its debug file with --debug-file"
        for image_index, image in enumerate(layout.images)
        if not (
            image.elf.is_relocatable
            or image.elf.find_sections_by_type(SHT.SYMTAB)
            or image_index in debug_files
            or mini_debug_errors.get(image_index) == ""
        )
    ]


def _strip_directories(note: str, paths: Sequence[Path]) -> str:
    """Notes are saved in the snapshot, which must not depend on the directories in `paths`."""
    for path in paths:
        note = note.replace(os.fspath(path), path.name)
    return note
