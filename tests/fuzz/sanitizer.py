"""Lets AddressSanitizer detect a read past the end of a file or a section, which mmap would hide."""

import ctypes
import os
import sys
from pathlib import Path

import cxxfilt
import numpy as np

from sizetool.binary.dwarf import image
from sizetool.binary.elf import image as elf


class HeapFile(np.ndarray):
    """A file in a heap block of exactly its size. Slices are bytes, as those of a mapping are."""

    def __getitem__(self, index):
        return memoryview(self)[index].tobytes()


def _copy_to_heap(data):
    return np.frombuffer(data, np.uint8).copy()


def install_sanitizer_hooks():
    modules = [module.__file__ for name, module in sys.modules.items() if name.startswith("sizetool")]
    compiled = [Path(path) for path in modules if path.endswith(".so")]
    assert set(compiled) == set(Path("sizetool").resolve().rglob("*.so")), compiled
    assert compiled and all(b"__asan_report_load" in path.read_bytes() for path in compiled), compiled
    del os.environ["LD_PRELOAD"]  # the compilers that build the seeds must not inherit it
    # cxxfilt looks up free in libc, which bypasses the sanitizer's allocator.
    free = cxxfilt.default_demangler._free = ctypes.CDLL(None).free
    free.argtypes = [ctypes.c_void_p]
    map_file, content = elf.map_file, image.DebugImage.get_section_data
    elf.map_file = image.map_file = lambda path: _copy_to_heap(map_file(path)).view(HeapFile)
    image.DebugImage.get_section_data = lambda self, index: _copy_to_heap(content(self, index)).data
    image.DebugImage.evict_pages = lambda *_: None
