"""CuPy, on CUDA."""
