"""A unit's unoptimised LLVM IR, as text in which to change attributes and from which to extract slices.

Text needs no tool but the user's clang, and the few forms parsed here are the same from clang 14 to 22.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from sizetool.build.discovery.commands import resolve_path
from sizetool.patch.delta import AttributeChange

ENCODING = "latin-1"  # maps bytes to characters one to one
_NAME = r'(?:"[^"\n]*"|[-\w$.]+)'
_ENTITY = re.compile(rf"\n(?:(define|declare) [^@\n]*@({_NAME})|@({_NAME}) = )")
_REFERENCE = re.compile(rf"@({_NAME})(\(?)")
_STRING = re.compile(r' c"[^"]*"')
_LINKAGE = re.compile(r" (private|internal|linkonce_odr|linkonce|available_externally|weak_odr|weak) ")
_SUBPROGRAM = re.compile(
    r'\n!(\d+) = distinct !DISubprogram\((?:name: "([^"]*)")?.*?file: !(\d+), line: (\d+)(.*)'
)
_FILE = re.compile(r'\n!(\d+) = !DIFile\(filename: "([^"]*)", directory: "([^"]*)"')
_DEBUG_ATTACHMENT = re.compile(r" !dbg !\d+")
_RESULT_TYPE = re.compile(
    r'(?:%"[^"]*"|%[\w.]+|<?\{.*\}>?|<.*>|\[.*\]|\b(?:void|i\d+|\w*(?:half|float|double|fp\d+))\b)'
    r"\**(?: \(.*\)\*+)* $"
)
# The last attribute group on a `define` line is the function's; the rest is invalid in a declaration.
_ATTRIBUTE_GROUP = re.compile(r" #(\d+)(?!.* #\d)(.*) \{$")


@dataclass(frozen=True, slots=True)
class GlobalValue:
    """A function, variable or alias. A declaration has no references, and `is_defined` is false."""

    start: int
    end: int
    is_function: bool
    is_defined: bool
    linkage: str
    is_internal_variable: bool  # the optimiser transforms such a variable based on all its uses
    calls: frozenset[str]  # for an alias, its aliasee
    references: frozenset[str]  # addresses taken

    def format_symbol(self, name: str) -> str:
        """The assembly symbol for the IR name `name`."""
        bare = name[1:-1].removeprefix("\\01") if name.startswith('"') else name
        return f".L{bare}" if self.linkage == "private" else bare

    @property
    def is_local(self) -> bool:
        return self.linkage in ("internal", "private")

    @property
    def is_discardable(self) -> bool:
        return self.is_local or self.linkage in ("linkonce_odr", "linkonce", "available_externally")


@dataclass(frozen=True)
class SourceOrigin:
    """Identifies a source definition, and so is equal for all its instantiations."""

    path: str
    line: int
    base_name: str


class IrModule:
    def __init__(self, data: bytes, directory: str) -> None:
        self._text = text = _rename_numbered_globals(data.decode(ENCODING))
        self._directory = directory
        self.entities: dict[str, GlobalValue] = dict(_parse_entities(text))
        self._header_end = first = min((entity.start for entity in self.entities.values()), default=len(text))
        self._header = re.sub(r"\n\$.*", "", text[:first])
        self._comdats = dict(re.findall(rf"\n\$({_NAME}) = comdat (\w+)", text[:first]))
        self._trailer_start = max((entity.end for entity in self.entities.values()), default=len(text)) - 1
        self._attribute_groups = dict(
            re.findall(r"\nattributes #(\d+) = \{(.*)\}", text[self._trailer_start :])
        )
        self.callers: dict[str, list[str]] = defaultdict(list)
        self.users: dict[str, list[str]] = defaultdict(list)
        for name, entity in self.entities.items():
            for callee in entity.calls:
                self.callers[callee].append(name)
            for used in entity.references:
                self.users[used].append(name)

    @cached_property
    def origins(self) -> Mapping[str, SourceOrigin]:
        trailer = self._text[self._trailer_start :]
        files = {
            number: resolve_path(
                resolve_path(self._directory, _unescape_string(directory)), _unescape_string(name)
            )
            for number, name, directory in _FILE.findall(trailer)
        }
        subprograms = {number: rest for number, *rest in _SUBPROGRAM.findall(trailer)}
        origins = {}
        for name, entity in self.entities.items():
            attachment = entity.is_function and _DEBUG_ATTACHMENT.search(self._get_first_line(entity))
            if attachment and (subprogram := subprograms.get(attachment[0][7:])):
                source_name, file, line, rest = subprogram
                # Implicit constructors share the line and name of their class, but are changed separately.
                is_implicit = "DIFlagArtificial" in rest and not source_name.startswith("~")
                base_name = (
                    re.sub(r"C[12]E", "CE", name) if is_implicit else _strip_template_arguments(source_name)
                )
                origins[name] = SourceOrigin(files.get(file, ""), int(line), base_name)
        return origins

    def get_instantiations(self, origin: SourceOrigin) -> list[str]:
        return self._functions_by_origin.get(origin, [])

    @cached_property
    def _functions_by_origin(self) -> Mapping[SourceOrigin, list[str]]:
        functions = defaultdict(list)
        for name, origin in self.origins.items():
            functions[origin].append(name)
        return functions

    def _get_first_line(self, entity: GlobalValue) -> str:
        return self._text[entity.start : self._text.index("\n", entity.start)]

    def compute_size_fraction(self, names: Iterable[str]) -> float:
        """The text size of `names`, as a fraction of that of all functions and variables."""
        size = sum(self.entities[name].end - self.entities[name].start for name in names)
        return size / max(self._trailer_start - self._header_end, 1)

    def build_summary_declarations(self) -> dict[str, str]:
        """For an optimised module: declarations with the inferred attributes of each definition.

        An exported function keeps its signature, and its callers depend only on its attributes. An internal
        variable whose address is significant was not transformed, and is equivalent to an external one.
        """
        declarations = {}
        for name, entity in self.entities.items():
            line = self._get_first_line(entity)
            if entity.is_function and entity.is_defined and entity.linkage == "external":
                if _has_body_dependent_calls(line, self._text[entity.start + len(line) : entity.end]):
                    continue
                declaration, _, group = _convert_to_declaration(line).rpartition(" #")
                declarations[name] = declaration + self._attribute_groups.get(group, "")
            elif entity.is_internal_variable and line.startswith(f"@{name} = internal global "):
                value_type = _parse_leading_type(line.partition(" = internal global ")[2])
                alignment = re.search(r", align \d+", _STRING.sub("", line))
                declarations[name] = (
                    f"@{name} = external dso_local global {value_type}{alignment[0] if alignment else ''}"
                )
        return declarations

    def render_without_debug_info(self, attribute_changes: Mapping[str, AttributeChange]) -> bytes:
        return self.render_slice(
            {name for name, entity in self.entities.items() if entity.is_defined},
            (),
            (),
            attribute_changes,
            {},
        )

    def render_with_debug_info(self, attribute_changes: Mapping[str, AttributeChange]) -> bytes:
        """The whole module, with its debug info."""
        pieces, position = [], 0
        for name in sorted(attribute_changes, key=lambda name: self.entities[name].start):
            entity = self.entities[name]
            line = self._get_first_line(entity)
            pieces += [
                self._text[position : entity.start],
                self._apply_attribute_change(line, attribute_changes[name]),
            ]
            position = entity.start + len(line)
        return "".join([*pieces, self._text[position:]]).encode(ENCODING)

    def _apply_attribute_change(self, line: str, change: AttributeChange) -> str:
        def expand_group(group: re.Match[str]) -> str:
            attributes = self._attribute_groups[group[1]]
            if all(f" {name} " in attributes for name in change.removed):
                for name in change.removed:
                    attributes = attributes.replace(f" {name} ", " ")
                attributes += "".join(f"{name} " for name in change.added)
            return f"{attributes}{group[2]} {{"

        return _ATTRIBUTE_GROUP.sub(expand_group, line)

    def render_slice(
        self,
        bodies: Collection[str],
        inline_only: Collection[str],
        retained: Collection[str],
        attribute_changes: Mapping[str, AttributeChange],
        summary_declarations: Mapping[str, str],
    ) -> bytes:
        """A module without debug info that defines `bodies` and declares everything else they refer to.

        `inline_only` bodies can be inlined and are not emitted. `retained` ones are emitted even if unused.
        """
        referenced = set(bodies).union(
            *(self.entities[n].calls | self.entities[n].references for n in bodies)
        )
        pieces = [self._header]
        comdats = set()
        for name in sorted(referenced & self.entities.keys(), key=lambda name: self.entities[name].start):
            entity = self.entities[name]
            line = self._get_first_line(entity)
            body = self._text[entity.start + len(line) : entity.end]
            if entity.is_defined and name not in bodies:
                line, body = summary_declarations.get(name) or _convert_to_declaration(line), "\n"
            elif name in attribute_changes:
                line = self._apply_attribute_change(line, attribute_changes[name])
            if name in inline_only:
                line = re.sub(
                    r" comdat(\([^)]*\))?", "", line.replace("linkonce_odr", "available_externally", 1)
                )
            if comdat := re.search(rf" comdat(?:\(\$({_NAME})\))?(?=[ ,]|$)", line):
                comdats.add(comdat[1] or name)
            pieces += [line, body]
        pieces += [
            f"${name} = comdat {self._comdats[name]}\n" for name in sorted(comdats & self._comdats.keys())
        ]
        if retained:
            pointer, pointers = self._format_pointers(sorted(retained))
            array = f"[{len(pointers)} x {pointer}] [{', '.join(pointers)}]"
            pieces.append(f'@llvm.compiler.used = appending global {array}, section "llvm.metadata"\n')
        text = re.sub(r",? !dbg !\d+", "", "".join(pieces))
        return (text + self._trailer).encode(ENCODING)

    def _format_pointers(self, names: list[str]) -> tuple[str, list[str]]:
        if not self._has_typed_pointers:
            return "ptr", [f"ptr @{name}" for name in names]
        return "i8*", [f"i8* bitcast ({self._format_function_type(name)}* @{name} to i8*)" for name in names]

    @cached_property
    def _has_typed_pointers(self) -> bool:
        """Before clang 15, a pointer type includes its pointee type."""
        version = re.search(r"clang version (\d+)", self._trailer)
        return bool(version and int(version[1]) < 15 and "Apple" not in self._trailer)

    def _format_function_type(self, function: str) -> str:
        before, _, after = self._get_first_line(self.entities[function]).partition(f"@{function}(")
        result = _RESULT_TYPE.search(before)
        parameters = [_parse_leading_type(parameter) for parameter in _split_parameters(after)]
        return f"{result[0] if result else 'void '}({', '.join(parameters)})"

    @cached_property
    def _trailer(self) -> str:
        """Attributes and metadata. Debug locations that loop metadata refers to become placeholder nodes."""
        trailer = re.sub(
            r"\n(?:!\d+ = (?:distinct )?!DI|!llvm\.dbg\.cu).*", "", self._text[self._trailer_start :]
        )
        defined = set(re.findall(r"\n(!\d+) =", trailer))
        missing = sorted(set(re.findall(r"!\d+\b", trailer)) - defined)
        return trailer + "".join(f'\n{node} = !{{!"location"}}' for node in missing) + "\n"


def _parse_entities(text: str) -> Iterator[tuple[str, GlobalValue]]:
    position = 0
    while match := _ENTITY.search(text, position):
        start = match.start() + 1
        name = match[2] or match[3]
        line_end = text.index("\n", start)
        end = text.index("\n}\n", start) + 3 if match[1] == "define" else line_end + 1
        position = end - 1
        prefix = (
            text[start : match.start(2)]
            if match[1]
            else text[match.end() - 1 : min(line_end, match.end() + 120)]
        )
        prefix = re.split(r'[%\[{<"]', prefix, maxsplit=1)[0]
        linkage = linkage_match[1] if (linkage_match := _LINKAGE.search(prefix)) else "external"
        is_alias = not match[1] and (" alias " in prefix or " ifunc " in prefix)
        calls: set[str] = set()
        references: set[str] = set()
        body = text[match.end() : end]
        for target, parenthesis in _REFERENCE.findall(body if match[1] else _STRING.sub("", body)):
            (calls if parenthesis or is_alias else references).add(target)
        yield (
            name,
            GlobalValue(
                start,
                end,
                is_function=bool(match[1]),
                is_defined=match[1] == "define" or not (match[1] or re.match(" extern(al|_weak) ", prefix)),
                linkage=linkage,
                is_internal_variable=linkage == "internal" and not match[1] and " global " in prefix,
                calls=frozenset(calls),
                references=frozenset(references),
            ),
        )


def _has_body_dependent_calls(line: str, body: str) -> bool:
    """Whether the result is constant or a parameter is unused: the optimiser then simplifies the calls."""
    results = set(re.findall(r"\n  ret (?!void)(?:\{[^}]*\}|\S+) (\S)", body))
    used = set(re.findall(r"%[\w.]+", body))
    has_unused_parameter = any(name not in used for name in re.findall(r" (%[\w.]+)[,)]", line))
    return has_unused_parameter or (bool(results) and "%" not in results)


def _convert_to_declaration(line: str) -> str:
    line = _ATTRIBUTE_GROUP.sub(r" #\1", line).replace("define ", "declare ", 1)
    return _LINKAGE.sub(
        lambda match: " dso_local " if match[1] in ("internal", "private") else " ", line, count=1
    )


def _rename_numbered_globals(text: str) -> str:
    """Numbered globals must be consecutive, which they would not be in a slice of the module."""
    if not re.search(r"\n@\d+ = ", text):
        return text
    return re.sub(r'"[^"\n]*"|@(\d+)\b', lambda match: f"@unnamed.{match[1]}" if match[1] else match[0], text)


def _unescape_string(text: str) -> str:
    raw = re.sub(r"\\(\\|[0-9A-F]{2})", lambda e: e[1] if e[1] == "\\" else chr(int(e[1], 16)), text)
    return raw.encode(ENCODING).decode(errors="surrogateescape")


def _strip_template_arguments(name: str) -> str:
    """A function's unqualified `name` without template arguments."""
    operator = re.match(r"operator(<=>|<<=|<<(?=<|$)|<=|<|[^\w<\s]+| )", name)
    return operator[0] if operator else name.partition("<")[0]


def _split_parameters(text: str) -> Iterator[str]:
    depth, start = 0, 0
    for token in re.finditer(r'"[^"]*"|[(\[{<]|[)\]}>]|,', text):
        if token[0] in ",)" and depth == 0:
            if parameter := text[start : token.start()].strip():
                yield parameter
            if token[0] == ")":
                return
            start = token.end()
        depth += (token[0] in "([{<") - (token[0] in ")]}>")


def _parse_leading_type(parameter: str) -> str:
    depth = 0
    for token in re.finditer(r'"[^"]*"|[(\[{<]|[)\]}>]| (?!\()', parameter):
        if token[0] == " " and depth == 0:
            return parameter[: token.start()]
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
    return parameter
