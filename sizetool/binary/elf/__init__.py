"""Parses ELF files and archives."""
