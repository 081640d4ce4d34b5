"""Reads the commands and metadata of a build system."""
