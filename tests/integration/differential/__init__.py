"""Differential testing: a generated program must behave the same before and after `suggest` patches it."""
