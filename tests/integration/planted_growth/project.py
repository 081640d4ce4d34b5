"""The source files of a generated project."""

import random
from dataclasses import dataclass
from pathlib import PurePosixPath

from tests.integration.planted_growth.constructs import CONSTRUCTS, NOINLINE

SHARED_DECLARATIONS = (
    "extern const char *volatile text_sink; unsigned increment(unsigned); unsigned decrement(unsigned);"
)


@dataclass(frozen=True)
class Definition:
    kind: str  # a key of CONSTRUCTS
    element_count: int
    linkage: str  # static, external or anonymous namespace


@dataclass(frozen=True)
class Unit:
    path: PurePosixPath
    definitions: tuple[Definition, ...]
    has_debug_info: bool
    separator: str = "\n"  # precedes each definition

    @property
    def identifier(self):
        return "_".join(self.path.with_suffix("").parts)

    @property
    def entry_point(self):
        """The only user of the unit's definitions."""
        return f"run_{self.identifier}"

    @property
    def is_cxx(self):
        return self.path.suffix == ".cpp"

    def get_qualified_name(self, definition):
        """The demangled name. Only external names differ between units."""
        name = CONSTRUCTS[definition.kind].name
        if definition.linkage == "external":
            return f"{self.identifier}{'::' if self.is_cxx else '_'}{name}"
        return name if definition.linkage == "static" else f"(anonymous namespace)::{name}"

    def format_definition(self, definition):
        construct = CONSTRUCTS[definition.kind]
        name = construct.name if self.is_cxx else self.get_qualified_name(definition)
        # The seed excludes the element count, so a larger definition starts with the same elements.
        rng = random.Random(f"{self.path} {definition.kind}")
        source = construct.format_definition(name, definition.element_count, rng)
        if definition.linkage == "static":
            source = f"static {source}"
        elif definition.linkage == "external" and self.is_cxx and definition.kind.endswith("table"):
            source = f"extern {source}"  # in C++, a constant has internal linkage by default
        if definition.kind == "instantiations":
            source = f"template <unsigned N> {source}"
        if self.is_cxx and definition.linkage != "static":
            namespace = self.identifier if definition.linkage == "external" else ""
            source = f"namespace {namespace} {{ {source} }}"
        return source

    def format_source(self):
        uses = "".join(
            f"  {CONSTRUCTS[each.kind].format_use(self._get_source_name(each), each.element_count)}\n"
            for each in sorted(self.definitions, key=lambda each: each.kind)
        )
        entry_point = (
            f"{NOINLINE} unsigned {self.entry_point}(unsigned value) {{\n{uses}  return value ^ 1;\n}}\n"
        )
        return self.separator.join(
            [SHARED_DECLARATIONS, *map(self.format_definition, self.definitions), entry_point]
        )

    def find_line(self, fragment):
        source = self.format_source()
        return source.count("\n", 0, source.index(fragment)) + 1

    def _get_source_name(self, definition):
        return self.get_qualified_name(definition).removeprefix("(anonymous namespace)::")


@dataclass(frozen=True)
class MainUnit:
    """Calls each entry point with a value that the compiler cannot know, so LTO removes no definition."""

    path: PurePosixPath
    entry_points: tuple[str, ...]
    has_debug_info: bool

    def format_source(self):
        return "\n".join(
            [
                "const char *volatile text_sink;",
                "unsigned increment(unsigned value) { return value + 1; }",
                "unsigned decrement(unsigned value) { return value - 1; }",
                *(f"unsigned {name}(unsigned);" for name in self.entry_points),
                "int main(int argc, char **argv) {",
                "  unsigned value = argc;",
                *(f"  value = {name}(value);" for name in self.entry_points),
                "  return value;",
                "}\n",
            ]
        )
