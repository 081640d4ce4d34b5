"""Converts symbols to source-level names and template families."""
