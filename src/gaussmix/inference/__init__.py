"""Summaries, standard errors and tests of a fitted mixture."""
