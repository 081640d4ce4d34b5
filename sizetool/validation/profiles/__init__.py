"""Reads a profile of the user's program, and detects changes that affect hot code."""

from sizetool.validation.profiles.formats import check_profile, read_profile
from sizetool.validation.profiles.profile import Profile

__all__ = ["Profile", "check_profile", "read_profile"]
