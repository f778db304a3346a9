question: Which of a GPU's switches change bits, in which types, on torch and CuPy?
task: [linear, conv2d, attention]
size: 1..64
framework: [torch, cupy]
device: cuda
dtype: [float32, float16, bfloat16]
tf32: [false, true]
blas: [cublas, cublaslt]
sdpa: [math, flash, efficient, cudnn]
cudnn:
  enabled: [true, false]
  benchmark: [false, true]
  deterministic: [false, true]
# Each switch is swept where it can matter, and held at its first value elsewhere.
exclude:
  - {dtype: [float16, bfloat16], tf32: true}
  - {framework: cupy, dtype: bfloat16}
  - {task: [conv2d, attention], blas: cublaslt}
  - {task: [linear, conv2d], sdpa: [flash, efficient, cudnn]}
  - {dtype: float32, sdpa: [flash, cudnn]}  # they take only the half types
  - {task: [linear, attention], cudnn.enabled: false}
  - {task: [linear, attention], cudnn.benchmark: true}
  - {task: [linear, attention], cudnn.deterministic: true}
  - {cudnn.enabled: false, cudnn.benchmark: true}
  - {cudnn.enabled: false, cudnn.deterministic: true}
