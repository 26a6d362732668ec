"""Initial parameters that do not come from the search."""
