"""Name patterns: the defaults and presets in this directory, and the user's in `[patterns]`."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from sizetool.config import Config
from sizetool.protocols.changes import Category

_PRESET_DIRECTORY = Path(__file__).parent
_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_+")
_MAX_WILDCARDS = 6  # per pattern: matching time is exponential in the wildcard count
_REGEX_BY_WILDCARD = {"**::": "(?:.*::)?", "*": "[^:]*", r"\*": r"\*"}


@lru_cache(maxsize=1 << 16)
def _normalize_name(name: str) -> str:
    """emitOpError, EmitOpError and EMIT_OP_ERROR all become emit_op_error."""
    return re.sub("_+", "_", _WORD_BOUNDARY.sub("_", name)).lower().replace("operator ", "operator")


def _compile_patterns(patterns: Iterable[str]) -> re.Pattern[str]:
    split_patterns = (
        re.split(r"(\*\*::|\\?\*)", _normalize_name(pattern.strip().removeprefix("::")))
        for pattern in patterns
    )
    alternatives = [
        "".join(_REGEX_BY_WILDCARD.get(segment) or re.escape(segment) for segment in segments)
        for segments in split_patterns
    ]
    return re.compile(f"(?:^|::)(?:{'|'.join(alternatives) or '(?!)'})$")


def _load_preset(name: str) -> Mapping[str, Sequence[str]]:
    return tomllib.loads((_PRESET_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))


class NamePatterns:
    """A pattern matches a suffix of a qualified name that starts at a `::` boundary."""

    def __init__(self, config: Config) -> None:
        defaults = _load_preset("default")
        keys = sorted({*defaults, *Category})
        user_patterns = config.get_section("patterns", [*keys, "presets"])
        for key, value in user_patterns.items():
            if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
                raise config.create_error(
                    f'{key} in [patterns] must be a list of strings, as in {key} = ["a", "b"]'
                )
            if over_limit := [item for item in value if len(re.findall(r"\*\*::|\*", item)) > _MAX_WILDCARDS]:
                raise config.create_error(f"{over_limit[0]!r} has over {_MAX_WILDCARDS} wildcards; use fewer")
        presets = sorted(path.stem for path in _PRESET_DIRECTORY.glob("*.toml") if path.stem != "default")
        if unknown_presets := [name for name in user_patterns.get("presets", ()) if name not in presets]:
            raise config.create_error(
                f"unknown preset {unknown_presets[0]!r} in [patterns]; use {', '.join(presets)}"
            )
        tables = [defaults, *map(_load_preset, user_patterns.get("presets", presets)), user_patterns]
        self._user_regexes = {key: _compile_patterns(user_patterns.get(key, ())) for key in keys}
        self._all_regexes = {
            key: _compile_patterns(name for table in tables for name in table.get(key, ())) for key in keys
        }

    def matches_name(self, key: str, name: str) -> bool:
        return self._all_regexes[key].search(_normalize_name(name)) is not None

    def find_category(self, name: str, *, user_only: bool = False) -> Category | None:
        """The first category with a pattern that matches `name`. `user_only` skips defaults and presets."""
        regexes = self._user_regexes if user_only else self._all_regexes
        return next(
            (key for key in (Category.GENERAL, *Category) if regexes[key].search(_normalize_name(name))), None
        )
