"""Parses clang's assembly into one block per function or variable, so that two outputs can be spliced."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from sizetool.build.execution.cache import compute_digest
from sizetool.evaluation.replay.ir import ENCODING

_BEGIN = " -- Begin function "
_END = " -- End function\n"
_SECTION = re.compile(r"\n(\t\.(?:section\t.*|text|data|bss))(?=\n)")
_VARIABLE = re.compile(
    r'(?:\t\.(?:hidden|protected)\t.*\n)?\t\.type\t"?(?!DW\.ref)([^",\n]+)"?,[@%]object(?:.*\n)(?:(?!\t\.type\t).+\n)*\n'
)
_SYMBOL_LINE = re.compile(r'^\t\.(?:addrsig_sym |weak\t|hidden\t)"?([^"\n]+)"?\n', re.MULTILINE)
# Exception tables refer to type information through these stubs.
_STUB = re.compile(r"(?:\t\.data\n)?(?:\t\.p2align.*\n)?(\.L\S+\.DW\.stub):\n\t\.(\w+)\t.*\n")
_OPERAND = re.compile(r'[\t ,($*:"]([A-Za-z_.][\w.$]*)')
_CALL = re.compile(r'\n\t(?:call\w*|j\w+|b[\w.]*|tail)[\t ]\*?"?([A-Za-z_][\w.$]*|\.L[\w.$]*\$local)')
_LABEL = re.compile(r"\n((?:\.L|GCC_except_table)[\w.$]*)(?::| = )|\n\.set (\.L[\w.$]*)")
_LOCAL = re.compile(r"\.L[\w.$]+|GCC_except_table\d+")
_CLONE = re.compile(r"\.(?:specialized|cold)\.\d+")
_CONSTANT = re.compile(r"\.section\t\.rodata.*?\n[^\t\n]+:\n(.*)\t\.size\t", re.DOTALL)


@dataclass(frozen=True, slots=True)
class AssemblyBlock:
    text: str  # starts with its section directive
    is_function: bool
    references: frozenset[str]
    calls: frozenset[str]
    weight: int  # the instruction count, with a call counted as 7, approximating the inliner's cost

    @property
    def constant_data(self) -> str | None:
        """The data of a read-only variable."""
        match = None if self.is_function else _CONSTANT.search(self.text)
        return match[1] if match else None

    def replace_reference(self, old: tuple[str, str], new: tuple[str, str]) -> AssemblyBlock:
        """Return the block with references to `old` replaced by `new`. Each is (IR name, symbol)."""
        if old[0] not in self.references:
            return self
        text = re.sub(rf"(?<![\w.]){re.escape(old[1])}(?![\w.$])", new[1], self.text)
        return replace(self, text=text, references=self.references - {old[0]} | {new[0]})


@dataclass(frozen=True)
class Assembly:
    header: str
    blocks: Mapping[str, AssemblyBlock]  # by IR name, or by symbol if the optimiser generated it
    fixed_block: AssemblyBlock  # constructor lists, aliases and notes
    symbol_lines: Mapping[str, str]  # maps each trailing directive to its symbol

    def render_blocks(self, names: Iterable[str], symbols: Mapping[str, str]) -> bytes:
        """The assembly file with the blocks `names`, in that order."""
        blocks = [self.blocks[name] for name in names]
        used_names = set(self.blocks).union(
            self.fixed_block.references, *(block.references for block in blocks)
        )
        lines = (
            line
            for line, symbol in self.symbol_lines.items()
            if symbols.get(symbol, symbol) in used_names or symbol.startswith("DW.ref")
        )
        return "".join(
            [self.header, *(block.text for block in blocks), self.fixed_block.text, *lines]
        ).encode(ENCODING)


def find_clone_original(name: str) -> str | None:
    """The function that the optimiser cloned to make `name`."""
    clone = _CLONE.search(name)
    return name[: clone.start()] if clone else None


def parse_assembly(data: bytes, symbols: Mapping[str, str], tag: str = "") -> Assembly:
    """`symbols` maps each symbol to its IR name. `tag` makes labels distinct from another file's."""
    text = _rename_labels(_strip_debug_info(data.decode(ENCODING)), symbols, tag)
    marker = re.search(rf"(\S+){_BEGIN}", text)
    comment = re.escape(marker[1] if marker else "#")
    non_operand = re.compile(rf"\n\t(?:\.(?:asci[iz]|section|cfi_[^pl]).*|\S+)| {comment} .*")
    sections = [(match.start(), match[1]) for match in _SECTION.finditer(text)]

    def slice_with_section(start: int, end: int) -> str:
        index = bisect_left(sections, (start - 1, "\x7f"))
        return f"{sections[index - 1][1] if index else '.text'}\n{text[start:end]}"

    def create_block(body: str, is_function: bool = False) -> AssemblyBlock:
        operands = set(_OPERAND.findall(non_operand.sub(" ", "\n" + body)))
        calls = _CALL.findall(body)
        instruction_count = body.count("\n\t") - body.count("\n\t.")
        return AssemblyBlock(
            body,
            is_function,
            _resolve_operands(operands, symbols),
            _resolve_operands(calls, symbols),
            instruction_count + 6 * len(calls),
        )

    blocks: dict[str, AssemblyBlock] = {}
    header_end, position = None, 0
    for symbol, start, position in _iter_function_spans(text):
        header_end = start if header_end is None else header_end
        blocks[symbols.get(symbol, symbol)] = create_block(
            slice_with_section(start, position), is_function=True
        )
    fixed_parts = []
    for variable in _VARIABLE.finditer(text, position):
        if variable.start() > position:
            fixed_parts.append(slice_with_section(position, variable.start()))
        blocks[symbols.get(variable[1], variable[1])] = create_block(slice_with_section(*variable.span()))
        position = variable.end()
    trailer = "".join([*fixed_parts, slice_with_section(position, len(text))])
    for stub in _STUB.finditer(trailer):
        blocks[stub[1]] = create_block(
            f"\t.data\n\t.p2align\t{2 if stub[2] in ('long', 'word') else 3}\n{stub[0]}"
        )
    symbol_lines = {line[0]: line[1] for line in _SYMBOL_LINE.finditer(trailer)}
    fixed_text = _SYMBOL_LINE.sub("", _STUB.sub("", trailer))
    return Assembly(text[: header_end or 0], blocks, create_block(fixed_text), symbol_lines)


