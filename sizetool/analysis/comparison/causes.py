"""Classifies inlined functions as causes, whose bytes are then reassigned from their callers' rows.

Neither end of an inline chain identifies the cause. The outermost function is one of 300 unedited callers;
the innermost is the `std::string` member that the edited function began to use. So the two builds' chains
are aligned, and a definition is a cause if

- its copies changed size consistently, by more than the causes nested in them explain; or
- it gained or lost sites because the compiler's inlining decision changed, or many callers changed.

Each byte is then attributed to the innermost cause that contains it, or else to its function. For any
classification, each byte has one owner in each build, so the rows sum to the total.
"""

from dataclasses import dataclass

import numpy as np

from sizetool.analysis.comparison.inline_contexts import (
    InlineContexts,
    InlineDefinitionTable,
    InlineForest,
    align_forests,
    find_marked_ancestors,
    match_definitions,
)
from sizetool.analysis.comparison.library_code import is_system_header
from sizetool.analysis.comparison.matching import RowMatching, hash_integers, sum_by_index
from sizetool.analysis.comparison.symbol_matching import EntityTable
from sizetool.snapshot.tables import Int64Array, Mask
lazy from sizetool.binary.dwarf.definitions import UNKNOWN_FUNCTION

_MIN_DELTA = 16  # bytes: a smaller delta is noise from instruction scheduling
_MIN_INDEPENDENT_CHANGES = 3  # this many callers or calls are unlikely to change identically by chance
_MIN_NET_FRACTION = 0.6  # net delta of a definition's copies, over the sum of their absolute deltas
_MIN_EXCLUSIVE_FRACTION = 0.15  # of a definition's delta, that no nested cause explains


@dataclass(frozen=True)
class InlineCauses:
    """Columns with two rows have the old and the new value. Indices are joint indices."""

    definitions: RowMatching[InlineDefinitionTable]
    reassigned_size: Int64Array  # two rows, by entity: its bytes that are attributed to causes
    size: Int64Array  # two rows, by definition
    site_count: Int64Array  # two rows, by definition: the copies that those bytes are in
    body_count: Int64Array  # two rows, by definition: its out-of-line copies
    body_entity: Int64Array  # by definition: one of those copies, or -1
    is_affected: Mask  # by entity: whether it changed, and contains a cause from outside the system headers


def find_causes(entities: RowMatching[EntityTable]) -> InlineCauses:
    old, new = InlineDefinitionTable(entities.old), InlineDefinitionTable(entities.new)
    definitions = match_definitions(old, new)
    (old_definition, definition_count), (old_entity, entity_count) = (
        definitions.compute_joint_indices(),
        entities.compute_joint_indices(),
    )
    new_definition, new_entity = np.arange(len(new.names)), np.arange(len(entities.new_to_old))
    forests = (
        old.build_forest(old_definition, old_entity, old.find_called_only_in(new, definitions.old_to_new)),
        new.build_forest(new_definition, new_entity, new.find_called_only_in(old, definitions.new_to_old)),
    )
    is_changed, is_same_size = _classify_entities(entities, forests, entity_count)
    contexts = align_forests(forests[0].select_entities(is_changed), forests[1].select_entities(is_changed))

    body_count = np.array(
        [
            sum_by_index(old_definition, old.body_count, definition_count),
            sum_by_index(new_definition, new.body_count, definition_count),
        ]
    )
    site_count = np.array(
        [
            sum_by_index(old_definition, old.site_count, definition_count),
            sum_by_index(new_definition, new.site_count, definition_count),
        ]
    )
    is_system, body_entity = np.zeros(definition_count, bool), np.full(definition_count, -1)
    has_name = np.ones(definition_count, bool)
    for side, forest, joint_index in zip((old, new), forests, (old_definition, new_definition), strict=True):
        is_system[joint_index] = list(map(is_system_header, side.paths))
        has_name[joint_index] = [name != UNKNOWN_FUNCTION for name in side.names]
        roots = side.roots[forest.entity[side.roots] >= 0]
        body_entity[forest.definition[roots]] = forest.entity[roots]
    changed_site_count = site_count.min(axis=0) - _count_unchanged_overload_sites(
        definitions, old_definition, definition_count
    )
    classifier = _CauseClassifier(contexts, site_count, changed_site_count, body_count, is_system)
    is_cause, owner = classifier.classify_definitions(has_name)

    is_reassigned = contexts.parent[owner] >= 0
    is_cause_root = is_reassigned & (owner == np.arange(len(owner)))
    reassigned_size = np.array(
        [
            sum_by_index(contexts.entity, exclusive * is_reassigned, entity_count)
            for exclusive in contexts.exclusive
        ]
    )
    cause_size = np.array(
        [
            sum_by_index(contexts.definition[owner], exclusive * is_reassigned, definition_count)
            for exclusive in contexts.exclusive
        ]
    )
    copy_count = np.array(
        [
            sum_by_index(contexts.definition, counts * is_cause_root, definition_count)
            for counts in contexts.copy_count
        ]
    )
    is_affected = (
        sum_by_index(contexts.entity, is_cause_root & ~is_system[contexts.definition], entity_count) > 0
    )

    # Copies in same-size functions are added to both sides: they complete a cause's size, with no delta.
    forest = forests[1]
    forest = forest.select_entities(
        is_same_size & _mark_containing_entities(forest, is_cause[forest.definition], entity_count)
    )
    is_cause_root = is_cause[forest.definition] & (forest.parent >= 0)
    owner = find_marked_ancestors(forest.parent, is_cause_root).astype(np.int64)
    reassigned_size += sum_by_index(forest.entity, forest.exclusive * is_cause_root[owner], entity_count)
    cause_size += sum_by_index(
        forest.definition[owner], forest.exclusive * is_cause_root[owner], definition_count
    )
    copy_count += sum_by_index(forest.definition, is_cause_root, definition_count)
    return InlineCauses(
        definitions, reassigned_size, cause_size, copy_count, body_count, body_entity, is_affected
    )


