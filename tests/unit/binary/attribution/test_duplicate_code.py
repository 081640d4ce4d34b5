"""Detection of identical functions, checked against naive partition refinement on random call graphs."""

import numpy as np
import pytest

from sizetool.binary.attribution.duplicate_code import _hash_values, _refine_partition


def normalize_labels(labels):
    first_indices = {}
    return [first_indices.setdefault(label, index) for index, label in enumerate(labels)]


@pytest.mark.parametrize("seed", range(60))
def test_equivalence_classes_match_naive_partition_refinement(seed):
    """Copies of one cyclic graph, with calls between the copies. 3% of the calls get a random callee."""
    rng = np.random.default_rng(seed)
    function_count, copy_count = rng.integers(1, 30), rng.integers(1, 6)
    initial_labels = np.tile(rng.integers(0, 3, function_count), copy_count)
    call_slots = [
        (function, slot) for function in range(function_count) for slot in range(initial_labels[function])
    ]
    targets = rng.integers(-1, function_count, len(call_slots))
    calls = [
        [
            copy_index * function_count + function,
            slot,
            target_index if target_index < 0 else target_index + function_count * rng.integers(copy_count),
        ]
        for copy_index in range(copy_count)
        for (function, slot), target_index in zip(call_slots, targets, strict=True)
    ]
    caller, slot, callee = np.array(calls, np.int64).reshape(-1, 3).T
    is_redirected = rng.random(len(callee)) < 0.03
    callee[is_redirected] = rng.integers(0, len(initial_labels), is_redirected.sum())

    expected = initial_labels.tolist()
    for _ in initial_labels:
        signatures = [(label,) for label in expected]
        for source, target in zip(caller, callee, strict=True):
            signatures[source] += (expected[target] if target >= 0 else None,)
        expected = normalize_labels(signatures)
    actual = _refine_partition(initial_labels, caller.astype(np.int32), _hash_values(slot), callee)
    assert normalize_labels(actual.tolist()) == expected
