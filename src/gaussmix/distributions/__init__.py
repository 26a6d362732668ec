"""Immutable distributions, and the checks on their input."""
