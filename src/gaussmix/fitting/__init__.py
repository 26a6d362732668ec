"""Estimation of mixtures from data."""