def _count_unchanged_overload_sites(
    definitions: RowMatching[InlineDefinitionTable], old_definition: Int64Array, definition_count: int
) -> Int64Array:
    """By definition: the sites of its overloads whose site count and inlined size are in both builds."""
    old_rows, old_sites, old_size = definitions.old.measure_overloads()
    new_rows, new_sites, new_size = definitions.new.measure_overloads()
    is_unchanged = np.isin(
        hash_integers(new_rows << 32 | new_sites) + new_size.astype(np.uint64),
        hash_integers(old_definition[old_rows] << 32 | old_sites) + old_size.astype(np.uint64),
    )
    return sum_by_index(new_rows, new_sites * is_unchanged, definition_count)


def _classify_entities(
    entities: RowMatching[EntityTable], forests: tuple[InlineForest, InlineForest], entity_count: int
) -> tuple[Mask, Mask]:
    """Return two masks: the functions whose trees must be aligned, and those whose size is unchanged."""
    is_same_size = np.zeros(entity_count + 1, bool)
    matched_rows = np.flatnonzero(entities.new_to_old >= 0)
    is_same_size[matched_rows] = (
        entities.new.body_size[matched_rows] == entities.old.body_size[entities.new_to_old[matched_rows]]
    )
    in_old, in_new = (
        _mark_containing_entities(forest, forest.parent < 0, entity_count) for forest in forests
    )
    # A function in only one build keeps its bytes, unless code moved into or out of it by inlining.
    has_inlining_change = _mark_containing_entities(
        forests[0], forests[0].is_called_in_other, entity_count
    ) | _mark_containing_entities(forests[1], forests[1].is_called_in_other, entity_count)
    return ~is_same_size & ((in_old & in_new) | has_inlining_change), is_same_size


def _mark_containing_entities(forest: InlineForest, node_mask: Mask, entity_count: int) -> Mask:
    """Mark the entities that contain a node of `node_mask`. The last entry, for index -1, is False."""
    contains_node = np.zeros(entity_count + 1, bool)
    contains_node[forest.entity[node_mask]] = True
    contains_node[-1] = False
    return contains_node


