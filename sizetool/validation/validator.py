"""The Validator of C and C++: profile, benchmark, tests, other configurations and the binary's interface."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from copy import replace
from functools import cached_property
from pathlib import Path

from sizetool.languages.cxx.program import CxxProgram
from sizetool.patch.delta import NO_DELTA
from sizetool.protocols.changes import Patch, merge_changes
from sizetool.protocols.validator import ExecutionProfile, PatchCheck, Validator
from sizetool.results.benchmark import BenchmarkResult
from sizetool.results.suggestion import Suggestion, VerifiedConfiguration
from sizetool.validation.benchmarks import Benchmark, UserCommand
from sizetool.validation.configurations import ConfigurationVerifier
from sizetool.validation.interface import InterfaceChecker
from sizetool.validation.options import ValidationOptions
from sizetool.validation.profiles import check_profile, read_profile


class PatchValidator(Validator):
    verifies_configurations = True

    def __init__(self, program: CxxProgram, level: str, options: ValidationOptions, stack: ExitStack) -> None:
        """Raises InputError for invalid `options`, before any build. `stack` owns the unpatched binary."""
        self._program, self._options, self._stack = program, options, stack
        self._evaluator = program.get_evaluator(level)
        self._profile_path = Path(options.profile) if options.profile else None
        if self._profile_path:
            check_profile(self._profile_path)
        self._benchmark = options.bench and Benchmark(options.bench, program.binary, program.build_context)
        self._test = (
            UserCommand("--test", options.test, program.binary, program.build_context.scratch_directory)
            if options.test
            else None
        )
        self._interface = InterfaceChecker(self._evaluator, exports_symbols=program.graph.exports_symbols)
        self._configurations: dict[Patch, list[VerifiedConfiguration]] = {(): []}

    def compute_cache_key(self) -> str:
        """Empty with a benchmark or a test, whose inputs are unknown."""
        if self._benchmark or self._test:
            return ""
        return self._program.build_context.source_tracker.hash_files(
            [str(self._profile_path.resolve())] if self._profile_path else [], {}
        )

    def list_input_paths(self) -> list[str]:
        return sorted({*self._program.include_scanner.included_names, *self._verifier.read_paths})

    def read_profile(self) -> ExecutionProfile | None:
        if not self._profile_path:
            return None
        program = self._program
        with program.get_evaluator(program.level).open_scan_binary(NO_DELTA) as rebuilt:
            compiler = program.graph.compile_steps[0].program
            return read_profile(self._profile_path, program.binary, rebuilt, compiler, program.build_context)

    def prepare_benchmark(self) -> Callable[[Patch], BenchmarkResult] | None:
        """Also runs both user commands on the unpatched program, so that a typo fails before the search."""
        benchmark = self._benchmark
        if not (benchmark or self._test):
            return None
        unpatched = self._stack.enter_context(self._evaluator.open_trial_binary(NO_DELTA))
        if self._test:
            self._test.run_unpatched(unpatched)
        if not benchmark:
            return None
        benchmark.check_baseline(unpatched)

        def compare_speed(patch: Patch) -> BenchmarkResult:
            with self._evaluator.open_trial_binary(merge_changes(patch)) as patched:
                return benchmark.compare_binaries(unpatched, patched)

        return compare_speed

    def list_checks(self) -> list[PatchCheck]:
        checks = [
            PatchCheck(self._check_linked_binary, "checking the linked binary", "unsafe"),
            PatchCheck(
                self._verify_configurations, "verifying other configurations", "breaks another configuration"
            ),
        ]
        if test := self._test:

            def run_test(patch: Patch) -> None:
                with self._evaluator.open_binary(merge_changes(patch)) as binary:
                    test.run_binary(binary)

            checks.append(PatchCheck(run_test, "running the test", "does not build or pass"))
        return checks

    def complete_suggestion(self, suggestion: Suggestion, patch: Patch) -> Suggestion:
        profile_name = self._profile_path.name if self._profile_path else ""
        suggestion = replace(suggestion, test=self._options.test or "", profile=profile_name)
        if not patch:
            return suggestion
        delta = merge_changes(patch)
        changes = (
            replace(row, installed_headers=self._select_installed(edit.path for edit in change.delta.edits))
            for row, change in zip(suggestion.changes, patch, strict=True)
        )
        return replace(
            suggestion,
            changes=tuple(changes),
            installed_headers=self._select_installed(self._program.language.render_files(delta)),
            verified=tuple(self._verify_configurations(patch)),
            exports=self._interface.compare_exports(delta),
        )

    @cached_property
    def _verifier(self) -> ConfigurationVerifier:
        return ConfigurationVerifier(
            self._evaluator.scan_builder, self._program.other_targets, self._program.root
        )

    def _check_linked_binary(self, patch: Patch) -> None:
        self._interface.check_linked_binary(merge_changes(patch))

    def _verify_configurations(self, patch: Patch) -> list[VerifiedConfiguration]:
        """Raises ConfigurationError if `patch` breaks a configuration that builds without it."""
        if patch not in self._configurations:
            files = self._program.language.render_files(merge_changes(patch))
            users = [
                (path, change.definition.units)
                for change in patch
                for path in sorted({edit.path for edit in change.delta.edits})
            ]
            users += ((path, ()) for path in files)
            self._configurations[patch] = self._verifier.verify_files(files, users)
        return self._configurations[patch]

    def _select_installed(self, paths: Iterable[str]) -> tuple[str, ...]:
        program = self._program
        installed = {path for path in paths if any(map(Path(path).is_relative_to, program.installed_paths))}
        return tuple(sorted(os.path.relpath(path, program.root) for path in installed))
