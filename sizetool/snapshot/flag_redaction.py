"""Reduces compiler arguments to flags that are safe to publish.

Only allow-listed values are kept. Any other value is replaced by a digest, and unknown arguments are dropped.
Each flag of the result is one word. docs/reference/formats.md states what the digest protects.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
lazy import hashlib

type PrefixMap = Sequence[tuple[str, str]]

REDACTED = "<redacted>"
# Anyone can test guesses against a digest, so it is short enough that 1 in 256 wrong guesses matches too.
_DIGEST_SIZE = 1  # bytes
_REDACTED_FLAG = re.compile(r"(-[\w.+=-]+)=<redacted(?::[0-9a-f]{2})?>")
_PLAIN_FLAG = re.compile(
    r"-O(?:\d|[sgz]|fast)?|-[fmg][a-z0-9+._-]*|-f(?:no-)?PI[CE]|-p(?:g|thread)|-ansi|--coverage|-[DU]\w+",
    re.ASCII,
)
_ALLOWED_VALUE_FLAG = re.compile(
    r"(?:-std|-stdlib|--target|-gz"
    r"|-m(?:arch|cpu|tune|fpu|fpmath|float-abi|abi|mcu|cmodel|code-model|branch-protection|tls-dialect|tp"
    r"|isa-spec|fp16-format|indirect-branch|function-return|prefer-vector-width|asm|n-flash)"
    r"|-f(?:no-)?(?:visibility|lto|lto-partition|use-ld|sanitize(?:-recover|-trap|-coverage)?|cf-protection"
    r"|fp-contract|fp-model|excess-precision|tls-model|trivial-auto-var-init|zero-call-used-regs|stack-check"
    r"|exec-charset|input-charset|reorder-blocks-algorithm|vect-cost-model|profile-update|openmp))"
    r"=[\w.,+-]+"
    r"|(?:-f(?:align-[a-z]+|inline-limit|pack-struct|abi-version|template-depth|strict-flex-arrays"
    r"|patchable-function-entry)|-m(?:regparm|small-data-limit|[a-z-]*stack-(?:boundary|alignment))"
    r"|--param=[a-z0-9-]+|-mllvm=--?[a-z-]*threshold)=-?[\d:,]+"
    r"|-mllvm=--?[a-z0-9-]+(?:=(?:true|false|always|never))?"
    r"|-D\w+=[01]",
    re.ASCII,
)
_NAMED_VALUE_FLAG = re.compile(
    r"(-D\w*|(?:-mllvm=-|--param=|-[fm])[a-z0-9+._-]+(?==))=?(.*)", re.DOTALL | re.ASCII
)
_DROPPED_FLAG = re.compile(r"-f(?:random-seed|\w+-prefix-map|\w+-compilation-dir)|-main-file-name")
_PLUGIN_ARGUMENT = re.compile(r"-f?plugin-arg-")
_INCLUDE_OPTIONS = (
    "-I",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-include",
    "-imacros",
    "-isysroot",
    "--sysroot=",
)
# The joined spelling of each option whose value can be the next argument.
_JOINED_OPTIONS = {
    **{option: option for option in ("-D", "-U", *_INCLUDE_OPTIONS)},
    **{
        option: f"{option}="
        for option in ("--param", "-mllvm", "--sysroot", "--define-macro", "--undefine-macro")
    },
    "-target": "--target=",
    "-Xlinker": "-Wl,",
    "-Xassembler": "-Wa,",
}
_LONG_MACRO_OPTIONS = {"--define-macro": "-D", "--undefine-macro": "-U"}
# Macros that identify a build. They differ in every build, so a change of their values is not reported.
_BUILD_IDENTITY_MACRO = re.compile(
    r"(?:-D|_)(?:COMMIT|GIT|SHA1?|REV|REVISION|VERSION|BRANCH|DATE|TIMESTAMP"
    r"|(?:BUILD|COMPILE)_?(?:ID|NUM|NUMBER|HASH|TIME|DATE|HOST|USER))(?:_|$)",
    re.IGNORECASE,
)
_PATH_IN_VALUE = re.compile(r"""(?:^|[\s"'=,;]|-[IL])(?:\.{0,2}/|[A-Za-z]:[\\/])""")
_SYMBOL_DEFINITION = re.compile(r"-defsym[,=](?:-W[al],)?([^,]*)")


def redact_flags(arguments: Iterable[str], prefix_map: PrefixMap = ()) -> list[str]:
    """Return the publishable form of `arguments`. An include path is kept only if `prefix_map` covers it."""
    flags = (_redact_flag(flag, prefix_map) for flag in _join_values(_unwrap_arguments(arguments)))
    return [flag for flag in flags if flag]


def get_redacted_name(flag: str) -> str | None:
    """The part of `flag` before its redacted value; None if `flag` has no redacted value."""
    return match[1] if (match := _REDACTED_FLAG.fullmatch(flag)) else None


def is_public_flag(flag: str) -> bool:
    """Whether a report shows `flag`, a result of `redact_flags`. NDEBUG is the only macro that it shows."""
    return flag[2:] == "NDEBUG" if flag.startswith(("-D", "-U")) else not get_redacted_name(flag)


def map_path(path: str, prefix_map: PrefixMap) -> str | None:
    """Apply the last matching entry of `prefix_map` to `path`. Return None if no entry matches."""
    path = posixpath.normpath(path)
    for old_prefix, new_prefix in reversed(prefix_map):
        old_prefix = posixpath.normpath(old_prefix).rstrip("/")
        if f"{path}/".startswith(f"{old_prefix}/"):
            return posixpath.normpath(posixpath.join(new_prefix, path[len(old_prefix) + 1 :]))
    return None


def _unwrap_arguments(arguments: Iterable[str]) -> Iterator[str]:
    """Yield the arguments that are forwarded to the preprocessor or to clang's front end as ordinary ones."""
    for argument in arguments:
        if argument.startswith("-Wp,"):
            yield from argument.split(",")[1:]
        elif argument not in ("-Xclang", "-Xpreprocessor"):
            yield argument.removeprefix("-Xclang=")


def _join_values(arguments: Iterator[str]) -> Iterator[str]:
    """Join each option to its value, so that a value is never read as a flag."""
    for argument in arguments:
        if argument in _JOINED_OPTIONS:
            argument = _JOINED_OPTIONS[argument] + next(arguments, "")
        elif argument.startswith(("-X", "-plugin-arg-")) and "=" not in argument:
            argument += f"={next(arguments, '')}"
        if argument in ("-Wl,--defsym", "-Wa,--defsym"):
            argument += f",{next((each for each in arguments if each not in _JOINED_OPTIONS), '')}"
        option, _, value = argument.partition("=")
        yield _LONG_MACRO_OPTIONS[option] + value if option in _LONG_MACRO_OPTIONS else argument


def _redact_flag(flag: str, prefix_map: PrefixMap) -> str | None:
    if _DROPPED_FLAG.match(flag):
        return None
    if _PLUGIN_ARGUMENT.match(flag):
        return _replace_value("-fplugin-arg", flag, has_digest="/" not in flag)
    if _PLAIN_FLAG.fullmatch(flag) or _ALLOWED_VALUE_FLAG.fullmatch(flag) or get_redacted_name(flag):
        return flag
    if match := _NAMED_VALUE_FLAG.fullmatch(flag):
        name, value = match.groups()
        return _replace_value(name, value, has_digest=_is_comparable_value(name, value))
    if flag.startswith(("-Wl,", "-Wa,")) and (definitions := _SYMBOL_DEFINITION.findall(flag)):
        return _replace_value("--defsym", ",".join(definitions), has_digest=True)
    for option in _INCLUDE_OPTIONS if prefix_map else ():
        if flag.startswith(option) and (path := map_path(flag.removeprefix(option), prefix_map)):
            return option + path
    return None


def _is_comparable_value(name: str, value: str) -> bool:
    """False for paths and build identifiers, which differ between builds that have the same configuration."""
    if not name.startswith("-D"):
        return "/" not in value
    is_small_number = value.isdecimal() and len(value) <= 3
    return is_small_number or not (_BUILD_IDENTITY_MACRO.search(name) or _PATH_IN_VALUE.search(value))


def _replace_value(name: str, value: str, has_digest: bool) -> str:
    if not has_digest:
        return f"{name}={REDACTED}"
    digest = hashlib.blake2s(f"{name}={value}".encode(errors="replace"), digest_size=_DIGEST_SIZE)
    return f"{name}=<redacted:{digest.hexdigest()}>"
