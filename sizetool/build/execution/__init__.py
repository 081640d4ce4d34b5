"""Runs build steps in a scratch directory, and caches their outputs."""
