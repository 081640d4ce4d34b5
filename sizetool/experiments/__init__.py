"""Measures variants that the user chooses: a patch, or other flags."""
