"""Sums a snapshot's bytes by keys."""
