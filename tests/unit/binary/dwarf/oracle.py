"""An independent reference implementation: pyelftools, and a dictionary with an entry for every byte."""

import os
from collections import Counter

from elftools.dwarf.ranges import BaseAddressEntry
from elftools.elf.elffile import ELFFile


def read_reference_tables(path):
    """Return (symbol, call line, call column) stacks by address, site counts by symbol, lines by address."""
    with open(path, "rb") as file:
        elf = ELFFile(file)
        code_ranges = [
            range(s["sh_addr"], s["sh_addr"] + s["sh_size"]) for s in elf.iter_sections() if s["sh_flags"] & 4
        ]
        dwarf = elf.get_dwarf_info()
        stacks, lines = {}, {}
        for unit in dwarf.iter_CUs():
            _collect_stacks(unit.get_top_DIE(), (), stacks, code_ranges)
            _collect_lines(dwarf.line_program_for_CU(unit), lines, code_ranges)
    sites = {die.offset: die for stack in set(stacks.values()) for die in stack[1:]}
    frames = {stack: tuple(map(_describe_frame, stack)) for stack in set(stacks.values())}
    return (
        {address: frames[stack] for address, stack in stacks.items()},
        Counter(map(_resolve_symbol, sites.values())),
        lines,
    )


def _collect_stacks(die, stack, stacks, code_ranges):
    if die.tag == "DW_TAG_subprogram":
        addresses = [
            address
            for address_range in _iter_ranges(die)
            if any(address_range.start in code_range for code_range in code_ranges)
            for address in address_range
        ]
        stack = (die,) if addresses and addresses[0] not in stacks else ()
        stacks.update(dict.fromkeys(addresses if stack else (), stack))
    elif die.tag == "DW_TAG_inlined_subroutine" and stack:
        stack = (*stack, die)
        stacks.update(
            {
                address: stack
                for address_range in _iter_ranges(die)
                for address in address_range
                if stacks.get(address, [0])[0] is stack[0]
            }
        )
    for child in die.iter_children():
        _collect_stacks(child, stack, stacks, code_ranges)


def _get_attribute(die, name):
    return die.attributes[name].value if name in die.attributes else 0


def _iter_ranges(die):
    if "DW_AT_high_pc" in die.attributes:
        low, high = _get_attribute(die, "DW_AT_low_pc"), die.attributes["DW_AT_high_pc"]
        yield range(low, high.value if high.form == "DW_FORM_addr" else low + high.value)
    elif "DW_AT_ranges" in die.attributes:
        base = _get_attribute(die.cu.get_top_DIE(), "DW_AT_low_pc")
        for entry in die.dwarfinfo.range_lists().get_range_list_at_offset(
            _get_attribute(die, "DW_AT_ranges"), die.cu
        ):
            if isinstance(entry, BaseAddressEntry):
                base = entry.base_address
            else:
                offset = 0 if entry.is_absolute else base
                yield range(entry.begin_offset + offset, entry.end_offset + offset)


def _resolve_symbol(die):
    chain = [die]
    while references := {"DW_AT_abstract_origin", "DW_AT_specification"} & chain[-1].attributes.keys():
        chain.append(chain[-1].get_DIE_from_attribute(references.pop()))
    names = (
        _get_attribute(linked_die, name)
        for name in ("DW_AT_linkage_name", "DW_AT_MIPS_linkage_name", "DW_AT_name")
        for linked_die in chain
    )
    return next(filter(None, names)).decode()


def _describe_frame(die):
    return (
        _resolve_symbol(die),
        _get_attribute(die, "DW_AT_call_line"),
        _get_attribute(die, "DW_AT_call_column"),
    )


def _collect_lines(program, lines, code_ranges):
    first_file_index = 0 if program["version"] == 5 else 1
    previous_state, is_live = None, False
    for state in filter(None, (entry.state for entry in program.get_entries())):
        if previous_state is None:
            is_live = (
                any(state.address in code_range for code_range in code_ranges) and state.address not in lines
            )
        elif is_live:
            name = os.path.basename(
                program["file_entry"][previous_state.file - first_file_index].name.decode()
            )
            lines.update(
                dict.fromkeys(range(previous_state.address, state.address), (name, previous_state.line))
            )
        previous_state = None if state.end_sequence else state
