"""Arranges sizes in the tree that a treemap draws."""
