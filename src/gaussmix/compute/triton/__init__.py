"""Fused E-step kernels for CUDA GPUs, in Triton."""
