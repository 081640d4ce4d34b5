"""Generates a project from a seed: one header, one or two sources, and the build that `suggest` measures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from tests.integration.differential.constructs import FAMILIES
from tests.integration.differential.templates import Construct, expand_template

CXX_STANDARDS = (0, 11, 14, 17, 20, 0)  # indexed by seed, so that a batch can share one; 0 is C
COMPILERS = {"gcc": {"c": "gcc", "cpp": "g++"}, "clang": {"c": "clang-19", "cpp": "clang++-19"}}
HEADER_NAME = "library.h"
EXECUTED_CALLER_COUNT = 2

PROJECT_MACROS = (
    "",
    "",
    "#define @NOINLINE __attribute__((noinline))",
    "#ifdef __GNUC__\n#define @NOINLINE __attribute__((noinline))\n#else\n#define @NOINLINE\n#endif",
    "#ifdef NDEBUG\n#define @NOINLINE __attribute__((noinline))\n#endif",
    "#define noinline __attribute__((__noinline__))",
    "#define noinline __attribute__((__noinline__))\n#define cold __attribute__((__cold__))",
    "#define inline __inline__ __attribute__((__unused__))",
)
HEADER = """
    #ifndef @LIBRARY_H
    #define @LIBRARY_H
    #include <setjmp.h>
    #ifdef __cplusplus
    #include <initializer_list>
    #endif

    $project_macros
    #define @UNLIKELY(condition) __builtin_expect(!!(condition), 0)
    #define @ALWAYS_INLINE inline __attribute__((always_inline))

    $c_declarations
    $cxx_declarations
    #endif
"""
EXTERN_C_BLOCK = '#ifdef __cplusplus\nextern "C" {{\n#endif\n\n{}\n\n#ifdef __cplusplus\n}}\n#endif'
RUNTIME_DECLARATIONS = """
    __attribute__((__nothrow__)) void @trace(const char *label, long number);
    __attribute__((__noreturn__)) void @fail(int key);
"""
RUNTIME = r"""
    $extern_c int printf(const char *format, ...);
    static jmp_buf @recovery_point;
    $opaque __attribute__((__nothrow__))
    void @trace(const char *label, long number) { printf("%s %ld\n", label, number); }
    $opaque void @fail(int key) {
      @trace("fail", key);
      longjmp(@recovery_point, 1);
    }
"""
# Instrumenting the driver would cost compile time and detect nothing, since no patch edits it.
DRIVER = """
    $opaque __attribute__((no_sanitize("address", "undefined")))
    static void @run_caller(const char *name, long (*caller)(int)) {
      static const int keys[] = {-7, 3, -2, 0, -1, 41};
      static int index;
      for (index = 0; index < 6; index++) {
        if (setjmp(@recovery_point))
          continue;
        $invocation
      }
    }

    int main(void) {
      $calls
      return 0;
    }
