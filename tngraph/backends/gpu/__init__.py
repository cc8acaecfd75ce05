"""Fused contraction kernels for NVIDIA GPUs, beside cuBLAS."""
