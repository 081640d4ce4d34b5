"""Parses budgets from `sizetool.toml` and the command line."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Any

from sizetool.analysis.comparison.diff import parse_quantity
from sizetool.config import Config
from sizetool.errors import InputError
from sizetool.support.byte_sizes import parse_bytes

SCOPES = ("section", "path", "template", "component")
_CHECK_KEYS = ("max-growth", "noise")
_BUDGET_KEYS = ("name", "binary", *SCOPES, "quantity", "max", *_CHECK_KEYS)
# Repeated wildcards match the same paths, and multiply the matching time.
_REDUNDANT_WILDCARDS = re.compile(r"(\*\*/){2,}|(\*\*)\*+")
_PERCENT = re.compile(r"(\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})\s*%")


@dataclass(frozen=True)
class GrowthLimit:
    """Bytes, or a percentage of the old size."""

    bytes: int = 0
    percent: Fraction | None = None

    def to_bytes(self, old_size: int) -> int:
        return self.bytes if self.percent is None else int(old_size * self.percent / 100)


@dataclass(frozen=True)
class SizeBudget:
    name: str
    binary: str | None = None  # a glob; None for each binary
    scope: str | None = None  # one of `SCOPES`; None for the whole binary
    patterns: tuple[str, ...] = ()
    quantity: str | None = "size"  # None for all the bytes of a section, loaded or not
    max: int | None = None
    max_growth: tuple[GrowthLimit, ...] = ()  # all apply
    noise: int = 0  # growth up to this passes `max_growth`

    @property
    def is_total_size(self) -> bool:
        """Whether it limits the `size` of the whole binary."""
        return self.scope is None and self.quantity == "size"

    def matches_binary(self, binary: str) -> bool:
        return self.binary in (None, binary) or fnmatchcase(binary, self.binary or "")

    def compute_allowed_growth(self, old_size: int) -> int | None:
        return (
            max(self.noise, min(limit.to_bytes(old_size) for limit in self.max_growth))
            if self.max_growth
            else None
        )


def parse_growth_limit(text: str) -> GrowthLimit:
    """Parse `text` such as `4096`, `4KiB`, `+4 kB` or `1.5%`."""
    stripped = text.strip().removeprefix("+")
    if match := _PERCENT.fullmatch(stripped):
        return GrowthLimit(percent=Fraction(match[1]))
    try:
        return GrowthLimit(parse_bytes(stripped))
    except InputError:
        raise InputError(f"{text!r} is not a limit; write it like 4096, 4KiB, 4 kB or 1.5%") from None


def read_budgets(
    config: Config, max_growth: str | int | None = None, noise: str | int | None = None
) -> list[SizeBudget]:
    """`max_growth` and `noise` override the keys of `[check]`."""
    check_table = _BudgetTable(config, config.sections.get("check", {}), "[check]", _CHECK_KEYS)
    noise_floor, growth_limits = check_table.parse_size("noise") or 0, check_table.parse_growth_limits()
    noise_floor = noise_floor if noise is None else parse_bytes(str(noise))
    growth_limits = growth_limits if max_growth is None else (parse_growth_limit(str(max_growth)),)
    budget_values = config.sections.get("budget", [])
    tables = [
        _BudgetTable(config, table, f"budget {number}", _BUDGET_KEYS)
        for number, table in enumerate(
            budget_values if isinstance(budget_values, list) else [budget_values], 1
        )
    ]
    total_budgets = [SizeBudget("size", max_growth=growth_limits, noise=noise_floor)] if growth_limits else []
    return total_budgets + [table.parse_budget(noise_floor) for table in tables]


def find_max_size(budgets: list[SizeBudget], binary: str) -> int | None:
    """The smallest `max` among the `budgets` that limit the total size of `binary`."""
    total_budgets = (budget for budget in budgets if budget.matches_binary(binary) and budget.is_total_size)
    return min((budget.max for budget in total_budgets if budget.max is not None), default=None)


class _BudgetTable:
    def __init__(self, config: Config, value: object, table_name: str, allowed_keys: tuple[str, ...]) -> None:
        self._config, self._table_name = config, table_name
        raw_values = config.validate_table(value, table_name)
        self._values: Mapping[str, Any] = {key.replace("_", "-"): each for key, each in raw_values.items()}
        config.validate_table(self._values, table_name, allowed_keys)
        if len(self._values) < len(raw_values):
            raise self._make_error("has both max-growth and max_growth; keep one")

    def parse_budget(self, default_noise: int) -> SizeBudget:
        scopes = [scope for scope in SCOPES if scope in self._values]
        if len(scopes) > 1:
            raise self._make_error(f"has both {scopes[0]} and {scopes[1]}; write a [[budget]] for each")
        scope = scopes[0] if scopes else None
        patterns = self._read_patterns(scope) if scope else ()
        binary, quantity_text, noise = (
            self._read_string("binary"),
            self._read_string("quantity"),
            self.parse_size("noise"),
        )
        try:
            quantity = (
                parse_quantity(quantity_text) if quantity_text else None if scope == "section" else "size"
            )
        except InputError as error:
            raise self._make_error(f"has an {error}") from None
        label = " ".join(
            filter(None, (quantity_text, quantity_text and scope and "of", scope, ", ".join(patterns)))
        )
        name = self._read_string("name") or label or "size"
        limits = self.parse_size("max"), self.parse_growth_limits()
        if limits == (None, ()):
            raise self._make_error("sets no limit; give it max or max-growth")
        return SizeBudget(
            name, binary, scope, patterns, quantity, *limits, default_noise if noise is None else noise
        )

    def parse_size(self, key: str) -> int | None:
        try:
            return parse_bytes(self._validate_size_value(self._values[key])) if key in self._values else None
        except InputError as error:
            raise self._make_error(f"has an invalid {key}: {error}") from None

    def parse_growth_limits(self) -> tuple[GrowthLimit, ...]:
        values = self._values.get("max-growth", [])
        try:
            return tuple(parse_growth_limit(self._validate_size_value(each)) for each in _as_list(values))
        except InputError as error:
            raise self._make_error(f"has an invalid max-growth: {error}") from None

    @staticmethod
    def _validate_size_value(value: object) -> str:
        if isinstance(value, float):  # 1.5 may mean bytes, a percentage or a factor
            raise InputError(f'{value} has no unit; write it like "{value}%" or "{value}KiB"')
        if not isinstance(value, str | int) or (isinstance(value, int) and value.bit_length() > 64):
            raise InputError('it is not a size; write it like 4096 or "4KiB"')
        return str(value)

    def _read_string(self, key: str) -> str | None:
        value = self._values.get(key)
        if value is not None and not (isinstance(value, str) and value):
            raise self._make_error(f"needs a quoted string for {key}")
        return value

    def _read_patterns(self, key: str) -> tuple[str, ...]:
        values = _as_list(self._values[key])
        if not values or not all(isinstance(each, str) and each for each in values):
            raise self._make_error(f"needs a pattern in quotes, or a list of them, for {key}")
        return tuple(_REDUNDANT_WILDCARDS.sub(r"\1\2", each) for each in values)

    def _make_error(self, problem: str) -> InputError:
        return self._config.create_error(f"{self._table_name} {problem}")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