"""
INVOCATIONS = {
    "c": "@trace(name, caller(keys[index]));",
    "cpp": """
        try {
          @trace(name, caller(keys[index]));
        } catch (long code) {
          @trace("caught", code);
        } catch (...) {
          @trace("caught object", 0);
        }
    """,
}
# The other callers only make an edit save bytes. The matrix defines this macro as `static inline`, so that
# it checks them for warnings but generates no code for them.
SOURCE_PROLOGUE = f'#include "{HEADER_NAME}"\n#ifndef UNCALLED\n#define UNCALLED\n#endif'


@dataclass(frozen=True)
class GeneratedSource:
    name: str
    target: str  # the executable that it is linked into
    standard: str

    @property
    def language(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class GeneratedProgram:
    seed: int
    files: Mapping[str, str]
    sources: tuple[GeneratedSource, ...]
    construct_names: tuple[str, ...]
    everything: bool  # the argument of `suggest`

    @property
    def targets(self) -> list[str]:
        return sorted({source.target for source in self.sources})


@dataclass(frozen=True)
class _ConstructInstance:
    """A construct with its parameters chosen."""

    construct: Construct
    parameters: Mapping[str, str]
    suffix: str
    random: Random

    def expand_template(self, template: str, **parameters: str) -> str:
        return expand_template(template, {**self.parameters, **parameters}, self.suffix, self.random)


def generate_program(seed: int) -> GeneratedProgram:
    return _ProgramGenerator(seed).generate_program()


def format_compile_command(compiler: str, source: GeneratedSource) -> list[str]:
    return [COMPILERS[compiler][source.language], f"-std={source.standard}", "-pipe", "-Wall", "-Wextra"]


def format_link_command(compiler: str, sources: Sequence[GeneratedSource]) -> list[str]:
    language = "cpp" if any(source.language == "cpp" for source in sources) else "c"
    return [COMPILERS[compiler][language], "-fuse-ld=gold"]


class _ProgramGenerator:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._random = Random(seed)
        self._suffix = f"s{seed}"
        self._cxx_standard = CXX_STANDARDS[seed % len(CXX_STANDARDS)]
        self._sources = self._choose_sources()
        self._has_c_source = any(source.language == "c" for source in self._sources)
        self._instances = self._choose_instances()

    def generate_program(self) -> GeneratedProgram:
        files = {HEADER_NAME: self._render_header(), "build.ninja": self._render_ninja_file()}
        files |= {source.name: self._render_source(source) for source in self._sources}
        names = tuple(instance.construct.name for instance in self._instances)
        # `everything` is needed to remove always_inline, but elsewhere makes noinline win over outlining.
        has_always_inline = any("$always_inline" in each.parameters["header"] for each in self._instances)
        everything = self._random.random() < (0.5 if has_always_inline else 0.15)
        return GeneratedProgram(self._seed, files, self._sources, names, everything)

    def _choose_sources(self) -> tuple[GeneratedSource, ...]:
        """`client` is linked with `main`. `tool` calls into the header, and `idle` only includes it."""
        optional_sources = [
            GeneratedSource("client.c", "app", "c11"),
            GeneratedSource("idle.c", "idle", "c11"),
        ]
        if self._cxx_standard:
            main = GeneratedSource("main.cpp", "app", f"c++{self._cxx_standard}")
            optional_sources += [
                GeneratedSource("tool.c", "tool", "c11"),
                GeneratedSource("tool.cpp", "tool_cxx20", "c++20"),
            ]
        else:
            main = GeneratedSource("main.c", "app", "c11")
            optional_sources += [GeneratedSource("tool.cpp", "tool_cxx20", "c++20")]
        return (main, self._random.choice(optional_sources)) if self._random.random() < 0.4 else (main,)

    def _choose_instances(self) -> list[_ConstructInstance]:
        random = self._random
        families = [
            constructs
            for family in FAMILIES
            if (
                constructs := [
                    each for each in family.constructs if each.min_cxx_standard <= self._cxx_standard
                ]
            )
        ]
        instances = []
        for index, constructs in enumerate(random.sample(families, random.choice((3, 3, 4, 5)))):
            is_hazardous = random.random() < 0.65
            construct = random.choice([each for each in constructs if each.is_hazardous == is_hazardous])
            parameters = {**self._choose_parameters(construct), **construct.slots}
            instances.append(_ConstructInstance(construct, parameters, f"{self._suffix}_{index}", random))
        return instances

    def _choose_parameters(self, construct: Construct) -> dict[str, str]:
        """The parameters that every construct can use."""
        random = self._random
        is_cxx_only = bool(construct.min_cxx_standard) or not self._has_c_source
        conditions = ["if (__builtin_expect(key < 0, 0))", f"if (UNLIKELY_{self._suffix}(key < 0))"]
        if is_cxx_only and self._cxx_standard >= 20:
            conditions.append("if (key < 0) [[unlikely]]")
        labels = random.sample(("code", "offset", "state", "length"), random.randint(2, 3))
        return self._get_project_parameters() | {
            "scalar": random.choice(("int", "long", "short", "double")),
            "inline": random.choice(("inline", "static inline")) if is_cxx_only else "static inline",
            "always_inline": random.choice(
                ("static inline __attribute__((always_inline))", f"static ALWAYS_INLINE_{self._suffix}")
            ),
            # Too long for either compiler to inline at -O2, so that removing always_inline saves bytes.
            "long_report": "\n".join(['$trace("key", key);', *['$trace("step", $number);'] * 25]),
            "if_cold": random.choice(conditions),
            "if_configuration": random.choice(
                ("#ifdef NDEBUG", "#ifndef NDEBUG") * 3 + ("#ifdef __clang__",)
            ),
            "report": "\n".join(
                f'$trace("{label}", key {random.choice("+-*^")} $number);' for label in labels
            ),
        }

    def _get_project_parameters(self) -> dict[str, str]:
        return {
            "trace": f"trace_{self._suffix}",
            "fail": f"fail_{self._suffix}",
            "opaque": "__attribute__((__noinline__))",
        }

    def _expand_template(self, template: str, **parameters: str) -> str:
        return expand_template(
            template, self._get_project_parameters() | parameters, self._suffix, self._random
        )

    def _render_header(self) -> str:
        c_parts, cxx_parts = [self._expand_template(RUNTIME_DECLARATIONS)], []
        for instance in self._instances:
            parts = cxx_parts if instance.construct.min_cxx_standard else c_parts
            parts.append(f"/* {instance.construct.name} */\n{instance.expand_template('$header')}")
        c_declarations, cxx_declarations = "\n\n".join(c_parts), "\n\n".join(cxx_parts)
        if len({source.language for source in self._sources}) > 1:
            c_declarations = EXTERN_C_BLOCK.format(c_declarations)
            cxx_declarations = f"#ifdef __cplusplus\n{cxx_declarations}\n#endif"
        header = self._expand_template(
            HEADER,
            project_macros=self._random.choice(PROJECT_MACROS),
            c_declarations=c_declarations,
            cxx_declarations=cxx_declarations,
        )
        return header + "\n"

    def _render_source(self, source: GeneratedSource) -> str:
        role = source.name.partition(".")[0]
        if role == "idle":
            return f'#include "{HEADER_NAME}"\n\nint main(void) {{ return 0; }}\n'
        extern_c = 'extern "C"' if source.language == "cpp" else "extern"
        has_client = role == "main" and any(each.name == "client.c" for each in self._sources)
        parts, calls = [SOURCE_PROLOGUE], []
        if role != "client":
            parts.append(self._expand_template(RUNTIME, extern_c=extern_c))
        for instance in self._instances:
            is_valid_c = not instance.construct.min_cxx_standard
            if source.language == "c" and not is_valid_c:
                continue
            if role != "client":
                parts.append(instance.expand_template("$definitions", extern_c=extern_c))
            executed_names = []
            for index in range(self._random.randint(6, 8) if role == "main" else 1):
                name = f"{role}_{index}_{instance.suffix}"
                is_executed = index < EXECUTED_CALLER_COUNT - (has_client and is_valid_c) or index == 0
                signature = f"{'' if is_executed else 'UNCALLED '}$caller_attributes long {name}(int key)"
                parts.append(instance.expand_template(f"{signature} {{\n  $caller\n}}").lstrip())
                if is_executed:
                    executed_names.append(name)
            if has_client and is_valid_c:
                executed_names.append(f"client_0_{instance.suffix}")
                parts.append(f"{extern_c} long {executed_names[-1]}(int key);")
            calls += [f'@run_caller("{instance.construct.name}", {name});' for name in executed_names]
        if role != "client":
            calls = calls or ["(void)@run_caller;"]
            parts.append(
                self._expand_template(DRIVER, invocation=INVOCATIONS[source.language], calls="\n".join(calls))
            )
        return "\n\n".join(filter(None, parts)) + "\n"

    def _render_ninja_file(self) -> str:
        compiler = self._random.choice(list(COMPILERS))
        flags = ["-O2", *(flag for flag in ("-DNDEBUG", "-Werror") if self._random.random() < 0.5)]
        lines = [
            "rule compile\n  command = $driver -c $in -o $out",
            "rule link\n  command = $driver $in -o $out",
        ]
        for source in self._sources:
            driver = " ".join([*format_compile_command(compiler, source), *flags])
            lines.append(f"build {source.name}.o: compile {source.name} | {HEADER_NAME}\n  driver = {driver}")
        for target in dict.fromkeys(source.target for source in self._sources):
            sources = [source for source in self._sources if source.target == target]
            objects = " ".join(f"{source.name}.o" for source in sources)
            # `suggest` links once for each trial, and gcc's driver starts much faster than clang's.
            driver = " ".join(format_link_command("gcc", sources))
            lines.append(f"build {target}: link {objects}\n  driver = {driver}")
        return "\n".join(lines) + "\n"
