"""Checks a patch beyond its size: other configurations, exports, profiles, benchmarks and tests."""
