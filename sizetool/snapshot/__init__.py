"""A snapshot: the columns that describe a binary's bytes, and their file format."""
