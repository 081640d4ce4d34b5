"""Assigns an owner to each byte."""
