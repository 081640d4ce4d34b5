"""Edits and diffs, against git."""

import pickle
import random

import pytest

from sizetool.patch.edits import Edit, EditConflictError, apply_edits
from sizetool.patch.unified_diff import find_changed_blocks, format_unified_diff, map_to_original_line
from tests.support.commands import run_command, write_files


def test_equal_edits_merge_and_insertions_keep_their_order():
    edits = [
        Edit("f", 1, 1, b"2", 2),
        Edit("f", 1, 3, b"_"),
        Edit("f", 1, 1, b"1", 1),
        Edit("f", 1, 1, b"2", 2),
    ]
    assert apply_edits(b"abcd", edits) == b"a12_d"


@pytest.mark.parametrize("other_edit", [Edit("f", 2, 4, b"y"), Edit("f", 2, 2, b"y"), Edit("f", 1, 3, b"y")])
def test_overlapping_edits_conflict(other_edit):
    with pytest.raises(EditConflictError, match="rewrite f") as raised:
        apply_edits(b"abcd", [Edit("f", 1, 3, b"x"), other_edit])
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_git_applies_random_diffs_in_a_subdirectory(tmp_path):
    rng = random.Random(1)
    fragments = [b"}\n", b"\n", b"x\r\n", b"\xff\xfe\t", b"-- a\n", b"\\ y\n", b"\r", b"\x0c\n"]
    names = ["with space.h", 'quo"te.h', "tab\there.h", "größe.h", *(f"d/{n}.h" for n in range(200))]
    root, files = tmp_path / "below", {}
    for name in names:
        old = b"".join(rng.choice([*fragments, b"line %d\n" % n]) for n in range(rng.randrange(1, 60)))
        offsets = sorted(rng.sample(range(len(old) + 1), min(6, len(old)) // 2 * 2))
        edits = [
            Edit(name, start, rng.choice([start, end]), rng.choice(fragments))
            for start, end in zip(*[iter(offsets)] * 2, strict=True)
        ]
        files[str(root / name)] = old, apply_edits(old, edits)
        write_files(root, {name: old})
    run_command("git", "init", "-q", tmp_path)
    (tmp_path / "p").write_bytes(format_unified_diff(root, files))
    run_command("git", "apply", tmp_path / "p", cwd=root)
    assert {name: (root / name).read_bytes() for name in names} == {n: files[str(root / n)][1] for n in names}


def test_patched_lines_map_to_original_lines():
    blocks = find_changed_blocks(b"a\nb\nc\nd\ne\n", b"a\nnew\nb\nC\nC2\nd\ne\n")
    assert [map_to_original_line(blocks, line) for line in range(1, 8)] == [1, 2, 2, 3, 3, 4, 5]
