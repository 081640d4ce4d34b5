"""MLIR as a second language: reads a module through mlir-opt, edits its text, and lowers it to an object."""
