"""M-steps: each turns sufficient statistics into parameters."""
