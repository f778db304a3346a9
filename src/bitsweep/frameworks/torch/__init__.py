"""torch, on a CPU or on CUDA."""
