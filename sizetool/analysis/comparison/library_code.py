"""Distinguishes the code of libraries from the project's own, by its path and name."""

import re
from functools import lru_cache

from sizetool.snapshot.source_files import is_debug_info_path

_SYSTEM_DIRECTORIES = ("/usr/include/", "/usr/lib/", "/include/c++/", "/sysroot/", "/lib/gcc/", "/lib/clang/")
# The directories that package managers install to, and the conventional names for vendored code.
_DEPENDENCY_DIRECTORY = re.compile(
    r"/usr/local/include/|/nix/store/|(?:^|/)(?:_deps|vcpkg_installed|\.conan2?|(?:third|3rd)[-_]?party)/"
)
_STANDARD_NAMESPACES = ("std::", "__gnu_cxx::", "__cxxabiv1::")
_STATIC_INITIALIZERS = ("__cxx_global_", "__static_initialization_and_destruction")


@lru_cache(maxsize=1 << 16)
def is_system_header(path: str | None) -> bool:
    return path is not None and any(directory in path for directory in _SYSTEM_DIRECTORIES)


@lru_cache(maxsize=1 << 16)
def _is_library_path(path: str) -> bool:
    return is_system_header(path) or bool(_DEPENDENCY_DIRECTORY.search(path))


def is_library_code(name: str, path: str | None) -> bool:
    """`name` is qualified, with no return type. Without debug info, reserved names count as a library's."""
    if name.startswith(_STATIC_INITIALIZERS):
        return False
    if name.startswith(_STANDARD_NAMESPACES):
        return True
    return _is_library_path(path) if path and is_debug_info_path(path) else name.startswith("__")
