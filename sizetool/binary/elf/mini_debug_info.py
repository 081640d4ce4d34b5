"""Reads MiniDebugInfo: an xz-compressed ELF in `.gnu_debugdata`, with symbols that `.dynsym` lacks."""

lazy import lzma

from sizetool.binary.elf.image import SHT, Elf, parse_elf
from sizetool.errors import InputError

SECTION_NAME = ".gnu_debugdata"
# The decompressed size is limited to the base limit or this multiple of the compressed size, if greater.
_BASE_SIZE_LIMIT, _MAX_SIZE_RATIO = 4 << 20, 100
_DECODER_MEMORY_LIMIT = 128 << 20  # `xz -9` needs 65 MiB


def read_mini_debug_info(binary: Elf) -> Elf:
    """Return the ELF file in `binary`. Raises InputError if it is unusable, with the cause in `message`."""
    name, compressed_data = f"its {SECTION_NAME}", binary.read_section(SECTION_NAME)
    max_size = max(_BASE_SIZE_LIMIT, _MAX_SIZE_RATIO * len(compressed_data))
    decompressor = lzma.LZMADecompressor(lzma.FORMAT_XZ, _DECODER_MEMORY_LIMIT)
    try:
        data = decompressor.decompress(compressed_data, max_size + 1)
    except lzma.LZMAError as error:
        raise InputError(f"{name} does not decompress as xz ({error})") from None
    if len(data) > max_size:
        raise InputError(f"{name} decompresses to over the limit of {max_size:,} bytes")
    if not decompressor.eof:
        raise InputError(f"{name} is truncated")
    try:
        elf_file = parse_elf(name, data, 0, len(data))
    except InputError:
        raise InputError(f"{name} does not hold a valid ELF file") from None
    if not elf_file.find_sections_by_type(SHT.SYMTAB):
        raise InputError(f"{name} has no symbol table")
    return elf_file
