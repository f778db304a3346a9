question: Where do a linear layer and a convolution change bits on this machine?
task: [linear, conv2d]
size: 1..64
framework: [torch, numpy]
device: [cpu, cuda]
dtype: [float32, float64]
threads: [1, 2]
blas: [default, openblas, cublaslt]
tf32: [false, true]
cudnn:
  benchmark: [false, true]
  deterministic: [false, true]
exclude:
  - {framework: numpy, blas: openblas}  # NumPy's default is its own OpenBLAS
  - {dtype: float64, tf32: true}
  - {task: conv2d, blas: cublaslt}  # cuDNN does its work, and never that of linear
  - {task: linear, cudnn.benchmark: true}
  - {task: linear, cudnn.deterministic: true}
