"""The search for a good optimum, and model selection."""
