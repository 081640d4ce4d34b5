"""Marks the statements that call a function from cold branches, and leaves its other calls inline."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from clang.cindex import Cursor, LinkageKind

from sizetool.analysis.inlining.definitions import InlinedCall, InlinedDefinition, SourceFunction
from sizetool.build.discovery.steps import is_source_file
from sizetool.languages.cxx.classification.analyses import CxxAnalyses
from sizetool.languages.cxx.classification.branches import ColdContext
from sizetool.languages.cxx.classification.linkage import check_codegen_flags
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.portable_macros import MacroRegistry, build_statement_macro
from sizetool.languages.cxx.syntax import cursors, statements
from sizetool.languages.cxx.syntax.cursors import Kind, get_function_kind, get_kind
from sizetool.languages.cxx.syntax.macros import is_in_macro_argument
from sizetool.languages.cxx.syntax.statements import Statement
from sizetool.languages.cxx.syntax.tokens import SourceText
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit
from sizetool.languages.cxx.transformations.context import FORCED_INLINE
from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.patch.edits import Edit
from sizetool.protocols.changes import (
    Change,
    ChangeKind,
    Evidence,
    MovedCalls,
    Proposal,
    create_rewrite_delta,
)
from sizetool.protocols.transformation import PreconditionError, Transformation

MIN_COPY_SIZE = 32  # bytes; the attribute also prevents inlining of the statement's other calls
MIN_SIZE_PER_EXTRA_PARSE = 512  # bytes inlined at cold calls in files that no parsed unit includes
MAX_EXTRA_PARSES = 2
_MIN_CLANG_VERSION = 15
_MARK_ORDER = 1  # after the lambda or the indentation that outlining puts before the statement
_EVIDENCE_BY_STRENGTH = (Evidence.NONE, Evidence.AMORTISED, Evidence.OUTSIDE_LOOPS, Evidence.COLD)
# clang warns that the statement's attribute overrides these.
_CONFLICTING_ATTRIBUTES = frozenset({"always_inline", "flatten"})


@dataclass(frozen=True)
class _ColdCallSite:
    call: InlinedCall
    cold_branch: ColdContext
    text: SourceText
    statement: Statement
    evidence: Evidence


class CallSiteTransformation(Transformation[object]):
    kind = ChangeKind("call-site", is_partial=True)

    def __init__(self, program: CxxProject, analyses: CxxAnalyses, registry: MacroRegistry) -> None:
        self._program, self._analyses, self._registry = program, analyses, registry

    def extend_proposals(self, proposals: Sequence[Proposal]) -> Iterator[Change]:
        """A definition that cannot be edited may still have calls that can."""
        program, analyses = self._program, self._analyses
        definitions = [each.definition for each in proposals if _needs_call_site_change(each)]
        sites_by_definition = [list(_iter_cold_call_sites(program, analyses, each)) for each in definitions]
        sites_by_path = defaultdict(list)
        for site in (site for sites in sites_by_definition for site in sites):
            sites_by_path[site.text.path].append(site)
        markable_sites = {
            site
            for path, parse in _iter_file_parses(program, sites_by_path)
            for site in sites_by_path[path]
            if _can_mark_statement(parse, site)
        }
        for inlined, all_sites in zip(definitions, sites_by_definition, strict=True):
            if sites := [site for site in all_sites if site in markable_sites]:
                with suppress(PreconditionError):
                    function = SourceFunction(inlined.name, inlined.path, inlined.line)
                    analyses.frames.check_functions(function, inlined.callees)
                    analyses.placement.check_new_function(replace(inlined, chains=()))
                    check_codegen_flags(program, inlined)
                    yield self._create_change(inlined, sites)

    def _create_change(self, inlined: InlinedDefinition, sites: Sequence[_ColdCallSite]) -> Change:
        edits = dict.fromkeys(_mark_statement(self._program, self._registry, site) for site in sites)
        sizes = Counter[ColdContext]()
        for site in sites:
            sizes[site.cold_branch] += site.call.size
        cold_branch = sizes.most_common(1)[0][0]
        noun = "statements" if len(edits) > 1 else "statement"
        return Change(
            definition=inlined,
            kind=self.kind,
            delta=create_rewrite_delta(inlined, edits),
            category=cold_branch.category,
            reason=f"keeps it out of line in {cold_branch.description}, at {len(edits)} {noun}",
            evidence=min((site.evidence for site in sites), key=_EVIDENCE_BY_STRENGTH.index),
            moved_code=MovedCalls(tuple(sorted({(site.call.path, site.call.line) for site in sites}))),
            share=sizes.total() / sum(call.size for call in inlined.calls),
            mark_count=len(edits),
        )


def _needs_call_site_change(proposal: Proposal) -> bool:
    """Return False if the whole function is cold and can be marked, since one attribute covers all calls."""
    return proposal.reason != FORCED_INLINE.reason and not any(
        each.kind == NoinlineTransformation.kind
        and not each.declaration_count
        and each.evidence is Evidence.COLD
        for each in proposal.changes
    )


def _iter_cold_call_sites(
    program: CxxProject, analyses: CxxAnalyses, inlined: InlinedDefinition
) -> Iterator[_ColdCallSite]:
    chains_by_location = defaultdict(list)
    for chain in inlined.chains:
        chains_by_location[chain.path, chain.line, chain.column].append(chain)
    for call in inlined.calls:
        if call.size < MIN_COPY_SIZE * call.copy_count or program.get_refusal(call.path):
            continue
        if not _has_statement_attribute(program, call.path) or not (
            cold_branch := analyses.branches.classify_call(call)
        ):
            continue
        text = program.texts[call.path]
        statement = statements.list_enclosing_statements(
            text, statements.find_call_token(text, call.line, call.column) or 0
        )[-1]
        call_chains = chains_by_location[call.path, call.line, call.column]
        cost = analyses.loops.estimate_call_cost(call_chains)
        if statement.kind != "simple" or cost.risk:
            continue
        if analyses.frames.find_frame_dependency(
            text.spellings[statement.first_token : statement.last_token]
        ):
            continue
        with suppress(PreconditionError):
            analyses.placement.check_callers(call_chains)
            yield _ColdCallSite(call, cold_branch, text, statement, cost.evidence)


def _has_statement_attribute(program: CxxProject, path: str) -> bool:
    """Whether all units compile `path` as C++11 or later, or all as C23, and one uses clang 15 or later."""
    toolchains = [program.parser_pool.toolchains[unit] for unit in program.list_units_reading(path)]
    return any(each.clang_version >= _MIN_CLANG_VERSION for each in toolchains) and (
        all(each.cxx_standard >= 2011 for each in toolchains) or all(each.is_c23 for each in toolchains)
    )


def _iter_file_parses(
    program: CxxProject, sites_by_path: Mapping[str, list[_ColdCallSite]]
) -> Iterator[tuple[str, ParsedUnit]]:
    """Yield each path with a parse that includes it. At most MAX_EXTRA_PARSES new units are parsed."""
    parses = program.parser_pool
    paths_by_unit = parses.assign_units({path: parses.get_unit_indices(path) for path in sites_by_path})
    sizes_by_unit = Counter[int]()
    for unit_index in paths_by_unit.keys() - parses.cache.keys():
        statement_sizes = (
            {site.statement: site.call.size for site in sites_by_path[path]}
            for path in paths_by_unit[unit_index]
        )
        sizes_by_unit[unit_index] = sum(sum(sizes.values()) for sizes in statement_sizes)
    extra_units = sorted(
        (unit for unit in sizes_by_unit if sizes_by_unit[unit] >= MIN_SIZE_PER_EXTRA_PARSE),
        key=lambda unit: (-sizes_by_unit[unit], unit),
    )
    for unit_index, parse in parses.iter_parses(
        [unit for unit in paths_by_unit if unit not in sizes_by_unit] + extra_units[:MAX_EXTRA_PARSES]
    ):
        yield from ((path, parse) for path in paths_by_unit[unit_index])


def _can_mark_statement(parse: ParsedUnit, site: _ColdCallSite) -> bool:
    """clang accepts the attribute without a warning on an expression or return with a resolved call."""
    text, statement = site.text, site.statement
    start = text.start_offsets[statement.first_token]
    brace = next(
        index for index in text.list_open_brackets(statement.first_token) if text.spellings[index] == "{"
    )
    block = parse.get_cursor(text.path, text.start_offsets[brace])
    if (
        block is None
        or get_kind(block) is not Kind.COMPOUND_STMT
        or is_in_macro_argument(parse, text, statement.first_token)
    ):
        return False
    if parse.find_error(block):
        return False
    statement_node = next(
        (node for node in cursors.list_subtree(block) if cursors.get_extent_offsets(node)[0] == start), None
    )
    if statement_node is None or not (
        cursors.is_expression(statement_node) or get_kind(statement_node) in (Kind.RETURN_STMT, Kind.DO_STMT)
    ):
        return False
    nodes = cursors.list_subtree(statement_node)
    if any(get_kind(node) in (Kind.LAMBDA_EXPR, Kind.CXX_UNARY_EXPR) for node in nodes):
        return False
    # A dependent call may resolve to an always_inline function, and crashes clang 15 and 16.
    callees = [node.referenced for node in nodes if cursors.is_call(node)]
    return (
        all(get_kind(callee) in cursors.FUNCTION_KINDS for callee in callees)
        and any(get_function_kind(callee) is not Kind.CONSTRUCTOR for callee in callees)
        and all(_CONFLICTING_ATTRIBUTES.isdisjoint(cursors.read_attributes(callee)) for callee in callees)
        and not any(_is_source_local(parse, callee) for callee in callees)
    )


def _is_source_local(parse: ParsedUnit, function: Cursor) -> bool:
    """Whether a shared library would export `function`, which only a source file declares."""
    path = parse.get_real_path(function.canonical.location.file)
    return parse.unit.exports_symbols and function.linkage == LinkageKind.EXTERNAL and is_source_file(path)


def _mark_statement(program: CxxProject, registry: MacroRegistry, site: _ColdCallSite) -> Edit:
    """Insert a macro, since gcc and older clang versions warn of the unknown attribute."""
    text = site.text
    is_cxx = bool(program.parser_pool.toolchains[program.list_units_reading(text.path)[0]].cxx_standard)
    name = registry.register_macro(build_statement_macro(is_cxx=is_cxx))
    return text.create_insertion(text.start_offsets[site.statement.first_token], f"{name} ", _MARK_ORDER)
