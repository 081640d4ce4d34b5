"""Tokens, statements, macros and libclang cursors."""
