question: >-
  PyOpenCL's ReductionKernel and a BLAS disagree on a float32 dot product of 100,000,000 values.
  Which is wrong? Is it fused multiply-add, or the number of accumulators?
task: [dot, dot_kernel]
size: 100_000_000
trials: 1
framework: [opencl, numpy, torch]
blas: [default, reference]
fma: [default, false]
variant:
  accumulators: [1, 32]
exclude:
  - {task: dot_kernel, framework: [numpy, torch]}
  - {task: dot_kernel, fma: false, variant.accumulators: 1}
  - {framework: numpy, blas: reference}  # NumPy's BLAS is fixed when it is built
