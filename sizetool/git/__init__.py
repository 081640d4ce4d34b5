"""Reads commits and ranges from a git repository."""
