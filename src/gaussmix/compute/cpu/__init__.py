"""The backend for NumPy arrays: a fused E-step in Numba."""
