"""Trials that skip clang's front end, and reoptimise only the functions that a change affects."""
