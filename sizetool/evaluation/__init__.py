"""Measures the size of a build under a BuildDelta."""
