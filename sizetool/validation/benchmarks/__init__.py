"""Runs the user's own benchmark and test commands on trial binaries."""

from sizetool.validation.benchmarks.benchmark import Benchmark, BenchOptions, parse_percent
from sizetool.validation.benchmarks.user_command import UserCommand

__all__ = ["BenchOptions", "Benchmark", "UserCommand", "parse_percent"]
