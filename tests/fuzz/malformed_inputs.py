"""Runs the CLI under resource limits, and builds malformed ELF files and archives."""

import json
import os
import struct

from tests.support.commands import SIZETOOL, run_command

MAX_MEMORY_BYTES, MAX_CPU_SECONDS = 1 << 30, 20
PROGBITS, SYMTAB, STRTAB, NOBITS, RELR = 1, 2, 3, 8, 19
SPECIAL_FILE_FACTORIES = {
    "pipe": os.mkfifo,
    "zeros": lambda path: path.symlink_to("/dev/zero"),
    "loop": lambda path: path.symlink_to(path.name),
}


def run_with_limits(*arguments, status=0, cwd=None):
    """Uses one malloc arena: each takes 64 MiB of address space, so usage would depend on the core count."""
    limit_command = ("prlimit", f"--as={MAX_MEMORY_BYTES}", f"--cpu={MAX_CPU_SECONDS}")
    environment = os.environ | {"MALLOC_ARENA_MAX": "1"}
    process = run_command(
        *limit_command, *SIZETOOL, *arguments, status=status, cwd=cwd, env=environment, timeout=600
    )
    assert "Traceback" not in process.stderr, process.stderr
    return process


def run_expecting_error(*arguments, cwd=None):
    return run_with_limits(*arguments, status=2, cwd=cwd).stderr


def scan_with_limits(path, key="file,inline"):
    """Scan `path`, assert that the rows sum to the totals, and return the rows and stderr."""
    process = run_with_limits("scan", path, "--by", key, "--format", "json")
    document = json.loads(process.stdout)
    for measure in ("size", "file_size", "vm_size"):
        assert sum(row[measure] for row in document["rows"]) == document["total"][measure]
    return document["rows"], process.stderr


def pack_section_header(type, offset, size, name=0, flags=0, link=0):
    """`offset` is relative to the end of the ELF header."""
    return struct.pack("<IIQQQQIIQQ", name, type, flags, 0, 64 + offset, size, link, 0, 1, 0)


def pack_symbol(name, value=0, size=0):
    """A global function in section 1."""
    return struct.pack("<IBBHQQ", name, 0x12, 0, 1, value, size)


def pack_elf(content, sections, segment_count=0, name_table_index=0, declared_count=None):
    """Return a shared library. Section header 0 stores `declared_count`, or else the section count."""
    fields = (3, 62, 1, 0, 64, 64 + len(content), 0, 64, 56, segment_count, 64, 0, name_table_index)
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields)
    return b"".join(
        [header, content, pack_section_header(0, 0, declared_count or 1 + len(sections)), *sections]
    )


def pack_function_library(names):
    """Return a shared library with a one-byte function for each of `names`."""
    strings, table = b"\0", bytes(24)
    for index, name in enumerate(names):
        table, strings = table + pack_symbol(len(strings), index, 1), strings + name.encode() + b"\0"
    code = pack_section_header(PROGBITS, 0, len(names), flags=6)
    tables = (
        pack_section_header(SYMTAB, len(names), len(table), link=3),
        pack_section_header(STRTAB, len(names) + len(table), len(strings)),
    )
    return pack_elf(bytes(len(names)) + table + strings, [code, *tables])


def pack_archive_member(name, content=b"", size=None):
    return b"%-48b%-10d`\n%b" % (
        name,
        len(content) if size is None else size,
        content + b"\n" * (len(content) % 2),
    )


def pack_thin_archive(*names):
    table = b"".join(os.fsencode(name) + b"/\n" for name in dict.fromkeys(names))
    entries = [
        pack_archive_member(b"/%d" % table.index(os.fsencode(name) + b"/\n"), size=1) for name in names
    ]
    return b"".join([b"!<thin>\n", pack_archive_member(b"//", table), *entries])
