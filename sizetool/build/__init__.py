"""Reads a build's commands and repeats them in a cache directory."""
