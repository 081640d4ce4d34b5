"""Queries and estimates on the inline tree."""
