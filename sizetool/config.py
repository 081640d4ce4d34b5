"""Finds and reads `sizetool.toml`. Each feature interprets its own section."""

import io
import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from sizetool.errors import InputError
from sizetool.support.bounded_read import TOO_DEEP_MESSAGE, read_user_file

FILE_NAME = "sizetool.toml"
SECTIONS = ("budget", "check", "components", "patterns", "suggest")
_MAX_FILE_SIZE = 1 << 20
_KEY = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_DEEP_KEY = re.compile(rf"^[ \t\[]*+(?:(?:{_KEY})[ \t]*+\.[ \t]*+){{100}}", re.MULTILINE)


@dataclass(frozen=True)
class Config:
    """The parsed file; empty, with `path` None, if the project has none."""

    path: Path | None = None
    sections: Mapping[str, Any] = field(default_factory=dict)

    def create_error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {problem}")

    def validate_table(
        self, value: object, location: str, keys: Collection[str] | None = None
    ) -> Mapping[str, Any]:
        """Return `value` if it is a table with only `keys`, or raise InputError, as for a misspelt key."""
        if not isinstance(value, Mapping):
            raise self.create_error(f"{location} must be a table of `key = value` lines")
        for key in value:
            if keys is not None and key not in keys:
                close_matches = get_close_matches(key, list(keys), n=1)
                remedy = (
                    f"did you mean {close_matches[0]!r}?"
                    if close_matches
                    else f"use {', '.join(sorted(keys))}"
                )
                raise self.create_error(f"unknown key {key!r} in {location}; {remedy}")
        return value

    def get_section(self, name: str, keys: Collection[str] | None = None) -> Mapping[str, Any]:
        return self.validate_table(self.sections.get(name, {}), f"[{name}]", keys)


def load_config(path: Path | None = None, start: Path | None = None) -> Config:
    """Read `path`, or else the nearest `sizetool.toml` in `start` (the current directory) or above it."""
    if path is None:
        directory = (start or Path()).resolve()
        candidates = (parent / FILE_NAME for parent in (directory, *directory.parents))
        path = next(filter(Path.is_file, candidates), None)
        if path is None:
            return Config()
    try:
        config = Config(
            path,
            _parse_toml(
                io.TextIOWrapper(io.BytesIO(read_user_file(path, _MAX_FILE_SIZE)), "utf-8-sig").read()
            ),
        )
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}; correct that line") from None
    config.validate_table(config.sections, "the top level", SECTIONS)
    return config


def _parse_toml(text: str) -> dict[str, Any]:
    with suppress(RecursionError):
        if not _DEEP_KEY.search(text):  # tomllib's memory is quadratic in the parts of a dotted key
            return tomllib.loads(text)
    raise ValueError(TOO_DEEP_MESSAGE)


def read_exclusions(config: Config) -> list[str]:
    """The globs of `exclude` in [suggest]."""
    value = config.get_section("suggest", ["exclude"]).get("exclude", [])
    globs = [value] if isinstance(value, str) else value
    if not isinstance(globs, list) or not all(isinstance(glob, str) and glob for glob in globs):
        raise config.create_error(
            'exclude in [suggest] must be a list of globs, as in exclude = ["third_party"]'
        )
    return globs
