"""Finds the project functions that need the new instantiations of a library template.

The search follows references backwards, through new library symbols, to the innermost project function that
contains the call. It stops at a library symbol that both builds have, since that symbol's users did not
change. A function that the old build already inlined the instantiation into is excluded.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sizetool.analysis.comparison.inline_contexts import find_marked_ancestors
from sizetool.analysis.comparison.library_code import is_library_code
from sizetool.analysis.comparison.matching import GroupIndex, RowMatching
from sizetool.analysis.comparison.symbol_matching import EntityTable
from sizetool.analysis.grouping.intervals import IndexArray
from sizetool.results.diff import DiffRow
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.source_files import is_debug_info_path
from sizetool.snapshot.tables import Int64Array, Mask, find_step_indices

_MAX_LISTED_USERS = 3


class LibraryUser(NamedTuple):
    """A project function or variable that refers to library code."""

    name: str
    symbol: str  # identifies it in both builds
    entity: int  # the symbol that contains the reference
    path: str | None
    line: int | None  # of the call, if the library code was inlined there; otherwise of the definition


@dataclass
class _Referrers:
    users: set[LibraryUser] = field(default_factory=set)
    library_entities: set[int] = field(default_factory=set)


class _ReferenceGraph:
    """The references and inlined copies of one build. Each index is built on first use."""

    def __init__(self, entities: EntityTable) -> None:
        self._entities, self._snapshot = entities, entities.snapshot
        self._tree, self._nodes = entities.snapshot.inlines, entities.snapshot.nodes
        self._referrers_by_entity: dict[int, _Referrers] = {}

    def is_library_entity(self, entity: int) -> bool:
        return is_library_code(self._entities.get_family_name(entity), self._entities.get_path(entity))

    def find_referrers(self, entity: int) -> _Referrers:
        """Return the referrers of the out-of-line `entity`."""
        if (references := self._snapshot.references) is None:
            return _Referrers()
        if entity not in self._referrers_by_entity:
            positions = references.source[self._reference_index.find_rows(entity)]
            self._referrers_by_entity[entity] = self._resolve_sites(positions, self._find_nodes(positions))
        return self._referrers_by_entity[entity]

    def find_inliners(self, symbol: str) -> _Referrers:
        """Return the functions that contain an inlined copy of the function named `symbol`."""
        functions = self.functions_by_symbol.get(symbol)
        if not functions or self._tree is None:
            return _Referrers()
        nodes = np.concatenate([self._node_index.find_rows(function) for function in functions])
        nodes = nodes[self._tree.parent[nodes] >= 0]
        return self._resolve_sites(self._root_position[nodes], nodes)

    def get_function_symbol(self, entity: int) -> str:
        """The name of `entity` in the inline tree. gcc gives a local function no linkage name."""
        node = self._find_nodes(self._entities.position[[entity]]).item()
        if node < 0 or self._tree is None:
            return self._entities.get_symbol(entity)
        while (parent := self._tree.parent.item(node)) >= 0:
            node = parent
        return self._tree.symbol[self._tree.function.item(node)]

    @cached_property
    def functions_by_symbol(self) -> dict[str, list[int]]:
        functions: dict[str, list[int]] = {}
        for function, symbol in enumerate(self._tree.symbol if self._tree else ()):
            functions.setdefault(symbol, []).append(function)
        return functions

    def _find_nodes(self, positions: Int64Array) -> IndexArray:
        if self._nodes is None:
            return np.full(len(positions), -1)
        return np.where(positions < 0, -1, self._nodes.node[find_step_indices(self._nodes.start, positions)])

    def _resolve_sites(self, positions: Int64Array, nodes: IndexArray) -> _Referrers:
        entities, referrers = self._entities, _Referrers()
        owners = entities.entity_of_span[find_step_indices(entities.spans.start, positions)]
        is_owned = (positions >= 0) & (owners < len(entities.names))
        nodes = nodes[is_owned]
        if (nodes >= 0).any():
            nodes = np.where(nodes >= 0, self._call_site[nodes], -1)
        for entity, node in set(zip(owners[is_owned].tolist(), nodes.tolist(), strict=True)):
            if user := self._get_node_user(entity, node) or self._get_entity_user(entity):
                referrers.users.add(user)
            else:
                referrers.library_entities.add(entity)
        return referrers

    def _get_entity_user(self, entity: int) -> LibraryUser | None:
        """A vtable, typeinfo object or thunk is no user: the compiler generates it for its referrers."""
        entities = self._entities
        symbol = entities.get_symbol(entity)
        if symbol.startswith("_ZT") or self.is_library_entity(entity):
            return None
        name, line = entities.get_family_name(entity), entities.line.item(entity)
        path = entities.get_path(entity)
        return LibraryUser(
            name, symbol, entity, path if path and is_debug_info_path(path) else None, line or None
        )

    def _get_node_user(self, entity: int, call_site: int) -> LibraryUser | None:
        tree, files = self._tree, self._entities.files
        if call_site < 0 or tree is None:
            return None
        is_inlined_call = self._is_library_function[tree.function.item(call_site)]
        node = tree.parent.item(call_site) if is_inlined_call else call_site
        if node < 0:
            return None
        function = tree.function.item(node)
        definition = tree.definition.item(function)
        path, line = files[tree.file.item(definition)], tree.line.item(definition)
        if is_inlined_call and tree.call_line.item(call_site):
            path, line = files[tree.call_file.item(call_site)], tree.call_line.item(call_site)
        return LibraryUser(tree.name[definition], tree.symbol[function], entity, path, line or None)

    @cached_property
    def _is_library_function(self) -> Mask:
        """Includes functions without a file: `-gline-tables-only` gives only their unqualified names."""
        tree, files = self._tree, self._entities.files
        assert tree is not None
        paths = (files[file] for file in tree.file.tolist())
        is_library = np.array(list(map(is_library_code, tree.name, paths, strict=True)), bool)
        is_library_function: Mask = (is_library | (tree.file < 0))[tree.definition]
        return is_library_function

    @cached_property
    def _call_site(self) -> IndexArray:
        """By node: itself if it is the project's, or else the outermost node of its chain of library code."""
        assert self._tree is not None
        is_project = ~self._is_library_function[self._tree.function]
        return find_marked_ancestors(self._tree.parent, is_project | is_project[self._tree.parent])

    @cached_property
    def _root_position(self) -> Int64Array:
        """By node: a position in the out-of-line function that contains it, or -1."""
        assert self._tree is not None and self._nodes is not None
        root = np.cumsum(self._tree.parent < 0) - 1
        position = np.full(root.item(-1) + 2, -1)
        position[append_values(root, -1)[self._nodes.node]] = self._nodes.start
        return position[root]

    @cached_property
    def _reference_index(self) -> GroupIndex:
        assert self._snapshot.names is not None and self._snapshot.references is not None
        return GroupIndex(self._snapshot.names.label[self._snapshot.references.target])

    @cached_property
    def _node_index(self) -> GroupIndex:
        assert self._tree is not None
        return GroupIndex(self._tree.function)


