"""A fixed sample of the campaign, and proof that its comparison can fail."""

import difflib

import pytest

from tests.integration.differential.generator import HEADER_NAME, generate_program
from tests.integration.differential.matrix import CONFIGURATIONS
from tests.integration.differential.report import format_failures
from tests.integration.differential.runner import run_batch, split_into_batches

SAMPLE_SEEDS = (0, 12, 2, 14)  # two programs in C and two in C++14


def test_sample_behaves_the_same_when_patched(tmp_path):
    results = [result for batch in split_into_batches(SAMPLE_SEEDS) for result in run_batch(batch, tmp_path)]
    assert not [format_failures(result) for result in results if result.failures]
    assert sum(bool(result.patch) for result in results) > len(results) / 2


def test_seed_determines_the_program():
    assert generate_program(1) == generate_program(1) != generate_program(7)


@pytest.mark.parametrize(
    ("statement", "expected_kind"),
    [
        ("number++;", "output differs"),
        ("number += __LONG_MAX__;", "exit status differs"),
        ("int unused;", "patched build fails"),
    ],
)
def test_behaviour_changing_patch_is_detected(tmp_path, statement, expected_kind):
    def create_patch(program, directory):
        original = program.files["main.c"]
        patched = original.replace("{ printf(", f"{{\n#ifdef NDEBUG\n{statement}\n#endif\nprintf(")
        lines = difflib.unified_diff(
            original.splitlines(keepends=True), patched.splitlines(keepends=True), "a/main.c", "b/main.c"
        )
        return "".join(lines).encode(), []

    [result] = run_batch([0], tmp_path, tmp_path / "kept", create_patch)
    assert [(failure.kind, failure.configuration) for failure in result.failures] == [
        (expected_kind, str(each)) for each in CONFIGURATIONS if "-DNDEBUG" in each.flags
    ]
    assert (tmp_path / "kept/0/patched" / HEADER_NAME).is_file()
