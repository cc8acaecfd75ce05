"""One fused contraction kernel for the CPU, and the threads that run programs of it."""