def _resolve_operands(operands: Iterable[str], symbols: Mapping[str, str]) -> frozenset[str]:
    """The names of the blocks that `operands` may refer to. Optimiser-generated names contain a dot."""
    names = set()
    for operand in operands:
        if operand.endswith("$local"):
            operand = operand[2:-6]
        if operand in symbols:
            names.add(symbols[operand])
        elif operand.startswith(".Lmade") or operand.endswith(".DW.stub") or operand.find(".") > 0:
            names.add(operand)
    return frozenset(names)


def _iter_function_spans(text: str) -> Iterator[tuple[str, int, int]]:
    end = 0
    while (begin := text.find(_BEGIN, end)) >= 0:
        end = text.index(_END, begin) + len(_END)
        yield text[begin + len(_BEGIN) : text.index("\n", begin)], text.rfind("\n", 0, begin) + 1, end


def _strip_debug_info(text: str) -> str:
    if (start := text.find("\t.section\t.debug_")) < 0:
        return text
    # With .debug_frame, CFI directives are only debug info.
    cfi_pattern = "|cfi_" if "\t.cfi_sections .debug_frame" in text else ""
    pieces = [re.sub(rf"\n\t\.(?:loc\t|file\t\d{cfi_pattern}).*", "", text[:start])]
    for section in re.split(r"\n(?=\t\.(?:section\t|text\n))", text[start:]):
        if section.startswith("\t.section\t.debug_"):  # directives about symbols belong to no section
            section = "\n".join(re.findall(r"\n(\t\.(?:ident|addrsig|weak|hidden|eabi).*)", section))
        pieces.append(section + "\n")
    return "".join(pieces)


def _rename_labels(text: str, symbols: Mapping[str, str], tag: str) -> str:
    """Optimiser-generated tables are named by a hash of their contents, since equal ones are merged."""
    names = {}
    for variable in _VARIABLE.finditer(text, max(text.rfind(_END), 0)):
        if variable[1].startswith(".L") and variable[1] not in symbols:
            contents = re.sub(r"[ \t]+(#|@|//) .*", "", variable[0]).replace(variable[1], "")
            name = f".Lmade.{compute_digest(contents)[:16]}"
            names[variable[1]] = name
    if tag:
        text = _CLONE.sub(rf"\g<0>.{tag}", text)
        for label in map("".join, _LABEL.findall(text)):
            if label not in symbols and not label.endswith(("$local", ".DW.stub")):
                names.setdefault(label, f"{label}.{tag}")
    return _LOCAL.sub(lambda label: names.get(label[0], label[0]), text) if names else text
