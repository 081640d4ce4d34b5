"""Converts the state of a search to the public result records."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from sizetool.protocols.changes import Category, Change, Evidence
from sizetool.results.rejections import Rejection, RejectionCause
from sizetool.results.suggestion import RankedCandidate, RejectedCandidate, SuggestedChange
from sizetool.search.candidate_set import CandidateState
from sizetool.search.measured_patch import MeasuredPatch
from sizetool.search.state import SearchState
from sizetool.support.percentages import compute_percent


def iter_suggested_changes(
    state: SearchState, measured_by_level: Mapping[str, MeasuredPatch], *, passed_benchmark: bool
) -> Iterator[SuggestedChange]:
    savings = {level: dict(measured.iter_savings()) for level, measured in measured_by_level.items()}
    language, profile = state.candidate_set.language, state.candidate_set.profile
    for change in state.patch:
        candidate = state.candidate_set.get_candidate(change)
        evidence = {
            change.evidence.value: change.evidence is not Evidence.NONE,
            "cold by profile": profile is not None and profile.is_cold(change),
            "benchmarked": passed_benchmark,
        }
        evidence_text = ", ".join(name for name, holds in evidence.items() if holds)
        reason = _format_reason(change, has_evidence=bool(evidence_text))
        if profile and change.kind.is_partial:
            whole_change = next(
                (each for each in candidate.proposal.changes if not each.kind.is_partial), None
            )
            if whole_change and (rejection := profile.find_rejection(whole_change)):
                reason += f"; as a whole, {rejection.message}"
        yield SuggestedChange(
            function=change.definition.name,
            path=_make_relative(change.definition.path, language.root),
            line=change.definition.line,
            kind=change.kind.name,
            category=change.category.value,
            reason=reason,
            evidence=evidence_text or "none",
            estimated=round(candidate.reported_estimate * change.share),
            saved={level: by_change[change] for level, by_change in savings.items()},
            diff=language.format_diff(change.delta).decode(errors="surrogateescape"),
            places=change.mark_count,
        )


def list_rejected_candidates(state: SearchState) -> list[RejectedCandidate]:
    """What was tried and not kept, then the large costs that could not be tried."""
    taken = set(state.patch)
    rows = [
        RejectedCandidate(
            function=candidate.definition.name,
            path=_make_relative(candidate.definition.path, state.candidate_set.language.root),
            line=candidate.definition.line,
            category=candidate.proposal.category.value,
            reason=rejection.message,
            estimated=round(candidate.reported_estimate),
            tried=candidate.trial_base is not None,
            cause=rejection.cause,
        )
        for candidate in state.candidate_set.candidates
        if taken.isdisjoint(candidate.changes) and (rejection := _find_rejection(state, candidate))
    ]
    return sorted(rows, key=lambda row: (not row.tried, -row.estimated))


def create_ranked_candidate(candidate: CandidateState, root: Path) -> RankedCandidate:
    definition, exclusion = candidate.definition, candidate.exclusion
    return RankedCandidate(
        function=definition.name,
        path=_make_relative(definition.path, root),
        line=definition.line,
        category=candidate.proposal.category.value,
        reason=candidate.proposal.reason,
        estimated=round(candidate.estimate),
        sites=sum(call.copy_count for call in definition.calls),
        inclusive=sum(call.size for call in definition.calls),
        excluded=exclusion.message if exclusion and not candidate.changes else "",
    )


def _format_reason(change: Change, *, has_evidence: bool) -> str:
    reason = (
        "its inlined copies cost more than calls" if change.category is Category.GENERAL else change.reason
    )
    if has_evidence:
        return reason
    risk = change.speed_risk.message if change.speed_risk else ""
    return "; ".join(filter(None, [reason, risk, "not shown cold"]))


def _find_rejection(state: SearchState, candidate: CandidateState) -> Rejection | None:
    if candidate.rejections and candidate.best_change not in candidate.open_changes:
        return next(iter(candidate.rejections.values()))
    if candidate.trial_base is None:
        return candidate.exclusion if candidate.estimate >= state.min_saving else None
    byte_count = abs(candidate.saved)
    amount = (
        f"{byte_count:,} bytes ({compute_percent(byte_count, state.measured.sizes[0]):.2f}% of the binary)"
    )
    if candidate.saved < 0:
        message = f"adds {amount}"
    elif candidate.saved < state.min_saving:
        message = f"saves {amount}, under the minimum of {state.min_saving:,}"
    else:
        message = f"saved {amount} when last tried, before later changes"
    return Rejection(RejectionCause.SAVING_TOO_SMALL, message)


def _make_relative(path: str, root: Path) -> str:
    return os.path.relpath(path, root) if path and Path(path).is_relative_to(root) else path
