"""Diffs from git and from diff are parsed back into the old and new file contents."""

import random
import subprocess

import pytest

from sizetool import InputError
from sizetool.patch.diff_parser import read_diff
from tests.support.cmake_projects import run_git
from tests.support.commands import write_files

OLD_FILES = {
    "src/a b.h": b"one\n\ntwo\nthree\nfour",
    "src/é.c": b"x\r\ny\r\n",
    "gone.h": b"-- old\n",
    "same.h": b"s\n",
}
NEW_FILES = {
    "src/a b.h": b"one\n\n2\nthree\nfour\n",
    "src/é.c": b"x\r\nz\r\ny\r\n",
    "new/n.h": b"++ new\n",
    "same.h": b"s\n",
}


def capture_stdout(*command, cwd):
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE).stdout


def get_old_and_new_files(file_changes, root):
    return [
        {path.removeprefix(f"{root}/"): text for path, text in texts.items() if text is not None}
        for texts in (file_changes.before, file_changes.after)
    ]


def select_changed_files(files):
    return {name: text for name, text in files.items() if name != "same.h"}


@pytest.mark.parametrize("side_on_disk", ["old", "new"])
@pytest.mark.parametrize(
    "command",
    [
        "diff -ruN old new",
        "diff -ruN $PWD/old/ $PWD/new",
        "git diff --no-index old new",
        "git diff --no-index --no-prefix old new",
    ],
)
def test_either_side_may_be_on_disk(command, side_on_disk, tmp_path):
    write_files(tmp_path / "made/old", OLD_FILES)
    write_files(tmp_path / "made/new", NEW_FILES)
    root = write_files(tmp_path / "root", OLD_FILES if side_on_disk == "old" else NEW_FILES)
    file_changes = read_diff(capture_stdout("sh", "-c", command, cwd=tmp_path / "made"), "p", root)
    assert get_old_and_new_files(file_changes, root) == [
        select_changed_files(OLD_FILES),
        select_changed_files(NEW_FILES),
    ]
    assert bool(file_changes.notes) == (side_on_disk == "new")


@pytest.mark.parametrize("side_on_disk", ["old", "new"])
def test_compared_directories_are_not_treated_as_the_root(side_on_disk, tmp_path):
    write_files(tmp_path / "old", OLD_FILES)
    write_files(tmp_path / "new", NEW_FILES)
    file_changes = read_diff(
        capture_stdout("diff", "-ruN", "old", "new", cwd=tmp_path), "p", tmp_path / side_on_disk
    )
    assert get_old_and_new_files(file_changes, tmp_path / side_on_disk) == [
        select_changed_files(OLD_FILES),
        select_changed_files(NEW_FILES),
    ]


@pytest.mark.parametrize(
    "transform",
    [
        lambda diff: diff.replace(b"\n", b"\r\n"),
        lambda diff: b"\xef\xbb\xbf" + diff,
        lambda diff: diff.replace(b"\n \n", b"\n\n").rstrip(),
        lambda diff: b"Subject: smaller\n\n---\n a.h | 1 +\n\n" + diff + b"-- \n2.39\n",
        lambda diff: diff.replace(b"@@ -1,", b"@@ -9,"),
    ],
)
def test_diff_altered_by_mail_or_an_editor_is_parsed(transform, tmp_path):
    write_files(tmp_path, {"a.h.orig": "a\n\nb\nc\n\n", "a.h": "a\n\nB\nc\n\n"})
    diff = capture_stdout("diff", "-u", "a.h.orig", "a.h", cwd=tmp_path)
    (tmp_path / "a.h.orig").replace(tmp_path / "a.h")
    (text,) = read_diff(transform(diff), "p", tmp_path).after.values()
    assert text.replace(b"\r", b"") == b"a\n\nB\nc\n\n"


def test_series_with_a_rename_applies_from_a_subdirectory(tmp_path):
    body = "".join(f"line {n}\n" for n in range(20))
    write_files(tmp_path, {"sub/a.h": body, "common/c.h": "c\n"})
    run_git(tmp_path, "init", "-q")
    for files in ({}, {"sub/a.h": body + "1\n", "common/c.h": "C\n"}, {"sub/a.h": body + "1\n2\n"}, None):
        if files is None:
            run_git(tmp_path, "mv", "sub/a.h", "sub/b.h")
        else:
            write_files(tmp_path, files)
        run_git(tmp_path, "add", ".")
        run_git(tmp_path, "commit", "-qm", "step")
    series = run_git(tmp_path, "format-patch", "--stdout", "-3").encode()
    run_git(tmp_path, "checkout", "-q", "HEAD~3")
    after = get_old_and_new_files(read_diff(series, "p", tmp_path / "sub"), tmp_path)[1]
    assert after == {"sub/b.h": f"{body}1\n2\n".encode(), "common/c.h": b"C\n"}


@pytest.mark.parametrize("seed", range(40))
def test_random_edits_round_trip(seed, tmp_path):
    rng = random.Random(seed)
    old = [f"{n}\n" for n in range(rng.randint(1, 30))]
    new = [x for line in old for x in rng.choice([[line]] * 5 + [[], [line, f"+{line}"], [f"-{line}"]])]
    new.insert(rng.choice([0, len(new)]), "edge\n")
    texts = ["".join(lines).removesuffix("\n" * rng.randint(0, 1)).encode() for lines in (old, new)]
    write_files(tmp_path, {"a/f.h": texts[0], "b/f.h": texts[1]})
    context_line_count = rng.choice([0, 1, 3])
    diff = capture_stdout("diff", f"-U{context_line_count}", "a/f.h", "b/f.h", cwd=tmp_path)
    root = write_files(tmp_path / "root", {"f.h": texts[rng.randint(0, 1) if context_line_count else 0]})
    assert get_old_and_new_files(read_diff(diff, "p", root), root) == [{"f.h": text} for text in texts]


@pytest.mark.parametrize(
    ("diff", "message"),
    [
        ("", "holds no unified diff"),
        ("1c1\n< a\n---\n> b\n", "holds no unified diff"),
        ("--- a/a.h\n+++ b/a.h\n@@ -1,9 +1,9 @@\n a\n", "truncated or malformed at line 5"),
        ("--- a/a.h\n+++ b/a.h\n@@ -1 +1 @@\n-x\n+y\n", "a.h differs near line 1"),
        ("--- a/b.h\n+++ b/b.h\n@@ -1 +1 @@\n-x\n+y\n", "b.h is missing"),
    ],
)
def test_invalid_diff_is_rejected(diff, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_diff(diff.encode(), "p", write_files(tmp_path, {"a.h": "a\n"}))
