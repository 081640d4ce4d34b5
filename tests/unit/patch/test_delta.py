import pytest

from sizetool.patch.delta import NO_DELTA, BuildDelta, Rewrite, SymbolAttribute, merge_deltas
from sizetool.patch.edits import Edit, EditConflictError


def create_delta(path, text):
    return BuildDelta(rewrites=(Rewrite(path, ("f",), (Edit(path, 0, 1, text),)),))


def test_the_order_of_source_changes_is_irrelevant():
    deltas = [
        create_delta("/b.h", b"x"),
        create_delta("/a.h", b"y"),
        BuildDelta(files=frozendict({"/new.h": b"z"}), attributes=(SymbolAttribute("g", "noinline"),)),
        BuildDelta(files=frozendict({"/gone.h": None}), attributes=(SymbolAttribute("f", "cold"),)),
    ]
    assert repr(merge_deltas(deltas)) == repr(merge_deltas(reversed(deltas)))  # cache keys hash the repr
    assert merge_deltas([]) == NO_DELTA


def test_flags_keep_their_order():
    first, second = (
        BuildDelta(level=level, compile_flags=(flag,))
        for level, flag in (("O2", "-frtti"), ("Os", "-fno-rtti"))
    )
    assert merge_deltas([first, second, NO_DELTA]) == BuildDelta(
        level="Os", compile_flags=("-frtti", "-fno-rtti")
    )


@pytest.mark.parametrize(
    "deltas",
    [
        [create_delta("/a.h", b"x"), create_delta("/a.h", b"y")],
        [create_delta("/a.h", b"x"), BuildDelta(files=frozendict({"/a.h": b"y"}))],
        [BuildDelta(files=frozendict({"/a.h": contents})) for contents in (b"x", None)],
    ],
)
def test_two_changes_to_the_same_bytes_conflict(deltas):
    with pytest.raises(EditConflictError, match=r"/a\.h"):
        merge_deltas(deltas).check_conflicts()
