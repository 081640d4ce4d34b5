"""Detects the format of a profile from its content."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TextIO

from sizetool.build.execution.context import BuildContext
from sizetool.errors import InputError
from sizetool.validation.profiles import callgrind, llvm, perf, profdata
from sizetool.validation.profiles.code_map import CodeMap, ProfileCosts
from sizetool.validation.profiles.profile import Profile


def read_profile(
    path: Path, binary: Path, rebuilt: Path, compiler: str, build_context: BuildContext
) -> Profile:
    """`path` is a profile of `binary`, and `rebuilt` is that binary with inline info, from `compiler`."""
    reader = _select_reader(path, compiler, build_context)
    code_map = CodeMap(binary, rebuilt)
    costs = reader(code_map)
    if not costs.total:
        raise InputError(f"{path} has no counts; profile a run that does some work")
    return Profile(code_map, costs)


def check_profile(path: Path) -> None:
    """Raise InputError if `path` is not a profile. This is fast, so it runs before anything is built."""
    if not profdata.detect_profdata(path):
        _detect_text_format(path)


def _select_reader(
    path: Path, compiler: str, build_context: BuildContext
) -> Callable[[CodeMap], ProfileCosts]:
    if llvm_profile := profdata.detect_profdata(path):
        text = llvm_profile.convert_format(compiler, build_context, "--text").decode(
            errors="backslashreplace"
        )
        return lambda code_map: (llvm.read_samples if llvm_profile.is_sampled else llvm.read_counters)(
            path, text, code_map
        )
    parse = _detect_text_format(path)

    def read_costs(code_map: CodeMap) -> ProfileCosts:
        with _open_text(path) as lines:
            return parse(path, lines, code_map)

    return read_costs


def _open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="backslashreplace")


def _detect_text_format(path: Path) -> Callable[[Path, Iterable[str], CodeMap], ProfileCosts]:
    with _open_text(path) as file:
        header = file.read(1 << 18)
    if header.startswith("PERFILE2"):
        raise InputError(f"{path} is perf's raw data; pass the output of `perf script -i {path}` instead")
    if re.search(r"^events: ", header, re.M) and re.search(r"^(# callgrind format|ob=)", header, re.M):
        return callgrind.read_costs
    lines = [line[:1000] for line in header.splitlines() if line.strip() and line[0] != "#"][:20]
    frames = (perf.FRAME.match(line) or "PERF_RECORD_" in line for line in lines[:2])
    if lines and (perf.HEADER.match(lines[0]) or all(frames)):
        return perf.read_costs
    raise InputError(
        f"{path} is not a profile in a supported format; pass LLVM's .profdata, callgrind's output "
        "or the output of `perf script`"
    )
