"""From an order to a program: layouts, kernels, buffers, slices, scales and the reverse pass."""
