"""The JSON documents of docs/reference/formats.md.

A Struct's field names are its keys, in order: never rename one. The Structs are separate from the records
that they are built from, so that printing a table does not import msgspec.
"""
