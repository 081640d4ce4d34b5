"""Opens and concatenates the files to scan, and identifies the format of those that are not ELF."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sizetool.binary.elf import archive
from sizetool.binary.elf import image as elf
from sizetool.binary.elf.debug_only import is_debug_only
from sizetool.binary.elf.image import Buffer, Elf
from sizetool.binary.elf.string_tables import decode_string
from sizetool.errors import InputError
from sizetool.snapshot.tables import BuildInfo
from sizetool.support.bounded_read import read_regular_file

_MAX_MEMBER_SIZE, _MAX_LISTINGS = 4 << 30, 16  # per file that a thin archive lists
_ONLY_ELF_ADVICE = "sizetool reads only ELF files and archives of them"
_UNPACK_ADVICE = "unpack it and name the binary inside"
_TEXT_MEMBER = re.compile(rb"[^\x00-\x08]+\x00?\n?")  # ar terminates its `__.LIBDEP` with a NUL
_UNSUPPORTED_FORMATS = (
    (rb"\Z", "empty", "build it again"),
    (
        rb"\xfe\xed\xfa[\xce\xcf]|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba[\xbe\xbf]",
        "a Mach-O file",
        _ONLY_ELF_ADVICE,
    ),
    (rb"MZ", "a Windows PE file", _ONLY_ELF_ADVICE),
    (rb"(?:\x64\x86|\x4c\x01|\x64\xaa).\x00", "a Windows COFF object", _ONLY_ELF_ADVICE),
    (rb"\x00asm", "a WebAssembly module", _ONLY_ELF_ADVICE),
    (rb"BC\xc0\xde|\xde\xc0\x17\x0b", "LLVM bitcode", "scan the linked binary, or compile without -flto"),
    (rb"\x89SIZETOOL", "a snapshot", "name it alone, or name the binary that it was made from"),
    (rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd", "a compressed file", _UNPACK_ADVICE),
    (rb":[0-9A-F]{10}|S0[0-9A-F]{8}", "a hex firmware image", "name the ELF file that it was made from"),
    (rb"!<(?:arch|thin)>\n", "an archive within an archive", "scan it by itself"),
    (rb"#!", "a script", "name the binary that it starts"),
    (
        rb"[^\x00]*?\b(?:GROUP|INPUT|OUTPUT_FORMAT|SECTIONS|MEMORY)\s*[({]",
        "a linker script",
        "name the library or binary that it refers to",
    ),
    (rb"[^\x00-\x08]*\Z", "a text file", "name the binary that the build makes"),
    (rb"", "not an ELF file", _ONLY_ELF_ADVICE),
)


@dataclass(frozen=True)
class InputMember:
    """An input file or an archive member. The archive itself is also a member, which owns its headers."""

    name: str
    path: Path
    offset: int  # in `path`
    position: int  # in `ScanInputs.data`
    length: int
    elf: Elf | None
    padding_name: str = "[padding]"  # the name of the bytes that are in no section
    is_debug_file: bool = False


@dataclass(frozen=True)
class ScanInputs:
    data: Buffer
    members: Sequence[InputMember]
    builds: tuple[BuildInfo, ...]
    notes: tuple[str, ...]


def open_inputs(paths: Sequence[Path]) -> ScanInputs:
    names = [path.name for path in paths]
    names = names if len(set(names)) == len(names) else number_duplicates([str(path) for path in paths])
    files = _ConcatenatedFiles()
    notes: list[str] = []
    member_groups = [_list_members(path, name, files, notes) for path, name in zip(paths, names, strict=True)]
    data = files.contents[0] if len(files.contents) == 1 else b"".join(files.contents)
    parsed_groups = [[_parse_member(member, data, notes) for member in group] for group in member_groups]
    for path, group in zip(paths, parsed_groups, strict=True):
        if any(member.is_debug_file for member in group) and not any(member.elf for member in group):
            raise InputError(f"{path} holds only separate debug files; name the archive that has the code")
    builds = tuple(map(_describe_build, parsed_groups))
    return ScanInputs(data, [member for group in parsed_groups for member in group], builds, tuple(notes))


class _ConcatenatedFiles:
    """The contents of the files opened so far, and their total length."""

    def __init__(self) -> None:
        self.contents: list[Buffer] = []
        self.length = 0

    def append_content(self, content: Buffer) -> int:
        self.contents.append(content)
        self.length += len(content)
        return self.length - len(content)


def _list_members(path: Path, name: str, files: _ConcatenatedFiles, notes: list[str]) -> list[InputMember]:
    """Return the file at `path`, followed by its members if it is an archive."""
    if not path.is_file():
        description = (
            "is a directory"
            if path.is_dir()
            else "is not a regular file"
            if path.exists()
            else "does not exist"
        )
        raise InputError(f"{path} {description}; name an executable, a library, an object or a snapshot")
    content = elf.map_file(path)
    position = files.append_content(content)
    if content[:8] not in (archive.MAGIC, archive.THIN_MAGIC):
        return [InputMember(name, path, 0, position, len(content), None, "")]
    members = [InputMember(name, path, 0, position, len(content), None, "[archive headers]")]
    entries = list(archive.iter_entries(str(path), content))
    listing_counts: Counter[tuple[int, int]] = Counter()
    for entry, label in zip(entries, number_duplicates([entry.name for entry in entries]), strict=True):
        external_path = path.parent / entry.name
        if entry.offset is not None:
            members.append(
                InputMember(
                    f"{name}({label})", path, entry.offset, position + entry.offset, entry.length, None
                )
            )
        elif (external_content := read_regular_file(external_path, _MAX_MEMBER_SIZE)) is not None:
            listing_counts[file_id := external_path.stat()[1:3]] += 1  # its inode and device
            if listing_counts[file_id] > _MAX_LISTINGS:
                raise InputError(f"{path} lists {external_path} over {_MAX_LISTINGS} times; build it again")
            members.append(
                InputMember(
                    f"{name}({label})",
                    external_path,
                    0,
                    files.append_content(external_content),
                    len(external_content),
                    None,
                )
            )
        else:
            invalid_reason = f"not a regular file of at most {_MAX_MEMBER_SIZE >> 30} GiB"
            reason = invalid_reason if os.path.exists(external_path) else "missing"
            notes.append(f"{name}({label}) is left out, since {external_path} is {reason}; build it again")
            members.append(
                InputMember(f"{name}({label})", external_path, 0, position, 0, None, "[missing member]")
            )
    return members


def _parse_member(member: InputMember, data: Buffer, notes: list[str]) -> InputMember:
    """Raise InputError for an unreadable file. For an unreadable archive member, append to `notes`."""
    if member.padding_name in ("[archive headers]", "[missing member]"):
        return member
    member_fields = (member.name, member.path, member.offset, member.position, member.length)
    name = member.name if member.padding_name else str(member.path)
    leading_bytes = data[member.position : member.position + min(member.length, 4096)]
    is_debug_file = False
    try:
        if not leading_bytes.startswith(elf.MAGIC):
            description, advice = next(
                rest for pattern, *rest in _UNSUPPORTED_FORMATS if re.match(pattern, leading_bytes, re.DOTALL)
            )
            raise InputError(f"{name} is {description}; {advice}")
        elf_file = elf.parse_elf(name, data, member.position, member.length)
        if elf_file.type == elf.ET_CORE:
            raise InputError(f"{name} is a core dump; name the program that made it")
        if is_debug_only(elf_file):
            is_debug_file = True
            raise InputError(f"{name} is a separate debug file; name its binary, with this as --debug-file")
    except InputError as error:
        if not member.padding_name:
            raise
        notes.append(str(error))
        is_text = _TEXT_MEMBER.fullmatch(leading_bytes) and not leading_bytes.startswith(b"!<")
        padding_name = "[text member]" if is_text else "[unreadable member]"
        return InputMember(*member_fields, None, padding_name, is_debug_file)
    if ".gnu.lto_.opts" in elf_file.section_names and b"__gnu_lto_slim" in elf_file.read_section(".strtab"):
        notes.append(
            f"{name} holds only gcc's LTO bytecode; scan the linked binary, or compile without -flto"
        )
    return InputMember(*member_fields, elf_file)


def number_duplicates(names: Sequence[str]) -> list[str]:
    """Append a counter to repeated `names`: `a.o`, `a.o #2` and so on."""
    name_counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        name_counts[name] += 1
        unique_names.append(name if name_counts[name] == 1 else f"{name} #{name_counts[name]}")
    return unique_names


def _describe_build(members: Sequence[InputMember]) -> BuildInfo:
    images = [member.elf for member in members if member.elf]
    comments = {
        decode_string(line)
        for image in images
        for line in image.read_section(".comment").split(b"\0")
        if line
    }
    architecture = ", ".join(sorted({image.architecture for image in images}))
    elf_file = members[0].elf
    if elf_file is None:
        return BuildInfo(members[0].name, "archive", architecture, "", tuple(sorted(comments)), False)
    segments = elf_file.segments
    is_shared_library = elf_file.type == elf.ET_DYN and elf.PT_INTERP not in segments["type"]
    kind = "object" if elf_file.is_relocatable else "shared library" if is_shared_library else "executable"
    return BuildInfo(
        members[0].name,
        kind,
        architecture,
        elf_file.read_build_id(),
        tuple(sorted(comments)),
        is_firmware(elf_file),
    )


def is_firmware(elf_file: Elf) -> bool:
    """Return whether `elf_file` runs without a loader: an LMA differs from its VMA, or no header is mapped.

    Startup code copies a segment whose addresses differ from flash to RAM.
    """
    segments = elf_file.segments
    if elf_file.type != elf.ET_EXEC or elf.PT_DYNAMIC in segments["type"]:
        return False
    load_segments = segments[segments["type"] == elf.PT_LOAD]
    return bool(
        (load_segments["paddr"] != load_segments["vaddr"]).any()
        or (len(load_segments) and load_segments["offset"].min() > 0)
    )
