"""The names and types in a snapshot file, and the attribute that each one maps to.

The field names of the Structs and the quoted column names are stored: never rename one.
"""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from msgspec import Struct

from sizetool.snapshot import tables
from sizetool.snapshot.inline_tree import InlineTree
from sizetool.snapshot.tables import BuildInfo, Snapshot, SnapshotFields

TEXT, BOOL, UINT8, INT32, INT64 = "text", "|b1", "|u1", "<i4", "<i8"


class BuildDocument(Struct, frozen=True):
    """Also an item of `builds` in the JSON of `scan`."""

    name: str
    kind: str
    architecture: str
    build_id: str
    compilers: tuple[str, ...]
    firmware: bool


class HeaderDocument(Struct, frozen=True, omit_defaults=True):
    """A field with a default is optional, so that files without it still open."""

    builds: tuple[BuildDocument, ...]
    producers: tuple[str, ...]
    notes: tuple[str, ...]
    length: int
    columns: dict[str, tuple[str, str, int]]  # the type in memory, the type on disk, and the frame's length
    commit: str | None = None
    producer_units: dict[str, tuple[str, ...]] = {}


def build_build_document(build: BuildInfo) -> BuildDocument:
    return BuildDocument(
        name=build.name,
        kind=build.kind,
        architecture=build.architecture,
        build_id=build.build_id,
        compilers=build.compilers,
        firmware=build.firmware,
    )


def build_header(snapshot: Snapshot, columns: dict[str, tuple[str, str, int]]) -> HeaderDocument:
    return HeaderDocument(
        builds=tuple(map(build_build_document, snapshot.builds)),
        producers=snapshot.producers,
        notes=snapshot.notes,
        length=snapshot.length,
        columns=columns,
        commit=snapshot.commit,
        producer_units=dict(snapshot.producer_units),
    )


def assemble_snapshot(
    header: HeaderDocument, fields: SnapshotFields, get_column: Callable[[str, str], Any]
) -> Snapshot:
    """The only list of columns. `get_column` is called with the name and dtype of each one in `fields`."""
    return Snapshot(
        builds=tuple(map(_restore_build, header.builds)),
        producers=header.producers,
        notes=header.notes,
        length=header.length,
        commit=header.commit,
        producer_units=header.producer_units,
        files=get_column("files", TEXT),
        sections=tables.SectionColumns(
            start=get_column("sections.start", INT64),
            name=get_column("sections.name", TEXT),
            quantity_flags=get_column("sections.counts", UINT8),
            member=get_column("sections.member", INT32),
            segment=get_column("sections.segment", INT32),
            members=get_column("sections.members", TEXT),
            segments=get_column("sections.segments", TEXT),
        ),
        spans=tables.SpanColumns(
            start=get_column("spans.start", INT64),
            section=get_column("spans.section", INT32),
            owner=get_column("spans.owner", INT32),
            role=get_column("spans.role", UINT8),
        )
        if SnapshotFields.SYMBOLS in fields
        else None,
        symbols=tables.SymbolColumns(
            symbol=get_column("symbols.symbol", TEXT),
            aliases=get_column("symbols.aliases", TEXT),
            kind=get_column("symbols.kind", UINT8),
            position=get_column("symbols.position", INT64),
            scope=get_column("symbols.scope", INT32),
            scopes=get_column("symbols.scopes", TEXT),
        )
        if SnapshotFields.SYMBOLS in fields
        else None,
        origins=tables.OriginColumns(
            file=get_column("origins.file", INT32),
            line=get_column("origins.line", INT32),
            unit=get_column("origins.unit", INT32),
            units=get_column("origins.units", TEXT),
        )
        if SnapshotFields.ORIGINS in fields
        else None,
        names=tables.NameColumns(
            label=get_column("names.label", INT32),
            family=get_column("names.family", INT32),
            is_instantiation=get_column("names.instance", BOOL),
            labels=get_column("names.labels", TEXT),
            families=get_column("names.families", TEXT),
        )
        if SnapshotFields.NAMES in fields
        else None,
        lines=tables.LineSteps(
            start=get_column("lines.start", INT64),
            file=get_column("lines.file", INT32),
            line=get_column("lines.line", INT32),
        )
        if SnapshotFields.FILES in fields
        else None,
        inlines=InlineTree(
            parent=get_column("inlines.parent", INT32),
            function=get_column("inlines.function", INT32),
            exclusive=get_column("inlines.own", INT64),
            inclusive=get_column("inlines.inclusive", INT64),
            unit=get_column("inlines.unit", INT32),
            call_file=get_column("inlines.call_file", INT32),
            call_line=get_column("inlines.call_line", INT32),
            call_column=get_column("inlines.call_column", INT32),
            symbol=get_column("inlines.symbol", TEXT),
            definition=get_column("inlines.definition", INT32),
            name=get_column("inlines.name", TEXT),
            file=get_column("inlines.file", INT32),
            line=get_column("inlines.line", INT32),
            files=get_column("files", TEXT),
            units=get_column("inlines.units", TEXT),
        )
        if SnapshotFields.TREE in fields
        else None,
        nodes=tables.NodeSteps(
            start=get_column("nodes.start", INT64),
            node=get_column("nodes.node", INT32),
        )
        if SnapshotFields.TREE in fields
        else None,
        duplicates=tables.DuplicateColumns(
            identical=get_column("copies.identical", BOOL),
            similar=get_column("copies.similar", BOOL),
        )
        if SnapshotFields.DUPLICATES in fields
        else None,
        references=tables.ReferenceColumns(
            source=get_column("references.source", INT64),
            target=get_column("references.target", INT32),
        )
        if SnapshotFields.REFERENCES in fields
        else None,
    )


def list_column_types(header: HeaderDocument, fields: SnapshotFields) -> dict[str, str]:
    """The dtype in memory of each column in `fields`, by stored name, in file order."""
    column_types: dict[str, str] = {}
    assemble_snapshot(header, fields, column_types.setdefault)
    return column_types


def extract_columns(snapshot: Snapshot) -> dict[str, tuple[str, Any]]:
    """The dtype in memory and the values of each column, by stored name, in file order."""
    header = build_header(snapshot, {})
    # Each attribute of `layout` is set to its stored name.
    fields = SnapshotFields.ALL if snapshot.references else SnapshotFields.ALL & ~SnapshotFields.REFERENCES
    layout = assemble_snapshot(header, fields, lambda name, _: name)
    values: dict[str, Any] = {}
    for attribute, stored_names in vars(layout).items():
        if is_dataclass(stored_names):
            table = getattr(snapshot, attribute)
            values |= {name: getattr(table, field) for field, name in vars(stored_names).items()}
    values["files"] = snapshot.files
    return {name: (dtype, values[name]) for name, dtype in list_column_types(header, fields).items()}


def _restore_build(document: BuildDocument) -> BuildInfo:
    return BuildInfo(
        name=document.name,
        kind=document.kind,
        architecture=document.architecture,
        build_id=document.build_id,
        compilers=document.compilers,
        firmware=document.firmware,
    )
