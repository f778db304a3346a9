"""OpenCL, through PyOpenCL."""
