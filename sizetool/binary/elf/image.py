"""The headers and tables of one ELF image, as NumPy records with the specification's field names.

Both ELF classes and byte orders are converted to `int64`: an address above 2**63 is negative, and sums wrap.
Each table is converted in one operation, since a large library has half a million entries.
"""

import io
import mmap
import struct
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from elftools.common.exceptions import ELFError
lazy from elftools.elf.dynamic import DynamicSegment
lazy from elftools.elf.elffile import ELFFile

from sizetool.binary.elf.string_tables import extract_strings
from sizetool.errors import InputError

Buffer = bytes | mmap.mmap
Records = NDArray[Any]
_SectionRow = tuple[str, int, int, int, int, int]  # name, type, flags, address, offset, size

MAGIC = b"\x7fELF"
ET_REL, ET_EXEC, ET_DYN, ET_CORE = 1, 2, 3, 4
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_TLS = 1, 2, 4, 0x400
SHN_LORESERVE, SHN_COMMON, SHN_XINDEX = 0xFF00, 0xFFF2, 0xFFFF
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_TLS = 1, 2, 3, 4, 7
PF_X, PF_W, PF_R = 1, 2, 4
_PN_XNUM = 0xFFFF
_NT_GNU_BUILD_ID = 3
_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 5, 6, 10
MAX_SECTION_SIZE = 1 << 48
_MAX_SEGMENTS = 4096
_MAX_OVERLAP_RATIO = 4  # total section size / file size; valid sections do not overlap
_MAX_NOTE_SEGMENTS = 16  # segments that are searched for a build ID


class SHT(IntEnum):
    NULL = 0
    PROGBITS = 1
    SYMTAB = 2
    STRTAB = 3
    RELA = 4
    NOTE = 7
    NOBITS = 8
    REL = 9
    DYNSYM = 11
    INIT_ARRAY = 14
    FINI_ARRAY = 15
    SYMTAB_SHNDX = 18
    RELR = 19
    CREL = 0x40000014
    ANDROID_RELR = 0x6FFFFF00
    GNU_HASH = 0x6FFFFFF6
    GNU_VERSYM = 0x6FFFFFFF


class Machine(IntEnum):
    """Values of e_machine. Snapshots store `name.lower()` as the architecture: do not rename the members."""

    SPARC = 2
    I386 = 3
    M68K = 4
    MIPS = 8
    POWERPC = 20
    POWERPC64 = 21
    S390 = 22
    ARM = 40
    X86_64 = 62
    AVR = 83
    XTENSA = 94
    MSP430 = 105
    AARCH64 = 183
    RISCV = 243
    BPF = 247
    LOONGARCH = 258


# Fields in file order, by class. `A` is an unsigned word of the class's width, `S` a signed one.
_RECORD_FIELDS = {
    "section": ("name:I type:I flags:A addr:A offset:A size:A link:I info:I addralign:A entsize:A",) * 2,
    "segment": (
        "type:I offset:A vaddr:A paddr:A filesz:A memsz:A flags:I align:A",
        "type:I flags:I offset:A vaddr:A paddr:A filesz:A memsz:A align:A",
    ),
    "symbol": (
        "name:I value:A size:A info:B other:B shndx:H",
        "name:I info:B other:B shndx:H value:A size:A",
    ),
    "rel": ("offset:A info:A",) * 2,
    "rela": ("offset:A info:A addend:S",) * 2,
    "dynamic": ("tag:S value:A",) * 2,
}


@cache
def _get_file_dtype(kind: str, word_size: int, byte_order: str) -> np.dtype[Any]:
    """Return the dtype of a record in the file, with its fields in the order of `get_record_dtype`."""
    word_codes = {"A": f"u{word_size}", "S": f"i{word_size}"}
    pairs = (field.split(":") for field in _RECORD_FIELDS[kind][word_size == 8].split())
    packed_dtype = np.dtype([(name, byte_order + word_codes.get(code, code)) for name, code in pairs])
    return packed_dtype[list(get_record_dtype(kind).names or ())]


