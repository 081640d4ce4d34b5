"""Parses and redacts producers: the strings in which debug info names a compiler and its arguments."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from sizetool.snapshot.flag_redaction import PrefixMap, map_path, redact_flags
from sizetool.snapshot.tables import BuildInfo, Snapshot

# A version can contain a parenthesised list, such as Android's `(12027248, +pgo, -bolt)`.
_COMPILER_WORD = re.compile(r"(?:\([^()=]*\)|\\ |\S)+")
_ARGUMENTS_START = re.compile(r"-.|[@~]|\.{0,2}/|[A-Za-z]:[\\/]|.*=")
_CLANG_EXECUTABLE = re.compile(r"(?:[^()]*[\\/])?+(?>[\w.+-]*?clang)[\w.+-]*+")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
# clang escapes spaces and backslashes, and no other character.
_ARGUMENT = re.compile(r"(?:\\.|[^ ])+", re.DOTALL)
_UNIT_FILE_ARGUMENT = re.compile(
    r" (?<!\\ )(?:-(?:o|M[TFQ]) [^ \\-][^ \\]*+|-frandom-seed=[^ \\]*+|"
    r"[^ \\=(-][^ \\=]*+(?:(?<=\.[cS])|(?<=\.cc)|(?<=\.cpp|\.cxx)))(?= |$)"
)
_MLIR_PREFIX = "MLIR "  # followed by the pass pipeline, which is not a compiler command line


class Producer(NamedTuple):
    compiler: str  # the name and version
    arguments: list[str]


def parse_producer(text: str) -> Producer:
    has_version, end = False, len(text)
    for word in _COMPILER_WORD.finditer(text):
        if _ARGUMENTS_START.match(word[0]) or (has_version and _CLANG_EXECUTABLE.fullmatch(word[0])):
            end = word.start()
            break
        has_version |= word[0] == "version"
    arguments = [
        re.sub(r"\\([\\ ])", r"\1", each) if "\\" in each else each for each in _ARGUMENT.findall(text, end)
    ]
    return Producer(text[:end].rstrip(), arguments)


def redact_producer(text: str, prefix_map: PrefixMap = ()) -> str:
    """Keep the compiler's name and version, its publishable flags, and the paths that `prefix_map` covers."""
    compiler, arguments = parse_producer(text)
    words = redact_flags(arguments, prefix_map)
    if arguments and arguments[0].startswith("/") and (executable := map_path(arguments[0], prefix_map)):
        words.insert(0, executable if executable.startswith(("/", "../")) else f"./{executable}")
    escaped_words = (re.sub(r"[\\ ]", r"\\\g<0>", word) for word in words)
    return " ".join([_URL_CREDENTIALS.sub("", compiler), *escaped_words]).strip()


def record_producers(
    snapshot: Snapshot, units: Sequence[str], producers: Sequence[str], prefix_map: PrefixMap
) -> Snapshot:
    """Add to `snapshot` the redacted `producers`, which has one item for each of `units`."""
    redact = cache(lambda text: redact_producer(text, prefix_map))
    units_by_producer = defaultdict(list)
    for unit, text in zip(units, producers, strict=True):
        if text:
            # With `-` for its file names, a command line is the same for many units, and is redacted once.
            units_by_producer[redact(_UNIT_FILE_ARGUMENT.sub(" -", text))].append(unit)
    ranked = sorted(units_by_producer, key=lambda producer: -len(units_by_producer[producer]))
    return replace(
        snapshot,
        producers=tuple(ranked),
        producer_units={producer: tuple(dict.fromkeys(units_by_producer[producer])) for producer in ranked},
    )


def redact_builds(builds: Iterable[BuildInfo]) -> tuple[BuildInfo, ...]:
    """Some toolchains write their command lines to `.comment`."""
    return tuple(replace(build, compilers=_redact_distinct(build.compilers)) for build in builds)


def redact_stored_snapshot(snapshot: Snapshot) -> Snapshot:
    """A file without `producer_units` may be from the first release, which stored command lines verbatim."""
    if snapshot.producer_units:
        return snapshot
    return replace(
        snapshot, builds=redact_builds(snapshot.builds), producers=_redact_distinct(snapshot.producers)
    )


def _redact_distinct(texts: Iterable[str]) -> tuple[str, ...]:
    redacted = (text if text.startswith(_MLIR_PREFIX) else redact_producer(text) for text in texts)
    return tuple(filter(None, dict.fromkeys(redacted)))