class LibraryUserFinder:
    """Entities are rows of the new build."""

    def __init__(self, matching: RowMatching[EntityTable]) -> None:
        self._matching = matching
        self._old, self._new = _ReferenceGraph(matching.old), _ReferenceGraph(matching.new)
        self._old_users_by_entity: dict[int, set[str] | None] = {}

    def add_users(self, change: DiffRow, entities: Iterable[int], inlined_symbols: Iterable[str]) -> DiffRow:
        """Add the users of those of `entities` and `inlined_symbols` that are new to the row `change`.

        The row's location becomes that of the user that needs the most bytes.
        """
        matching, sizes = self._matching, Counter[LibraryUser]()
        for entity in entities:
            if self._is_new_entity(entity) and self._new.is_library_entity(entity):
                users = self._find_new_users(_Referrers(library_entities={entity}))
                sizes.update(dict.fromkeys(users, matching.new.size.item(entity)))
        for symbol in inlined_symbols:
            if symbol not in self._old.functions_by_symbol:
                sizes.update(self._find_new_users(self._new.find_inliners(symbol)))
        if not sizes:
            return change
        user_by_name: dict[tuple[str, str | None], LibraryUser] = {}
        for user in sorted(
            sizes, key=lambda user: (-sizes[user], user.name, user.path or "", user.line or 0)
        ):
            user_by_name.setdefault((user.name, user.path), user)
        ranked_users = list(user_by_name.values())
        text = "needed by " + ", ".join(map(_format_user, ranked_users[:_MAX_LISTED_USERS]))
        if len(ranked_users) > _MAX_LISTED_USERS:
            text += f" and {len(ranked_users) - _MAX_LISTED_USERS:,} more"
        if (first_user := ranked_users[0]).path:
            change = change._replace(path=first_user.path, line=first_user.line)
        return change._replace(detail=f"{change.detail}; {text}" if change.detail else text)

    def _is_new_entity(self, entity: int) -> bool:
        """A match by signature pairs different instantiations that have the same size."""
        matching = self._matching
        return matching.new_to_old.item(entity) < 0 or matching.get_match_stage(entity) == "signature"

    def _find_new_users(self, start: _Referrers) -> set[LibraryUser]:
        users, pending = set(start.users), list(start.library_entities)
        visited = set(pending)
        old_users: set[str] = set()
        are_old_users_known = True
        while pending:
            if not self._is_new_entity(entity := pending.pop()):
                continue
            if (entity_old_users := self._find_old_users(entity)) is None:
                are_old_users_known = False
            old_users |= entity_old_users or set()
            referrers = self._new.find_referrers(entity)
            users |= referrers.users
            pending += referrers.library_entities - visited
            visited |= referrers.library_entities
        return {
            user
            for user in users
            if user.symbol not in old_users and self._is_possible_cause(user, are_old_users_known)
        }

    def _is_possible_cause(self, user: LibraryUser, are_old_users_known: bool) -> bool:
        matching = self._matching
        if self._old.functions_by_symbol and user.path:
            return are_old_users_known or user.symbol not in self._old.functions_by_symbol
        # Without an inline tree, a function that shrank may have had an inlined copy.
        old_entity = matching.new_to_old.item(user.entity)
        return old_entity < 0 or bool(
            matching.new.body_size[user.entity] >= matching.old.body_size[old_entity]
        )

    def _find_old_users(self, entity: int) -> set[str] | None:
        """The symbols of the functions that used inlined copies of `entity` in the old build, or None."""
        if entity not in self._old_users_by_entity:
            inliners = self._old.find_inliners(self._new.get_function_symbol(entity))
            users, pending = set(inliners.users), list(inliners.library_entities)
            visited = set(pending)
            while pending:
                referrers = self._old.find_referrers(pending.pop())
                users |= referrers.users
                pending += referrers.library_entities - visited
                visited |= referrers.library_entities
            is_known = not visited or self._matching.old.snapshot.references is not None
            self._old_users_by_entity[entity] = {user.symbol for user in users} if is_known else None
        return self._old_users_by_entity[entity]


def _format_user(user: LibraryUser) -> str:
    if user.path is None:
        return user.name
    file_name = user.path.rpartition("/")[2]
    return f"{user.name} ({file_name}:{user.line})" if user.line else f"{user.name} ({file_name})"
