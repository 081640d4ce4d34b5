"""Sizes over commits."""