@cache
def get_record_dtype(kind: str) -> np.dtype[Any]:
    return np.dtype([(field.partition(":")[0], np.int64) for field in _RECORD_FIELDS[kind][0].split()])


@dataclass(frozen=True)
class ElfReader:
    """Reads an ELF file or archive member, which starts at `base_offset` in `data`."""

    name: str
    data: Buffer
    base_offset: int
    length: int
    word_size: int  # 4 or 8
    byte_order: str  # "<" or ">"

    def make_format_error(self, problem: str) -> InputError:
        return InputError(
            f"{self.name} is a cut or damaged ELF file: {problem}", remedy="build or copy it again"
        )

    def check_bounds(self, offset: int, size: int, description: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.length:
            raise self.make_format_error(
                f"it has {self.length:,} bytes, and its {description} would end at {offset + size:,}"
            )

    def read_bytes(self, offset: int, size: int) -> bytes:
        return self.data[self.base_offset + offset : self.base_offset + min(offset + size, self.length)]

    def read_strings(self, string_table: Any, offsets: NDArray[np.int64]) -> list[str]:
        """Return the strings at `offsets` in the section `string_table`."""
        data = self.read_bytes(int(string_table["offset"]), int(string_table["size"]))
        return extract_strings(self.name, self.length, data, offsets, np.full(len(offsets), len(data)))[0]

    def get_record_size(self, kind: str) -> int:
        return _get_file_dtype(kind, self.word_size, self.byte_order).itemsize

    def read_records(self, kind: str, offset: int, count: int) -> Records:
        file_dtype = _get_file_dtype(kind, self.word_size, self.byte_order)
        if not count:
            return np.empty(0, get_record_dtype(kind))
        self.check_bounds(offset, count * file_dtype.itemsize, f"{kind} table")
        return np.frombuffer(self.data, file_dtype, count, self.base_offset + offset).astype(
            get_record_dtype(kind)
        )

    def read_table(self, kind: str, section: Any) -> Records:
        return self.read_records(
            kind, int(section["offset"]), int(section["size"]) // self.get_record_size(kind)
        )

    def read_words(self, offset: int, size: int, width: int) -> NDArray[np.int64]:
        self.check_bounds(offset, size, "data")
        words = np.frombuffer(
            self.data, f"{self.byte_order}u{width}", size // width, self.base_offset + offset
        )
        return words.astype(np.int64)


@dataclass(frozen=True)
class Elf:
    reader: ElfReader
    type: int
    machine: int
    sections: Records
    section_names: list[str]
    segments: Records
    header_ranges: tuple[tuple[str, int, int], ...]  # name, offset and size
    has_synthetic_sections: bool  # `sections` were derived from the segments, so st_shndx does not apply

    @property
    def is_relocatable(self) -> bool:
        return self.type == ET_REL

    @property
    def size(self) -> int:
        is_loaded = (self.sections["flags"] & SHF_ALLOC != 0) & (self.sections["type"] != SHT.NOBITS)
        return int(self.sections["size"][is_loaded].sum())

    @property
    def architecture(self) -> str:
        machine_names = {machine.value: machine.name.lower() for machine in Machine}
        name = machine_names.get(self.machine, f"machine {self.machine}")
        endianness = "little" if self.reader.byte_order == "<" else "big"
        return f"{name} {self.reader.word_size * 8}-bit {endianness}-endian"

    def find_sections_by_type(self, *types: int) -> list[int]:
        return [
            index
            for index, section_type in enumerate(self.sections["type"].tolist())
            if section_type in types
        ]

    def read_section(self, name: str) -> bytes:
        if name not in self.section_names:
            return b""
        section = self.sections[self.section_names.index(name)]
        return self.reader.read_bytes(int(section["offset"]), int(section["size"]))

    def read_build_id(self) -> str:
        regions = self.sections[self.find_sections_by_type(SHT.NOTE)][["offset", "size"]].tolist()
        segments = self.segments[self.segments["type"] == PT_NOTE][:_MAX_NOTE_SEGMENTS]
        regions += segments[["offset", "filesz"]].tolist()
        note_signature = struct.pack(f"{self.reader.byte_order}I4s", _NT_GNU_BUILD_ID, b"GNU")
        for offset, size in regions:
            notes = self.reader.read_bytes(offset, size)
            if (position := notes.find(note_signature, 8)) > 0:
                (length,) = struct.unpack_from(f"{self.reader.byte_order}I", notes, position - 4)
                return notes[position + 8 : position + 8 + length].hex()
        return ""


def map_file(path: Path) -> Buffer:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""


def read_elf(path: Path | str) -> Elf:
    data = map_file(Path(path))
    return parse_elf(str(path), data, 0, len(data))


def measure_size(path: Path | str) -> int:
    """Return `text + data` of the ELF file at `path`, computed from its headers."""
    return read_elf(path).size


def parse_elf(name: str, data: Buffer, base_offset: int, length: int) -> Elf:
    ident = data[base_offset : base_offset + min(length, 16)].ljust(16, b"\1")
    if not ident.startswith(MAGIC):
        raise InputError(f"{name} is not an ELF file; name an executable, a library or an object")
    reader = ElfReader(name, data, base_offset, length, 4 * ident[4], "<" if ident[5] == 1 else ">")
    if ident[4] not in (1, 2) or ident[5] not in (1, 2):
        raise reader.make_format_error("its class or byte order is unknown")
    header = struct.Struct(
        reader.byte_order + ("16xHH12x2Q8xH2xHH" if reader.word_size == 8 else "16xHH8x2I8xH2xHH")
    )
    reader.check_bounds(0, header.size, "header")
    file_type, machine, phoff, shoff, phnum, shnum, shstrndx = header.unpack_from(data, base_offset)
    if shoff:  # counts that overflow the header's 16 bits are stored in the first section header
        first_section = reader.read_records("section", shoff, 1)[0]
        shnum = shnum or int(first_section["size"])
        shstrndx = int(first_section["link"]) if shstrndx == SHN_XINDEX else shstrndx
        phnum = int(first_section["info"]) if phnum == _PN_XNUM else phnum
    if phnum > _MAX_SEGMENTS and file_type != ET_CORE:
        raise reader.make_format_error(f"it claims {phnum:,} segments, over the limit of {_MAX_SEGMENTS:,}")
    sections = reader.read_records("section", shoff, shnum if shoff else 0)
    segments = reader.read_records("segment", phoff, phnum)
    header_ranges = (
        ("[ELF header]", 0, header.size),
        ("[program headers]", phoff if phnum else 0, len(segments) * reader.get_record_size("segment")),
        ("[section headers]", shoff, len(sections) * reader.get_record_size("section")),
    )
    has_synthetic_sections = len(sections) <= 1
    if not has_synthetic_sections:
        sections["size"][sections["type"] == SHT.NULL] = 0
        _check_sections(reader, sections)
        names = _read_section_names(reader, sections, shstrndx)
    elif file_type == ET_CORE:  # core dumps are only identified and rejected
        sections, names = np.zeros(1, get_record_dtype("section")), [""]
    else:
        sections, names = _derive_sections(reader, segments, header_ranges)
        _check_sections(reader, sections)
    return Elf(reader, file_type, machine, sections, names, segments, header_ranges, has_synthetic_sections)


def _check_sections(reader: ElfReader, sections: Records) -> None:
    offset, size = sections["offset"], sections["size"]
    is_stored = (sections["type"] != SHT.NOBITS) & (size != 0)
    if size.min() < 0 or size.max() > MAX_SECTION_SIZE:
        raise reader.make_format_error(f"a section claims over the limit of {MAX_SECTION_SIZE >> 40} TiB")
    out_of_bounds = np.flatnonzero(is_stored & ((offset < 0) | (offset > reader.length - size)))
    if len(out_of_bounds):
        index = out_of_bounds[0]
        reader.check_bounds(int(offset[index]), int(size[index]), f"section {index}")
    if size[is_stored].sum(dtype=float) > _MAX_OVERLAP_RATIO * reader.length:
        raise reader.make_format_error(
            f"its sections overlap, and pass the limit of {_MAX_OVERLAP_RATIO} times its length"
        )


def _read_section_names(reader: ElfReader, sections: Records, shstrndx: int) -> list[str]:
    names = reader.read_strings(sections[shstrndx if shstrndx < len(sections) else 0], sections["name"])
    return [name or f"section {section_index}" for section_index, name in enumerate(names)]


def _derive_sections(
    reader: ElfReader, segments: Records, header_ranges: tuple[tuple[str, int, int], ...]
) -> tuple[Records, list[str]]:
    """Split each PT_LOAD segment at the headers and dynamic tables, for a file without section headers."""
    load_segments = segments[segments["type"] == PT_LOAD][
        ["flags", "vaddr", "offset", "filesz", "memsz"]
    ].tolist()
    for _, _, offset, filesz, _ in load_segments:
        reader.check_bounds(offset, filesz, "segments")
    tables = _locate_dynamic_tables(reader, segments, load_segments)
    excluded_ranges = [(position, position + size) for _, position, size in header_ranges] + [
        (position, position + size) for *_, position, size in tables
    ]
    rows: list[_SectionRow] = [("", SHT.NULL, 0, 0, 0, 0), *tables]
    for segment_index, (segment_flags, vaddr, offset, filesz, memsz) in enumerate(load_segments):
        flags = (
            SHF_ALLOC
            | (SHF_WRITE if segment_flags & PF_W else 0)
            | (SHF_EXECINSTR if segment_flags & PF_X else 0)
        )
        split_offsets = {
            offset,
            offset + filesz,
            *(
                position
                for excluded_range in excluded_ranges
                for position in excluded_range
                if offset < position < offset + filesz
            ),
        }
        for start, end in pairwise(sorted(split_offsets)):
            if not any(low <= start < high for low, high in excluded_ranges):
                rows.append(
                    (
                        f"[LOAD {segment_index}]",
                        SHT.PROGBITS,
                        flags,
                        vaddr + start - offset,
                        start,
                        end - start,
                    )
                )
        if memsz > filesz:
            rows.append((f"[LOAD {segment_index}]", SHT.NOBITS, flags, vaddr + filesz, 0, memsz - filesz))
    sections = np.zeros(len(rows), get_record_dtype("section"))
    for column, field in enumerate(("type", "flags", "addr", "offset", "size"), 1):
        sections[field] = [row[column] for row in rows]
    sections["link"][sections["type"] == SHT.DYNSYM] = 2
    return sections, [row[0] for row in rows]


def _locate_dynamic_tables(
    reader: ElfReader, segments: Records, load_segments: list[tuple[int, ...]]
) -> list[_SectionRow]:
    dynamic_segments = segments[segments["type"] == PT_DYNAMIC]
    if not len(dynamic_segments):
        return []
    entry_count = int(dynamic_segments[0]["filesz"]) // reader.get_record_size("dynamic")
    tags = dict(reader.read_records("dynamic", int(dynamic_segments[0]["offset"]), entry_count).tolist())
    try:  # only the hash tables give the symbol count
        parsed_segments = ELFFile(io.BytesIO(reader.read_bytes(0, reader.length))).iter_segments()
        symbol_count = next(
            segment for segment in parsed_segments if isinstance(segment, DynamicSegment)
        ).num_symbols()
        tables = [
            (".dynsym", SHT.DYNSYM, tags[_DT_SYMTAB], symbol_count * reader.get_record_size("symbol")),
            (".dynstr", SHT.STRTAB, tags[_DT_STRTAB], tags[_DT_STRSZ]),
        ]
    except ELFError, KeyError, ValueError, OverflowError, struct.error:
        return []
    return [
        (name, section_type, SHF_ALLOC, address, offset + address - vaddr, size)
        for name, section_type, address, size in tables
        for _, vaddr, offset, filesz, _ in load_segments
        if vaddr <= address < vaddr + filesz
    ]
