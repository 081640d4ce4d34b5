"""The header and footer of the page, which need no JavaScript."""

from dataclasses import dataclass

from sizetool.analysis.grouping.composition import PART_NAMES, FileComposition
from sizetool.analysis.grouping.views import compute_totals
from sizetool.report.contents import ReportContents
from sizetool.report.privacy import format_public_producer
from sizetool.results.diff import Diff
from sizetool.support.percentages import compute_percent

_MAX_COMPILERS = 3
_END_REASON_PHRASES = {"budget": "ran out of time", "interrupted": "was interrupted"}


@dataclass(frozen=True)
class SummaryCard:
    id: str
    title: str
    value: str
    caption: str
    css_class: str = ""  # "grew", "shrank" or empty


@dataclass(frozen=True)
class SummarySegment:
    name: str
    size: int
    size_label: str


@dataclass(frozen=True)
class PageSummary:
    title: str
    build_info: list[str]
    notices: list[str]
    cards: list[SummaryCard]
    segments: list[SummarySegment]
    compilers: list[str]


def build_summary(contents: ReportContents, files: FileComposition, diff: Diff | None) -> PageSummary:
    snapshot, redact = contents.snapshot, contents.redact
    size, builds = compute_totals(snapshot).size, snapshot.builds
    build_info = [text for build in builds for text in (build.kind, build.architecture)]
    if len(builds) == 1 and builds[0].build_id:
        build_info.append(f"build ID {builds[0].build_id[:12]}")
    notices = [notice.text for notice in diff.notices] if diff else []
    notices += snapshot.notes
    if contents.suggestion and contents.suggestion.ended in _END_REASON_PHRASES:
        phrase = _END_REASON_PHRASES[contents.suggestion.ended]
        notices.append(f"The search {phrase}, so there may be more to save.")
    compilers = snapshot.producers or [compiler for build in builds for compiler in build.compilers]
    return PageSummary(
        contents.title,
        list(dict.fromkeys(map(redact, build_info))),
        list(map(redact, notices)),
        _create_cards(contents, diff),
        [
            SummarySegment(name, part_size, f"{part_size:,} ({compute_percent(part_size, size):.1f}%)")
            for name, part_size in zip(PART_NAMES, files.part_totals, strict=True)
        ],
        list(dict.fromkeys(redact(format_public_producer(compiler)) for compiler in compilers))[
            :_MAX_COMPILERS
        ],
    )


def _create_cards(contents: ReportContents, diff: Diff | None) -> list[SummaryCard]:
    sizes = compute_totals(contents.snapshot)
    cards = [
        SummaryCard(
            "size", "Flash" if contents.is_firmware else "Size", f"{sizes.size:,}", "bytes of text and data"
        )
    ]
    if contents.is_firmware:
        cards.append(SummaryCard("ram", "RAM", f"{sizes.ram:,}", "bytes of data and .bss"))
    cards += [
        SummaryCard("vm_size", "In memory", f"{sizes.vm_size:,}", "bytes, with .bss"),
        SummaryCard("file_size", "File", f"{sizes.file_size:,}", "bytes on disk"),
    ]
    titles = {"size": "Since the base", **({"ram": "RAM since the base"} if contents.is_firmware else {})}
    for total in diff.totals if diff else ():
        if total.name in titles:
            caption = f"{total.percent or 0:+.2f}% of {total.old:,}"
            css_class = "grew" if total.delta > 0 else "shrank" if total.delta < 0 else ""
            cards.append(
                SummaryCard(
                    f"{total.name}-change", titles[total.name], f"{total.delta:+,}", caption, css_class
                )
            )
    for level in contents.suggestion.configs if contents.suggestion else ():
        caption, name = (
            f"{level.compute_percent(level.saved):.2f}% of {level.before:,}",
            contents.redact(level.name),
        )
        css_class = "shrank" if level.saved > 0 else "grew" if level.saved < 0 else ""
        cards.append(
            SummaryCard(f"saved-{name}", f"Saving at -{name}", f"{level.saved:,}", caption, css_class)
        )
    return cards
