"""Source changes as values: edits, build deltas and unified diffs."""
