"""Reads the compiler's optimisation remarks: which calls it inlined, and why."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from sizetool.binary.demangling.names import compute_family
from sizetool.binary.demangling.template_families import get_cpp_family
from sizetool.build.discovery.commands import resolve_path
from sizetool.build.discovery.steps import CompileStep
from sizetool.build.execution.builder import Builder
from sizetool.build.execution.cache import compute_digest
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.process.parallel import map_in_threads
from sizetool.results.explanation import ExplainedRemark

# LLVM's YAML has a fixed layout, and a unit's remarks take megabytes, so a YAML parser would be too slow.
_SCALAR = r"""('(?:[^']|'')*'|"(?:[^"\\]|\\.)*"|[^,\n]*)"""
_LOCATION = re.compile(rf"^DebugLoc: +{{ File: +{_SCALAR},\s+Line: (\d+),\s+Column: (\d+)", re.M)
_ARGUMENT = re.compile(r"^  - (\w+): +(.*)$", re.M)
_GCC_LINE = re.compile(r"^(.+?):(\d+):(\d+): (?:optimized|missed): +(.*)$", re.M)
_GCC_INLINED = re.compile(
    r"Inlin(?:ed|ing) (?P<callee>.+?)/\d+ into (?P<caller>.+?)/\d+(?P<reason> \(always_inline)?"
)
_GCC_MISSED = re.compile(r"not inlinable: (?P<caller>.+?)/\d+ -> (?P<callee>.+?)/\d+, (?P<reason>.*)")
_cached_family = cache(compute_family)


class InliningDecision(NamedTuple):
    """The inliner's decision on one call in one instantiation."""

    path: str
    line: int
    column: int
    caller: str  # mangled with clang, demangled with gcc
    callee: str
    is_inlined: bool
    reason: str
    cost: int | None = None
    threshold: int | None = None


def derive_function_name(function: str) -> str:
    if function.startswith("_Z"):
        return _cached_family(function)
    return get_cpp_family(re.sub(r"\.(isra|part|constprop)\b[.\d]*", "", function.partition(" [with ")[0]))


def read_decisions(builder: Builder, steps: Iterable[CompileStep]) -> list[InliningDecision]:
    build_key = builder.compute_build_key()

    def read_unit_decisions(step: CompileStep) -> list[InliningDecision]:
        is_clang, cache, key = (
            identify_compiler(step.program).is_clang,
            builder.context.cache,
            compute_digest("remarks", build_key, step),
        )
        if (record := cache.read_blob(key)) is None:
            record = _record_remarks(builder, step, is_clang)
            builder.context.source_tracker.check_unchanged(builder.list_input_paths(step))
            cache.write_blob(key, record)
        return list(
            (_parse_clang_remarks if is_clang else _parse_gcc_remarks)(
                record.decode(errors="backslashreplace"), step.directory
            )
        )

    return [
        decision
        for unit in map_in_threads(read_unit_decisions, steps, builder.context.thread_count)
        for decision in unit
    ]


def summarize_decisions(decisions: Iterable[InliningDecision]) -> tuple[ExplainedRemark, ...]:
    """Group `decisions` into remarks. Of several on one call, use the first to inline, or else the last."""
    final: dict[object, InliningDecision] = {}
    for decision in decisions:
        if not (decision[:5] in final and final[decision[:5]].is_inlined):
            final[decision[:5]] = decision
    groups = defaultdict(list)
    for d in final.values():
        groups[d.is_inlined, d.path, d.line, derive_function_name(d.caller), d.reason].append(d)
    remarks = (
        ExplainedRemark(
            path,
            line,
            caller,
            len(group),
            inlined,
            reason,
            _compute_range(d.cost for d in group),
            _compute_range(d.threshold for d in group),
        )
        for (inlined, path, line, caller, reason), group in sorted(groups.items())
    )
    return tuple(sorted(remarks, key=lambda remark: -remark.calls))


def _compute_range(values: Iterable[int | None]) -> tuple[int, int] | None:
    numbers = [value for value in values if value is not None]
    return (min(numbers), max(numbers)) if numbers else None


def _record_remarks(builder: Builder, step: CompileStep, is_clang: bool) -> bytes:
    with builder.context.create_temporary_directory() as directory:
        record_path = directory / "remarks"
        record_path.touch()
        remark_flags = [f"-fopt-info-inline-optimized-missed={record_path}", "-g0", "-fno-lto"]
        if is_clang:  # line tables give the remarks locations, and -emit-llvm stops after the optimiser
            remark_flags = [
                "-foptimization-record-passes=inline",
                f"-foptimization-record-file={record_path}",
            ]
            remark_flags += ["-fsave-optimization-record=yaml", "-gline-tables-only", "-emit-llvm"]
            # Without this, paths lose the prefix that they share with the compilation directory.
            remark_flags += ["-fdebug-compilation-dir=."]
        command = [
            step.program,
            *flags.flatten_options(step.options),
            *remark_flags,
            "-c",
            "-o",
            str(directory / "output"),
        ]
        builder.context.runner.run_tool([*command, step.source], step.directory)
        return record_path.read_bytes()


def _parse_clang_remarks(text: str, directory: str) -> Iterator[InliningDecision]:
    for document in f"\n{text}".split("\n--- !")[1:]:
        arguments = [(name, _parse_yaml_scalar(value)) for name, value in _ARGUMENT.findall(document)]
        values_by_name = dict(arguments)
        if (
            "Callee" in values_by_name
            and "Caller" in values_by_name
            and document.startswith(("Passed", "Missed"))
        ):
            match = _LOCATION.search(document)
            location = (
                (resolve_path(directory, _parse_yaml_scalar(match[1])), int(match[2]), int(match[3]))
                if match
                else ("", 0, 0)
            )
            is_inlined = document.startswith("Passed")
            cost, threshold = (
                int(values_by_name[name]) if name in values_by_name else None
                for name in ("Cost", "Threshold")
            )
            message = "".join(value for name, value in arguments if name == "String")
            reason_match = re.search(r"because (.*?)(?: \(|$)", message)
            reason = values_by_name.get("Reason") or (
                reason_match[1] if reason_match else "cheap enough" if is_inlined else message
            )
            yield InliningDecision(
                *location,
                values_by_name["Caller"],
                values_by_name["Callee"],
                is_inlined,
                reason,
                cost,
                threshold,
            )


def _parse_yaml_scalar(value: str) -> str:
    if value.startswith("'"):
        return value[1:-1].replace("''", "'")
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if value.startswith('"') else value


def _parse_gcc_remarks(text: str, directory: str) -> Iterator[InliningDecision]:
    """gcc reports neither a cost nor a threshold."""
    for path, line, column, message in _GCC_LINE.findall(text):
        inlined = _GCC_INLINED.match(message)
        if match := inlined or _GCC_MISSED.match(message):
            reason = (
                match["reason"] if not inlined else "always_inline" if match["reason"] else "cheap enough"
            )
            location = resolve_path(directory, path), int(line), int(column)
            yield InliningDecision(*location, match["caller"], match["callee"], bool(inlined), reason)
