"""Finds a binary's separate debug files, and accepts only those from the same build."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from zlib_ng import zlib_ng

from sizetool.binary.dwarf.decoder import MalformedDwarfError
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.dwarf.notes import DebugInfoNotes
from sizetool.binary.dwarf.sections import DebugSections
from sizetool.binary.elf.image import SHF_ALLOC
from sizetool.errors import InputError
from sizetool.snapshot.debug_info import DebugOptions

_DEBUG_DIRECTORY = "usr/lib/debug"


def find_debug_file(path: Path, options: DebugOptions) -> Path | None:
    """Return the verified separate debug file of the binary at `path`, or None."""
    try:
        binary = DebugImage(path)
        debug_image = find_debug_image(binary, options, DebugInfoNotes())
    except MalformedDwarfError:
        return None
    return None if debug_image is binary else debug_image.path


def find_debug_image(binary: DebugImage, options: DebugOptions, notes: DebugInfoNotes) -> DebugImage:
    """Return the file to read debug info from: a matching separate debug file, or else `binary`."""
    explicit_path = options.debug_file
    if explicit_path is not None and not explicit_path.is_dir():
        try:
            image = DebugImage(explicit_path)
            if not is_dwarf_package(image):
                if reason := _describe_mismatch(binary, image):
                    raise InputError(
                        f"{explicit_path} is not the debug file of {binary.path}: {reason}; "
                        "give the one from the same build"
                    )
                return image
        except (OSError, MalformedDwarfError) as error:
            reason = error.strerror or "" if isinstance(error, OSError) else str(error)
            raise InputError(
                f"cannot use {explicit_path} as a debug file: {reason}; check --debug-file"
            ) from None
    if ".debug_info" in binary.sections_by_name or binary.is_relocatable:
        return binary
    for image in iter_elf_images(_iter_candidate_paths(binary, options)):
        if reason := _describe_mismatch(binary, image):
            notes.add_note(
                "mismatch", f"{image.path} was not used as the debug file of {binary.path}: {reason}"
            )
        elif not image.path.samefile(binary.path):
            return image
    return binary


def find_supplementary_file(
    debug_image: DebugImage, options: DebugOptions, notes: DebugInfoNotes
) -> DebugImage | None:
    """Return the supplementary object file, into which dwz moves the DIEs that debug files share."""
    name, build_id = _read_supplement_link(debug_image)
    if not name:
        return None
    debug_directories = list(_iter_debug_directories(debug_image.path, options))
    relative_name = name.partition(f"/{_DEBUG_DIRECTORY}/")[2] or Path(name).name
    candidates = [debug_image.path.resolve().parent / name, debug_image.path.parent / Path(name).name]
    candidates += [
        root / relative_path
        for root in debug_directories
        for relative_path in (relative_name, _format_build_id_path(build_id))
    ]
    for image in iter_elf_images(candidates):
        if (
            build_id in (image.build_id, _read_supplement_link(image)[1])
            and not _read_supplement_link(image)[0]
        ):
            return image
    notes.add_note(
        "supplement",
        f"{debug_image.path} needs the dwz file {name}, which is missing or from another build, "
        "so some names and places are unknown; give its directory with --debug-file",
    )
    return None


def is_dwarf_package(image: DebugImage) -> bool:
    return ".debug_info.dwo" in image.sections_by_name and ".debug_info" not in image.sections_by_name


def iter_elf_images(paths: Iterable[Path]) -> Iterator[DebugImage]:
    """Open the ELF files among `paths`. These come from the binary, so pipes and devices are skipped."""
    for path in dict.fromkeys(paths):
        with suppress(OSError, MalformedDwarfError):
            if path.is_file():
                yield DebugImage(path)


def _iter_debug_directories(binary_path: Path, options: DebugOptions) -> Iterator[Path]:
    """Yield the --debug-file directory, then `usr/lib/debug` under each ancestor of `binary_path`.

    The ancestors include the root of an unpacked package, and `/`.
    """
    if options.debug_file is not None and options.debug_file.is_dir():
        yield from (options.debug_file, options.debug_file / _DEBUG_DIRECTORY)
    yield from (directory / _DEBUG_DIRECTORY for directory in binary_path.resolve().parents)


def _format_build_id_path(build_id: bytes) -> str:
    return f".build-id/{build_id[:1].hex()}/{build_id[1:].hex()}.debug"


def _iter_candidate_paths(binary: DebugImage, options: DebugOptions) -> Iterator[Path]:
    directory, debug_directories = (
        binary.path.resolve().parent,
        list(_iter_debug_directories(binary.path, options)),
    )
    if binary.build_id:
        yield from (root / _format_build_id_path(binary.build_id) for root in debug_directories)
    link_name = Path(_read_debuglink(binary)[0]).name or (
        f"{binary.path.name}.debug" if binary.build_id else ""
    )
    if link_name:
        yield from (directory / link_name, directory / ".debug" / link_name)
        yield from (root / link_name for root in debug_directories)
        yield from (
            root / _DEBUG_DIRECTORY / directory.relative_to(root) / link_name for root in directory.parents
        )


def _read_debuglink(binary: DebugImage) -> tuple[str, int]:
    if indices := binary.sections_by_name.get(".gnu_debuglink"):
        index = indices[0]
        return os.fsdecode(binary.read_string(index, 0)), binary.unpack_header(
            "I", binary.get_section_data(index)[-4:]
        )[0]
    return "", 0


def _read_supplement_link(image: DebugImage) -> tuple[str, bytes]:
    if indices := image.sections_by_name.get(".gnu_debugaltlink"):
        name, _, build_id = bytes(image.get_section_data(indices[0])).partition(b"\0")
        return os.fsdecode(name), build_id
    # DWARF 5 .debug_sup: version, is_supplementary, sup_filename, sup_checksum_len and sup_checksum.
    name, _, checksum = bytes(DebugSections(image).load_section("sup")[3:]).partition(b"\0")
    return os.fsdecode(name), checksum[1:]


def _describe_mismatch(binary: DebugImage, debug_image: DebugImage) -> str:
    """Return why `debug_image` does not match `binary`, or "". Uses the build ID, the CRC or the sections."""
    if binary.build_id and debug_image.build_id:
        is_same = binary.build_id == debug_image.build_id
        return "" if is_same else f"its build ID is {debug_image.build_id.hex()}, not {binary.build_id.hex()}"
    link_name, checksum = _read_debuglink(binary)
    if link_name and debug_image.path.name == link_name:
        return (
            ""
            if zlib_ng.crc32(debug_image.data) == checksum
            else "its checksum is not the one in .gnu_debuglink"
        )
    return (
        ""
        if _list_allocated_ranges(binary) == _list_allocated_ranges(debug_image)
        else "its sections have other addresses or sizes"
    )


def _list_allocated_ranges(image: DebugImage) -> set[tuple[int, int]]:
    allocated_sections = image.sections[
        (image.sections["flags"] & SHF_ALLOC != 0) & (image.sections["size"] > 0)
    ]
    return set(zip(allocated_sections["addr"].tolist(), allocated_sections["size"].tolist(), strict=True))
