"""The precondition that an out-of-line copy is placed and compiled like the inlined ones it replaces."""

import os
from collections.abc import Iterable

from sizetool.analysis.inlining.definitions import CallFrame, InlinedDefinition, SourceFunction
from sizetool.languages.cxx.classification.attributes import AttributeIndex
from sizetool.languages.cxx.project import CxxProject
from sizetool.protocols.transformation import PreconditionError


class PlacementAnalysis:
    def __init__(self, project: CxxProject) -> None:
        self._attributes = AttributeIndex(project)
        # Frames that have no attributes, and whose outer frames have none.
        self._unattributed_frames: set[CallFrame] = set()

    def check_function(self, inlined: InlinedDefinition) -> None:
        """Raise `PreconditionError` unless `inlined` has the attributes and section of each caller."""
        self._check_chains(inlined.chains, self._get_callee_attributes(inlined))

    def check_new_function(self, inlined: InlinedDefinition) -> None:
        """Raise `PreconditionError` unless code of `inlined` can move to a function without attributes."""
        if attributes := self._get_callee_attributes(inlined):
            raise PreconditionError(f"it has {min(attributes)}, which a part of it would lose")
        self.check_callers(inlined.chains)

    def check_callers(self, chains: Iterable[CallFrame]) -> None:
        """Raise `PreconditionError` if a caller in `chains` has non-neutral attributes or a section."""
        self._check_chains(chains, frozenset())

    def _get_callee_attributes(self, inlined: InlinedDefinition) -> frozenset[str]:
        return self._attributes.get_attributes(SourceFunction(inlined.name, inlined.path, inlined.line))

    def _check_chains(self, chains: Iterable[CallFrame], callee_attributes: frozenset[str]) -> None:
        for chain in chains:
            checked_frames = []
            for frame in chain.iter_frames():
                if not callee_attributes and frame in self._unattributed_frames:
                    break
                self._check_frame(frame, callee_attributes)
                checked_frames.append(frame)
            if not callee_attributes:
                self._unattributed_frames.update(checked_frames)

    def _check_frame(self, frame: CallFrame, callee_attributes: frozenset[str]) -> None:
        caller, caller_attributes = frame.caller, self._attributes.get_attributes(frame.caller)
        caller_label = f"{caller.name} ({os.path.basename(caller.path)}:{caller.line})"
        if lost := caller_attributes - callee_attributes:
            raise PreconditionError(
                f"inlined into {caller_label}, which has {min(lost)}; an out-of-line copy would not"
            )
        if frame.outer is None and (gained := callee_attributes - caller_attributes):
            raise PreconditionError(
                f"it has {min(gained)}, which its inlined copy in {caller_label} does not"
            )
        if frame.section and not any(attribute.startswith("section(") for attribute in callee_attributes):
            raise PreconditionError(
                f"inlined into {caller_label}, in section {frame.section}; an out-of-line copy may not be"
            )
