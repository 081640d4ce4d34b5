"""The flags that may make a program smaller, each with its cost."""

import re
from dataclasses import dataclass

from sizetool.build.graph.build_graph import BuildGraph
from sizetool.errors import InputError
from sizetool.patch.delta import BuildDelta

_SECTION_FLAGS = ("-ffunction-sections", "-fdata-sections")
_SELECTABLE_GROUPS = ("level", "link")


@dataclass(frozen=True)
class FlagVariant:
    key: str  # its name in --only
    group: str
    cost: str  # its drawback
    level: str = ""
    driver_flags: tuple[str, ...] = ()  # for both compiling and linking
    linker_flags: tuple[str, ...] = ()
    enabling_flags: tuple[str, ...] = ()  # compile flags without which the linker flags do less

    @property
    def link_flags(self) -> tuple[str, ...]:
        if not self.linker_flags:
            return self.driver_flags
        return (*self.driver_flags, f"-Wl,{','.join(self.linker_flags)}")

    @property
    def flags(self) -> tuple[str, ...]:
        """As reports show them."""
        return (f"-{self.level}", *self.link_flags) if self.level else self.link_flags

    def create_delta(self, graph: BuildGraph) -> BuildDelta:
        """It repeats no enabling flag that `graph` has, so that cached objects stay valid."""
        missing_flags = (
            flag
            for flag in self.enabling_flags
            if any((flag,) not in step.options for step in graph.compile_steps)
        )
        driver_flags = (flag for flag in self.driver_flags if not flag.startswith("-fuse-ld="))
        return BuildDelta(
            level=self.level, compile_flags=(*driver_flags, *missing_flags), link_flags=self.link_flags
        )


_LTO_COST = "slower links, and every archive must hold the compiler's own bitcode"
AS_BUILT = FlagVariant("build", "build", "")
VARIANTS = (
    FlagVariant("O2", "level", "nothing: the usual level for speed", level="O2"),
    FlagVariant("Os", "level", "slower code everywhere, hot loops included", level="Os"),
    FlagVariant("Oz", "level", "slower still, and sometimes larger than -Os", level="Oz"),
    FlagVariant("thinlto", "lto", _LTO_COST, driver_flags=("-flto=thin",)),
    FlagVariant("lto", "lto", f"much {_LTO_COST}", driver_flags=("-flto",)),
    FlagVariant("pgo", "pgo", "a profile to keep fresh; code that it misses gets slower"),
    FlagVariant(
        "gc-sections",
        "link",
        "drops code that nothing refers to, unless it is exported or kept",
        linker_flags=("--gc-sections",),
        enabling_flags=_SECTION_FLAGS,
    ),
    FlagVariant(
        "icf-safe",
        "link",
        "backtraces and profiles may name a folded twin",
        linker_flags=("--icf=safe",),
        enabling_flags=_SECTION_FLAGS,
    ),
    FlagVariant(
        "icf-all",
        "link",
        "merges function addresses, so distinct functions may compare equal",
        linker_flags=("--icf=all",),
        enabling_flags=_SECTION_FLAGS,
    ),
    FlagVariant(
        "pack-relocs",
        "link",
        "runs only on glibc 2.36, musl 1.2.4, Android 11 or later",
        linker_flags=("-z", "pack-relative-relocs"),
    ),
    FlagVariant(
        "no-unwind",
        "unwind",
        "profilers and crash handlers lose backtraces; exceptions still work",
        driver_flags=("-fno-asynchronous-unwind-tables",),
    ),
)


def select_variants(only: str | None, *, has_profile: bool) -> list[FlagVariant]:
    """The variants that `only`, the value of --only, names by key or by group."""
    if only is None:
        return [variant for variant in VARIANTS if has_profile or variant.group != "pgo"]
    names = {word.lstrip("-").lower() for word in re.split(r"[,\s]+", only)} - {""}
    known_names = [AS_BUILT.key, *(variant.key for variant in VARIANTS), *_SELECTABLE_GROUPS]
    if unknown_names := names - {name.lower() for name in known_names}:
        raise InputError(f"--only has no row {min(unknown_names)!r}; use some of {', '.join(known_names)}")
    groups = names.intersection(_SELECTABLE_GROUPS)
    return [variant for variant in VARIANTS if variant.key.lower() in names or variant.group in groups]
