"""Reads DWARF: inline trees, line tables, units and declarations."""

from sizetool.binary.dwarf.reader import read_debug_info

__all__ = ["read_debug_info"]
