"""Reads ELF files and their DWARF debug info into a snapshot."""
