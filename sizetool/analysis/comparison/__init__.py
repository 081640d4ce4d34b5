"""Matches two snapshots, and attributes their difference to causes."""
