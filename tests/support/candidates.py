"""Lists the candidates of a compiled program without running a search."""

from sizetool.patch.delta import NO_DELTA
from sizetool.search.candidate_set import CandidateSet


def list_candidates(program, *, min_saving, try_all):
    """Return the candidates that have a change to try, at `program.level`."""
    program.build_baseline(program.level)
    candidate_set = CandidateSet(program.language, try_all)
    candidate_set.load_scan(program.get_evaluator(program.level).scan_inlines(NO_DELTA).tree, (), min_saving)
    return [candidate for candidate in candidate_set.candidates if candidate.changes]
