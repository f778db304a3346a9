"""The kernels for CPUs, generated with llvmlite when each is first needed."""
