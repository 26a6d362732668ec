"""Numerical building blocks: arrays in, arrays out, and no policy."""
