"""Parses and filters the options of gcc, clang and their linkers."""

import re
from collections.abc import Iterable, Iterator

Option = tuple[str, ...]  # a flag with its separate value, if it has one; or an input file

SEARCH_DIRECTORY_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
_SEARCH_PATH_FLAGS = (*SEARCH_DIRECTORY_FLAGS, "-include", "-imacros")
_FLAGS_WITH_VALUE = frozenset(
    (
        *_SEARCH_PATH_FLAGS,
        *("-o", "-x", "-D", "-U", "-MF", "-MT", "-MQ", "-MJ", "-L", "-l", "-T", "-u", "-z", "-e", "-B"),
        *("-Xclang", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-mllvm", "--param", "-target", "-arch"),
        *("-iprefix", "-iwithprefix", "-iwithprefixbefore", "-isysroot", "-imultilib", "-cxx-isystem"),
        *("-include-pch", "-ivfsoverlay", "--sysroot", "-specs", "--specs", "-resource-dir", "--config"),
        *("-aux-info", "-dumpbase", "-dumpbase-ext", "-dumpdir", "-wrapper", "-gcc-toolchain"),
        *("--serialize-diagnostics", "-serialize-diagnostics", "-fdebug-compilation-dir"),
    )
)

# These write an additional file or start another program, and have no effect on the code.
_SIDE_EFFECT = re.compile(
    r"-M|-Wp,-M|--?save-(temps|stats)|-ftime-trace|-fstack-usage|-fcallgraph-info|-fdump-|-fopt-info"
    r"|-fsave-optimization-record|-foptimization-record|--?serialize-diagnostics|-fproc-stat-report"
    r"|-aux-info|-dump(base|dir)|-fcrash-diagnostics|-gsplit-dwarf|-fdeps-|-fmodules-cache-path"
    r"|-fmodule-output|-gen-cdb-fragment-path|-fthin-link-bitcode|-ftest-coverage|-fprofile-note|-wrapper"
    r"|-fdiagnostics-(color|format|add-output|set-output)|-fcolor-diagnostics|-Winvalid-pch"
    r"|-(Wa,(.*,)?|Xassembler )(-a[a-z]*(=|,|$)|--MD)"
    r"|-Xclang -(dependency-(file|dot)|stats-file|header-include-file|opt-record-file|split-dwarf-output)"
)
_LINKER_OUTPUT = re.compile(
    r"--?(o|output|Map|dependency-file|out-implib|reproduce|why-extract|print-archive-stats|lto-obj-path"
    r"|thinlto-cache-dir|print-symbol-(order|counts)|opt-remarks-filename|time-trace-file)(?P<joined>=.*)?"
    r"|(?P<alone>--?(save-temps|time-trace|separate-debug-file|repro)(=.*)?|--print-(gc|icf)-sections=.*"
    r"|--?plugin-opt=(cache-dir|obj-path|dwo_dir|stats-file|save-temps|opt-remarks-filename).*)"
)
_PREPROCESSOR = re.compile(r"-[IDU]|-i(system|quote|dirafter|nclude|macros|vfsoverlay)|-x|-Wp,|-Xclang -incl")
_DEBUG = re.compile(r"-g(?!cc)|-fdebug-(prefix-map|compilation-dir|types-section)|-ffile-compilation-dir")
# Flags that both gcc and clang accept, and that affect the semantics of the source.
SEMANTIC_FLAG = re.compile(
    r"--?std=.*|-ansi|-pthread|-trigraphs|-O[0-3sgz]?|-f(no-)?(exceptions|rtti|(un)?signed-char|short-enums"
    r"|short-wchar|char8_t|ms-extensions|declspec|gnu89-inline|gnu-keywords|freestanding|builtin(-.*)?|blocks"
    r"|operator-names|access-control|sized-deallocation|aligned-new|fast-math|openmp|pic|PIC|pie|PIE)"
    r"|-f(template|constexpr|bracket)-depth=\d+|-fconstexpr-steps=\d+|-fpack-struct(=\d+)?"
    r"|-fvisibility(=\w+|-inlines-hidden)"
)
LEVEL_FLAG = re.compile(r"-O(\d*|s|z|g|fast)")
STRIP_FLAGS = frozenset(("-s", "-S", "--strip-all", "--strip-debug", "-strip-all", "-strip-debug"))


def group_options(words: Iterable[str]) -> Iterator[Option]:
    remaining = iter(words)
    for word in remaining:
        option: Option = (word, next(remaining, "")) if word in _FLAGS_WITH_VALUE else (word,)
        if word == "-Xclang" and re.fullmatch(r"-include(-pch)?|-.*-(file|dot|output)", option[1]):
            option += (next(remaining, ""), next(remaining, ""))
        yield option


def flatten_options(options: Iterable[Option]) -> list[str]:
    return [word for option in options for word in option]


def has_side_effect(option: Option) -> bool:
    return bool(_SIDE_EFFECT.match(" ".join(option)))


def remove_linker_outputs(words: Iterable[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    """Remove options that write files, such as -Map, from `words`: pairs of (argument, is for the linker)."""
    remaining = iter(words)
    for word, for_linker in remaining:
        output = _LINKER_OUTPUT.fullmatch(word) if for_linker else None
        if not output:
            yield word, for_linker
        elif not (output["joined"] or output["alone"]):
            next(remaining, None)


def remove_preprocessor_flags(options: Iterable[Option]) -> list[str]:
    """The flags for compiling preprocessed text. Warnings are disabled, as they were reported before."""
    return [*flatten_options(option for option in options if not _PREPROCESSOR.match(" ".join(option))), "-w"]


def remove_debug_flags(options: Iterable[Option]) -> tuple[Option, ...]:
    """`options` without debug flags, so that debug flags added later record the real paths of files."""
    return tuple(
        (option[0].replace("-ffile-prefix-map=", "-fmacro-prefix-map="), *option[1:])
        for option in options
        if not _DEBUG.match(option[0])
    )


def find_level(options: Iterable[Option]) -> str:
    levels = [option[0][1:] for option in options if LEVEL_FLAG.fullmatch(option[0])]
    return "O0" if not levels else "O1" if levels[-1] == "O" else levels[-1]


def uses_lto(options: Iterable[Option]) -> bool:
    choices = [option[0] for option in options if re.fullmatch(r"-f(no-)?lto(=.*)?", option[0])]
    return bool(choices) and choices[-1] != "-fno-lto"


def parse_search_path(option: Option) -> tuple[str, str]:
    """The flag and the path of a header search option; both are empty for any other `option`."""
    flag = next((flag for flag in _SEARCH_PATH_FLAGS if option[0].startswith(flag)), "")
    return flag, flag and (option[0].removeprefix(flag) or option[-1])