class _CauseClassifier:
    def __init__(
        self,
        contexts: InlineContexts,
        site_count: Int64Array,
        changed_site_count: Int64Array,
        body_count: Int64Array,
        is_system: Mask,
    ) -> None:
        """`changed_site_count` excludes the sites of the overloads that did not change."""
        self._changed_site_count = changed_site_count
        self._contexts, self._site_count, self._body_count, self._is_system = (
            contexts,
            site_count,
            body_count,
            is_system,
        )
        self._definition_count = len(is_system)
        self._is_inlined = contexts.parent >= 0
        self._caller = contexts.definition[contexts.parent]
        self._growth = contexts.inclusive[1] - contexts.inclusive[0]
        self._count_delta = contexts.copy_count[1] - contexts.copy_count[0]
        self._is_in_both = contexts.copy_count.all(axis=0)

    def classify_definitions(self, has_name: Mask) -> tuple[Mask, Int64Array]:
        """Return the mask of the definitions that are causes, and the owning context of each context.

        A definition outside `has_name` stands for many functions, so its bytes stay with their callers.
        """
        contexts = self._contexts
        is_resized, net_growth = self._find_resized_definitions()
        is_recounted = self._find_recounted_contexts()
        is_cause = has_name & (is_resized | (self._sum_by_definition(is_recounted, is_recounted) > 0))
        for _ in range(2):  # the delta of a rejected definition passes to its callers, and may cancel there
            owner = self._find_owners(is_cause, is_recounted)
            is_inlined = self._is_inlined[owner]
            exclusive_growth = sum_by_index(
                contexts.definition[owner],
                (contexts.exclusive[1] - contexts.exclusive[0]) * is_inlined,
                self._definition_count,
            )
            is_cause &= np.abs(exclusive_growth) >= np.maximum(
                _MIN_DELTA, _MIN_EXCLUSIVE_FRACTION * np.abs(net_growth)
            )
        return is_cause, self._find_owners(is_cause, is_recounted)

    def _find_owners(self, is_cause: Mask, is_recounted: Mask) -> Int64Array:
        """A context in only one build is attributed whole to the context that introduced it."""
        contexts = self._contexts
        is_cause_root = is_cause[contexts.definition] & self._is_inlined & (self._is_in_both | is_recounted)
        return find_marked_ancestors(contexts.parent, is_cause_root).astype(np.int64)

    def _sum_by_definition(self, mask: Mask, values: Int64Array | Mask) -> Int64Array:
        return sum_by_index(self._contexts.definition[mask], values[mask], self._definition_count)

    def _count_callers(self, mask: Mask) -> Int64Array:
        """By definition: the number of distinct callers of its contexts in `mask`."""
        pairs = np.unique(self._contexts.definition[mask].astype(np.int64) << 32 | self._caller[mask])
        return np.bincount(pairs >> 32, minlength=self._definition_count)

    def _find_resized_definitions(self) -> tuple[Mask, Int64Array]:
        """Return the mask of the definitions whose copies changed size consistently, and the net growth."""
        contexts, growth = self._contexts, self._growth
        is_comparable = self._is_inlined & (self._count_delta == 0)
        net_growth, gross_growth = (
            self._sum_by_definition(is_comparable, growth),
            self._sum_by_definition(is_comparable, np.abs(growth)),
        )
        has_same_sign = is_comparable & (growth * net_growth[contexts.definition] > 0)
        # An edit affects most copies. A change under a single caller is attributed to that caller.
        affects_most_copies = (
            2 * self._sum_by_definition(has_same_sign, contexts.copy_count[0]) >= self._changed_site_count
        )
        affects_many_callers = self._count_callers(has_same_sign) >= _MIN_INDEPENDENT_CHANGES
        return (np.abs(net_growth) >= np.maximum(_MIN_DELTA, _MIN_NET_FRACTION * gross_growth)) & (
            affects_many_callers | (affects_most_copies & ~self._is_system)
        ), net_growth

    def _find_recounted_contexts(self) -> Mask:
        """Mark the contexts whose copy count changed because of their definition, not their caller."""
        contexts, count_delta = self._contexts, self._count_delta
        definition = contexts.definition
        is_changed = self._is_inlined & (count_delta != 0) & (count_delta[contexts.parent] == 0)
        is_recounted = contexts.is_called_in_other.copy()
        for mask, more_side, fewer_side in (
            (is_changed & (count_delta > 0), 1, 0),
            (is_changed & (count_delta < 0), 0, 1),
        ):
            # The build with fewer copies calls it out of line instead.
            is_called = self._body_count[fewer_side] > np.where(
                self._site_count[fewer_side] == 0, 0, self._body_count[more_side]
            )
            # Otherwise prefer the explanation with more evidence: a caller whose 300 copies each gained a
            # call was edited, while a function that gained 300 calls in the source is itself the cause.
            parent_contexts = np.unique(contexts.parent[mask])
            caller_copy_count = sum_by_index(
                definition[parent_contexts], contexts.copy_count[0, parent_contexts], self._definition_count
            )
            calls_per_copy = np.abs(count_delta) / np.maximum(caller_copy_count[self._caller], 1)
            source_call_count = np.bincount(
                definition[mask], calls_per_copy[mask], self._definition_count
            ).round()
            has_many_calls = (
                np.where(self._is_system, self._count_callers(mask), source_call_count)
                >= _MIN_INDEPENDENT_CHANGES
            )
            is_widespread = has_many_calls[definition] & (
                source_call_count[definition] > caller_copy_count[self._caller]
            )
            is_recounted |= mask & (is_called[definition] | is_widespread)
        return is_recounted & self._is_inlined
