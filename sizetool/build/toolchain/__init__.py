"""Identifies compilers, and interprets their flags."""
