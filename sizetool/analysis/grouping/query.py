"""A query on a snapshot, validated before any file is read."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_
lazy from difflib import get_close_matches

from sizetool.analysis.grouping.keys import GROUPING_KEYS
from sizetool.config import Config
from sizetool.errors import InputError
from sizetool.snapshot.tables import SnapshotFields

COMPONENT = "component"
SORT_KEYS = ("size", "file_size", "vm_size", "ram", "count", "inclusive", "identical", "similar")
_COMPONENT_KEYS = ("file", "template")  # the default keys for a component's patterns


@dataclass(frozen=True)
class Component:
    name: str
    patterns: tuple[tuple[str, re.Pattern[str]], ...]  # a key, and a pattern to search its names for


@dataclass(frozen=True)
class GroupingQuery:
    keys: tuple[str, ...] = ("template",)  # outermost first
    filter: re.Pattern[str] | None = None
    filter_keys: tuple[str, ...] = ()  # the filter keeps a byte if any of these names match
    sort: str = "size"
    waste: bool = False
    components: tuple[Component, ...] = ()

    @property
    def required_fields(self) -> SnapshotFields:
        keys = {*self.keys, *self.filter_keys}
        if COMPONENT in keys:
            keys |= {key for component in self.components for key, _ in component.patterns}
        key_fields = (GROUPING_KEYS[key].required_fields for key in keys - {COMPONENT})
        return reduce(or_, key_fields, SnapshotFields.DUPLICATES if self.waste else SnapshotFields.SECTIONS)


def make_query(
    by: str | Iterable[str] = "template",
    filter: str | None = None,
    filter_by: str | Iterable[str] | None = None,
    sort: str = "size",
    waste: bool = False,
    config: Config | None = None,
) -> GroupingQuery:
    """`by` and `filter_by` are iterables or comma-separated. `config` is read only for `component`."""
    keys, sort = parse_keys(by), sort.strip().lower().replace("-", "_")
    if filter_by and filter is None:
        raise InputError("--filter-by names the key that --filter is matched against; add --filter REGEX")
    filter_keys = () if filter is None else parse_keys(filter_by) if filter_by else keys
    sort = "count" if sort in ("sites", "copies") else sort
    if sort not in SORT_KEYS:
        raise InputError(f"cannot sort by {sort!r}; use {', '.join(SORT_KEYS)}")
    if sort == "inclusive" and "inline" not in keys:
        raise InputError("only inlined functions have inclusive bytes; add --by inline")
    components = read_components(config) if COMPONENT in keys + filter_keys else ()
    pattern = None if filter is None else _compile_pattern(filter, "--filter")
    return GroupingQuery(
        keys, pattern, filter_keys, sort, waste or sort in ("identical", "similar"), components
    )


def parse_keys(text: str | Iterable[str]) -> tuple[str, ...]:
    words = text if isinstance(text, str) else ",".join(text)
    keys = tuple(dict.fromkeys(words.lower().replace("_", "-").replace(",", " ").split())) or ("",)
    valid_keys = [*GROUPING_KEYS, COMPONENT]
    for key in keys:
        if key not in valid_keys:
            hint = "".join(f"did you mean {each!r}? " for each in get_close_matches(key, valid_keys, n=1))
            raise InputError(f"unknown key {key!r}; {hint}the keys are {', '.join(valid_keys)}")
    return keys


def read_components(config: Config | None) -> tuple[Component, ...]:
    if config is None or not config.get_section("components"):
        example = 'a line such as parser = "src/parser/"'
        raise InputError(f"no components are defined; give sizetool.toml a [components] table with {example}")
    components = []
    for name, value in config.get_section("components").items():
        error_context = f"component {name!r}"
        rules = (
            config.validate_table(value, error_context, GROUPING_KEYS)
            if isinstance(value, dict)
            else dict.fromkeys(_COMPONENT_KEYS, value)
        )
        patterns = [
            (key, pattern)
            for key, each in rules.items()
            for pattern in (each if isinstance(each, list) else [each])
        ]
        if not patterns or not all(isinstance(pattern, str) for _, pattern in patterns):
            raise config.create_error(
                f"{error_context} must be a regular expression in quotes, or a list of them"
            )
        components.append(
            Component(
                name,
                tuple(
                    (key, _compile_pattern(pattern, f"{config.path}: {error_context}"))
                    for key, pattern in patterns
                ),
            )
        )
    return tuple(components)


def _compile_pattern(pattern: str, error_context: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        advice = r"escape a literal bracket, + or * with a backslash"
        raise InputError(
            f"{error_context}: {pattern!r} is not a regular expression ({error}); {advice}"
        ) from None
