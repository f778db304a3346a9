"""The kernels for GPUs, from one source that builds as CUDA C and as OpenCL C."""
